"""Export options, as an exported file stores them."""

from dataclasses import dataclass
from typing import Annotated, Literal

from .checks import Between, Checked

ALIGNED_OPSET = 16  # the first whose RoiAlign has a half-pixel mode
NATIVE_OPSET = 18
MIN_OPSET = 11  # the first with Range, CumSum and GatherElements
MAX_OPSET = 21  # ONNX Runtime has no RoiAlign for later ones
MAX_BATCH = 256
MAX_SIDE = 16_384
MAX_NMS_BOXES = 4096  # in one NMS of an edge file, whose time and memory grow with the square
MAX_NMS_ROUNDS = 500
AXES = ("batch", "size")  # those that may be dynamic

Target = Literal["cpu", "tensorrt", "edge"]
Precision = Literal["fp32", "fp16", "bf16", "int8"]
Interface = Literal["torchvision", "mmdeploy"]
Side = Annotated[int, Between(1, MAX_SIDE)]


@dataclass(frozen=True)
class Preset(Checked):
    """A set of export options. A `batch` or `size` of None is dynamic."""

    name: str = "dynamic"
    batch: Annotated[int, Between(1, MAX_BATCH)] | None = None
    size: Annotated[tuple[Side, Side], Between(2, 2)] | None = None  # height, width
    paste_masks: bool = False
    tunable: bool = False
    precision: Precision = "fp32"
    opset: Annotated[int, Between(MIN_OPSET, MAX_OPSET)] | None = None  # ONNX only
    target: Target | None = None  # None is for any runtime that supports all of ONNX
    nms_rounds: Annotated[int, Between(1, MAX_NMS_ROUNDS)] | None = None  # edge only
    nms_candidates: Annotated[int, Between(1, MAX_NMS_BOXES)] | None = None  # edge only
    channels_first: bool = False
    float_input: bool = False  # from 0 to 1, or the stored values for a model with band ranges
    bgr: bool = False
    interface: Interface | None = None  # another exporter's inputs and outputs

    @property
    def is_edge(self) -> bool:
        return self.target == "edge"

    @property
    def keeps_accuracy(self) -> bool:
        """Whether the file sees and computes what its model does, and so has the model's AP."""
        return self.precision == "fp32" and not self.size and not self.is_edge and self.interface != "mmdeploy"

    @property
    def resizes(self) -> bool:
        """Whether the graph resizes its input. A fixed-size file with mmdeploy's interface does not."""
        return not (self.interface == "mmdeploy" and self.size)
