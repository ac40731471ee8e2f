"""Choosing torch's device, and the precision to train in there."""

import warnings

import torch

from ..errors import ZooError, first_line

NO_CUDA = (
    " This build of torch has no CUDA, like the one that pip installs on Windows. Uninstall torch and torchvision, and "
    "install them with the command for CUDA from https://pytorch.org/get-started/locally/."
)


def choose_device(name: str | torch.device) -> torch.device:
    """Return the device for "cpu", "cuda", "cuda:N" or "mps", or the best available one for "auto"."""
    counts = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    kind, _, index = str(name).lower().partition(":")
    if kind == "auto":
        best = torch.device(next(kind for kind, count in counts.items() if count))
        if cause := _startup_error(best):
            warnings.warn(f"{best} is present but cannot start, so the processor is used: {cause}", stacklevel=2)
            return torch.device("cpu")
        return best
    if kind not in counts or not (index or "0").isdecimal():
        raise ZooError(f"Unknown device {name!r}. Choose from: auto, cpu, cuda, cuda:N, mps.")
    if int(index or 0) >= counts[kind]:
        hint = NO_CUDA if kind == "cuda" and not torch.backends.cuda.is_built() else ""
        raise ZooError(f"The device {name} is not present: torch finds {counts[kind]} of that kind.{hint}")
    device = torch.device(str(name).lower())
    if cause := _startup_error(device):
        raise ZooError(f"The device {name} is present but cannot start: {cause}")
    return device


def _startup_error(device: torch.device) -> str | None:
    # torch counts a GPU even if its driver is too old, or if this build has no kernels for it.
    try:
        (torch.zeros(1, device=device) + 1).item()
    except (RuntimeError, AssertionError) as error:
        return first_line(error)
    return None


def mixed_precision(device: torch.device) -> torch.dtype | None:
    """Return the 16-bit type that the hardware supports natively, if any. Emulation is slower than float32."""
    if device.type == "cuda":
        major = torch.cuda.get_device_capability(device)[0]
        if major >= 8:
            return torch.bfloat16
        if major == 7:
            return torch.float16
    if device.type == "cpu" and processor_has_bf16():
        return torch.bfloat16
    return None


def processor_has_bf16() -> bool:
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
