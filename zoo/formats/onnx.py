"""The .onnx format, which runs in ONNX Runtime, OpenVINO and OpenCV."""

from importlib.metadata import version
from pathlib import Path

from ..errors import require
from ..graph.contract import Contract
from ..graph.onnx_files import read_onnx, read_onnx_contract, write_onnx
from ..inference.engine import Options
from ..inference.runtimes.onnx_runtime import OnnxRuntime
from ..inference.runtimes.opencv import OpenCV, import_opencv
from ..inference.runtimes.openvino import OpenVino
from ..registry.presets import NATIVE_OPSET
from ._backend import OPTIONS, Backend, Source

EDGE_OPSET = 17  # the first with LayerNormalization; several small runtimes lack the reductions of 18


class Onnx(Backend):
    name = "onnx"
    suffix = ".onnx"
    precisions = ("fp32", "fp16", "int8")
    targets = (None, "cpu", "tensorrt", "edge")
    options = OPTIONS
    runtimes = {"onnxruntime": OnnxRuntime, "openvino": OpenVino, "opencv": OpenCV}
    reasons = {"precision": "ONNX Runtime has no such layers for a CPU, so use int8 there."}
    calibrated_precisions = ("int8",)
    topk_orders_ties = True
    holds_onnx = True

    def recognises(self, path: Path, start: bytes) -> bool:
        return start.startswith(b"\x08") and start[1:2] != b"\0"  # protobuf's first field: the IR version, from 1

    def read_contract(self, path: Path) -> Contract:
        return read_onnx_contract(path)

    def write(self, source: Source, contract: Contract, path: Path) -> None:
        source.write_onnx(contract, path)

    def replace_metadata(self, source: Source, contract: Contract, path: Path) -> None:
        write_onnx(read_onnx(path)[0], contract, path)

    def default_opset(self, target: str | None) -> int:
        return EDGE_OPSET if target == "edge" else NATIVE_OPSET

    def validation_options(self, runtime: str | None) -> Options:
        if self.runtime_name(runtime) != "onnxruntime":
            return Options(runtime)
        from ..inference.runtimes.onnx_runtime import default_session_options

        return Options(session_options=default_session_options())  # with which the file runs as it is written

    def versions(self, runtime: str | None = None) -> dict[str, str]:
        import onnxruntime  # imported for its version, since its distribution has several names

        versions = {name: version(name) for name in ("onnx", "onnxscript")}
        versions["onnxruntime"] = onnxruntime.__version__
        if runtime == "opencv":
            versions["opencv"] = import_opencv().__version__
        elif runtime == "openvino":
            require("OpenVINO", "openvino", "openvino")
            versions["openvino"] = version("openvino")
        return versions


BACKEND = Onnx()
