"""A .tflite file, in fp32, fp16 or int8."""

from pathlib import Path

from torch import Tensor

from ...graph.contract import Contract
from ...graph.edge_files import write_with_description
from ..converted_graph import ConvertedGraph

EXTRA = "litert-torch"
PACKAGES = ("litert-torch", "ai-edge-litert", "ai-edge-quantizer")
# The layers, by the names of their tensors. Box arithmetic also has products with constants, which must stay exact.
LAYERS = r"torch\.nn\.modules\.(conv|linear)"
# In int8 their rounding would move boxes and make scores equal, and they cost little.
PREDICTORS = "cls_logits|cls_score|bbox_pred|mask_fcn_logits|kps_score_lowres"


def convert(graph: ConvertedGraph, inputs: dict[str, Tensor]) -> bytes:
    import litert_torch

    return litert_torch.convert(graph, sample_kwargs=inputs).model_content()


def write(converted: bytes, contract: Contract, path: Path) -> None:
    precision = contract.preset.precision
    write_with_description(converted if precision == "fp32" else _rounded(converted, precision), contract, path)


def _rounded(converted: bytes, precision: str) -> bytes:
    """Rounds the layers' weights. In int8, LiteRT also rounds each layer's input, by the range that it finds there."""
    from ai_edge_quantizer import Quantizer

    quantizer = Quantizer(bytearray(converted))
    for operator in ("CONV_2D", "DEPTHWISE_CONV_2D", "CONV_2D_TRANSPOSE", "FULLY_CONNECTED"):
        if precision == "fp16":
            quantizer.add_weight_only_config(LAYERS, operator, 16, algorithm_key="float_casting")
        else:
            quantizer.add_dynamic_config(f"^(?!.*({PREDICTORS})).*{LAYERS}", operator, 8)
    return bytes(quantizer.quantize().quantized_model)
