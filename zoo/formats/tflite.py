"""The .tflite format of LiteRT."""

import os
import re
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import require
from ..graph.contract import Contract
from ..inference.engine import Arrays, Options
from ..inference.file_engine import FileEngine
from ._edge import EdgeBackend

# Matches the tensor names of layers. Box arithmetic also multiplies by constants, and those must stay in fp32.
LAYERS = r"torch\.nn\.modules\.(conv|linear)"


class LiteRT(FileEngine):
    title = "LiteRT"

    def __init__(self, path: Path, contract: Contract, options: Options) -> None:
        require("Running a .tflite file", "litert", "ai_edge_litert")
        from ai_edge_litert.interpreter import Interpreter

        super().__init__(path, contract, options)
        self.refuse_options("device", "providers", "session_options")
        with self.loading():
            interpreter = Interpreter(model_content=path.read_bytes(), num_threads=options.threads or os.cpu_count())
            self.runner = interpreter.get_signature_runner()
        self.lock = threading.Lock()

    def run(self, names: Sequence[str], inputs: Mapping[str, np.ndarray]) -> Arrays:
        self.refuse_fork()
        with self.lock:
            outputs = self.runner(**inputs)
        return {name: outputs[name] for name in names}


class TfLite(EdgeBackend):
    name = "tflite"
    suffix = ".tflite"
    precisions = ("fp32", "fp16", "int8")
    runtimes = {"litert": LiteRT}
    extra = "litert-torch"
    packages = ("litert-torch", "ai-edge-litert", "ai-edge-quantizer")
    other_types = {"int64": "int32"}
    topk_orders_ties = True

    def recognises(self, path: Path, start: bytes) -> bool:
        return start[4:8] == b"TFL3"  # a flatbuffer's root offset, then its file identifier

    def convert(self, graph: Any, inputs: dict[str, Any]) -> bytes:
        import litert_torch

        return litert_torch.convert(graph, sample_kwargs=inputs).model_content()

    def save(self, converted: bytes, contract: Contract, path: Path) -> None:
        if contract.preset.precision != "fp32":
            converted = _quantise(converted, contract)
        super().save(converted, contract, path)


def _quantise(converted: bytes, contract: Contract) -> bytes:
    """Quantise the layers' weights. In int8, LiteRT also quantises each layer's input dynamically, at run time."""
    from ai_edge_quantizer import Quantizer

    is_fp16 = contract.preset.precision == "fp16"
    fp32_layers = contract.metadata.spec.fp32_layers("fp16" if is_fp16 else "dynamic_int8")
    # A tensor's name holds only the last part of its module's key.
    excluded = "|".join(re.split(r"[.*]", key)[-1] for key in fp32_layers)
    layers = f"^(?!.*({excluded})).*{LAYERS}" if excluded else LAYERS
    quantizer = Quantizer(bytearray(converted))
    for operator in ("CONV_2D", "DEPTHWISE_CONV_2D", "CONV_2D_TRANSPOSE", "FULLY_CONNECTED"):
        if is_fp16:
            quantizer.add_weight_only_config(layers, operator, 16, algorithm_key="float_casting")
        else:
            quantizer.add_dynamic_config(layers, operator, 8)
    return bytes(quantizer.quantize().quantized_model)


BACKEND = TfLite()
