"""What torch.hub's entry points do."""

from typing import Any

from ..catalogue.contract import Preset
from ..errors import ZooError, require, unknown
from ..registry.building import create_model
from .programs import scripted

VARIANTS = ("eager", "torchscript", "onnx")


def load_variant(
    name: str, *, weights: Any = "default", pretrained: bool | None = None, variant: str = "eager", **overrides: Any
) -> Any:
    if variant not in VARIANTS:
        raise unknown("variant", variant, VARIANTS)
    if pretrained is not None and weights != "default":
        raise ZooError("Give weights or pretrained, not both.")
    weights = None if pretrained is False else weights
    if variant != "onnx":
        model = create_model(name, weights, **overrides)
        return model if variant == "eager" else scripted(model, Preset())
    require('variant="onnx"', "", "onnx", "onnxruntime")
    from ..runtime.predictor import Predictor
    from .cache import built

    prebuilt = weights == "default" and not overrides
    return Predictor(
        name if prebuilt else built(create_model(name, weights, **overrides), "onnx"), runtime="onnxruntime"
    )
