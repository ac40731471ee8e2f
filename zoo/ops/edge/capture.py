"""The state of one run of a model in its edge form."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from .floats import AsFloats


@dataclass
class Capture:
    """The bounds of NMS, and what the operations leave for each other."""

    nms_rounds: int
    nms_candidates: int
    topk_orders_ties: bool = False  # whether the runtime's top-k gives equal values in their order, unlike torch's
    # For each NMS, a tensor [B] that is 1 where it passed that bound.
    out_of_rounds: list[Tensor] = field(default_factory=list)
    out_of_candidates: list[Tensor] = field(default_factory=list)
    tables: dict[tuple[str, ...], Tensor] = field(default_factory=dict)  # which the poolers share, by their levels

    def passed_bounds(self) -> tuple[Tensor, Tensor]:
        """Gives two tensors [B], which are 1 where an NMS ran out of rounds, and of candidates."""
        return torch.stack(self.out_of_rounds).amax(0), torch.stack(self.out_of_candidates).amax(0)


_CAPTURE: ContextVar[Capture | None] = ContextVar("capture", default=None)


def to_edge() -> bool:
    return _CAPTURE.get() is not None


def current_capture() -> Capture:
    capture = _CAPTURE.get()
    assert capture is not None
    return capture


@contextmanager
def edge_forms(capture: Capture, *as_they_are: nn.Module | None) -> Iterator[None]:
    """Has the operations take their edge forms, in floats alone, but for those inside the modules that are named."""
    token = _CAPTURE.set(capture)
    floats = AsFloats()
    try:
        with floats, ExitStack() as hooks:
            for module in as_they_are:
                if module is not None:
                    hooks.enter_context(module.register_forward_pre_hook(lambda *_: floats.pause(True)))
                    hooks.enter_context(module.register_forward_hook(lambda *_: floats.pause(False)))
            yield
    finally:
        _CAPTURE.reset(token)
