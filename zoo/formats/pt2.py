"""The .pt2 format of `torch.export`."""

from typing import IO, Any

from ..graph.contract import Contract
from ..library_warnings import quiet
from ..registry.documents import KEY
from ._backend import Source
from ._torch_archive import TorchArchiveBackend


class TorchExport(TorchArchiveBackend):
    name = "pt2"
    suffix = ".pt2"
    marker_entry = "archive_format"

    def save(self, source: Source, contract: Contract, archive: IO[bytes]) -> None:
        import torch

        inputs, dynamic_shapes = source.example_inputs(contract)
        # Without this setting, torch assumes that no dynamic size is ever 1.
        with quiet(), torch.fx.experimental._config.patch(backed_size_oblivious=True):  # type: ignore[attr-defined]
            exported = torch.export.export(source.module(contract.preset), inputs, dynamic_shapes=dynamic_shapes)
            exported.example_inputs = None
            for module in exported.graph_module.modules():
                for node in module.graph.nodes:
                    node.meta.pop("stack_trace", None)  # it holds source paths
            torch.export.save(exported, archive, extra_files={KEY: contract.to_json()})

    def load(self, archive: IO[bytes], device: Any) -> Any:
        import torch
        from torch.export.passes import move_to_device_pass

        return move_to_device_pass(torch.export.load(archive), device).module()


BACKEND = TorchExport()
