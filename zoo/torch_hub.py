"""The implementation of torch.hub's entry points."""

from typing import Any

from .building.factory import build, model_for_user
from .errors import ZooError, require, unknown
from .export.torch_graphs import scripted
from .nn.reset_layers import check_trained
from .predictor import Predictor
from .registry.presets import Preset
from .resolving.locate import CatalogueModel
from .resolving.resolve import resolve

VARIANTS = ("eager", "torchscript", "onnx")


def load_variant(
    name: str,
    *,
    weights: Any = "default",
    pretrained: bool | None = None,
    variant: str = "eager",
    allow_untrained: bool = False,
    **overrides: Any,
) -> Any:
    """Load a catalogue model as an eager module, a TorchScript module or a Predictor.

    `_USAGE` in hubconf.py documents the arguments, for `torch.hub.help`.
    """
    if variant not in VARIANTS:
        raise unknown("variant", variant, VARIANTS)
    if pretrained is not None and weights != "default":
        raise ZooError("Give weights or pretrained, not both.")
    if pretrained is False:
        weights = None
    location = CatalogueModel(name)
    if variant == "eager":
        return model_for_user(location, weights, allow_untrained, **overrides)
    if variant == "torchscript":
        eager = build(resolve(location, weights, **overrides))
        if not allow_untrained:
            check_trained(eager, eager._metadata.reset_layers)
        return scripted(eager, Preset())
    require('variant="onnx"', "", "onnx", "onnxruntime")
    return Predictor(location, runtime="onnxruntime", allow_untrained=allow_untrained, weights=weights, **overrides)
