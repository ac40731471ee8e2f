"""The processes of one run: those that torchrun started, or just this one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import torch
from torch import distributed

from ..errors import ZooError
from ..inference.devices import choose_device

TIMEOUT = timedelta(hours=6)  # the others wait while the first validates


@dataclass(frozen=True)
class Processes:
    device: torch.device
    rank: int = 0
    count: int = 1

    @property
    def is_first(self) -> bool:
        """Whether this is rank 0, the one process that prints, validates and writes."""
        return self.rank == 0

    def broadcast_bytes(self, data: bytes) -> bytes:
        """Return the first process's bytes, so that other machines need not see its folder."""
        if self.count == 1:
            return data
        length = torch.tensor(len(data), device=self.device)
        distributed.broadcast(length, 0)
        if not length:
            return b""
        content = bytearray(data) if self.is_first else bytearray(int(length))
        buffer = torch.frombuffer(content, dtype=torch.uint8).to(self.device)
        distributed.broadcast(buffer, 0)
        return buffer.cpu().numpy().tobytes()

    def broadcast_number(self, number: float) -> float:
        """Return the first process's number."""
        if self.count == 1:
            return number
        value = torch.tensor(number, dtype=torch.float64, device=self.device)
        distributed.broadcast(value, 0)
        return value.item()


@contextmanager
def join_processes(device_name: str) -> Iterator[Processes]:
    """Choose this process's device and, under torchrun, join the process group for the block."""
    device = choose_device(device_name)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Processes(device)
        return
    if device.type == "mps":
        raise ZooError(
            'Several processes cannot share an MPS device. Use one, or pass --device cpu (device="cpu" in Python).'
        )
    if device.type == "cuda":
        device = choose_device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}")
        torch.cuda.set_device(device)
    started_here = not distributed.is_initialized()
    if started_here:
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=TIMEOUT)
    try:
        yield Processes(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        if started_here:
            distributed.destroy_process_group()
