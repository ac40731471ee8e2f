"""The .pt format of TorchScript."""

from typing import IO, Any

from ..graph.contract import Contract
from ..library_warnings import quiet
from ..registry.documents import KEY
from ._backend import Source
from ._torch_archive import TorchArchiveBackend


class TorchScript(TorchArchiveBackend):
    name = "torchscript"
    suffix = ".pt"
    targets = (None, "cpu")
    is_traced = False
    marker_entry = "constants.pkl"

    def save(self, source: Source, contract: Contract, archive: IO[bytes]) -> None:
        import torch

        with quiet():
            torch.jit.save(source.scripted(contract.preset), archive, {KEY: contract.to_json()})

    def load(self, archive: IO[bytes], device: Any) -> Any:
        import torch

        from ..inference.torch_engines import require_torchscript

        require_torchscript()
        return torch.jit.load(archive, device)


BACKEND = TorchScript()
