"""Everything that defines a model but its weights. Settings that torchvision has keep its names and defaults."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from itertools import combinations
from typing import Any, Literal, NamedTuple, Self

from ..errors import ZooError, unknown
from .setting_values import checked_value

MAX_BOX_STAGES = 5


class HeadOutput(NamedTuple):
    """What a per-box head adds to the graph contract."""

    name: str
    shape: Callable[["Spec"], tuple[int, ...]]  # for one detection, in float32


# The per-box heads, in the order of their outputs. Each is the file of its name in zoo/nn/heads.
HEADS = {
    "mask": HeadOutput("masks", lambda spec: (28, 28)),
    "keypoint": HeadOutput("keypoints", lambda spec: (spec.num_keypoints, 3)),
}
# What the box stages can add to the contract, after the heads' outputs: each one's shape for one detection.
EXTRA_OUTPUTS: dict[str, Callable[["Spec"], tuple[int, ...]]] = {
    "class_scores": lambda spec: (spec.num_classes,),
    "embeddings": lambda spec: (spec.box_fcs[-1],),
}
FAMILIES_OF_VERSION_1 = ("faster", "mask", "keypoint")
# Marks a setting that format version 1 lacks. Files leave it out at its default, which must therefore never change.
VERSION_2 = {"format_version": 2}
VERSION_3 = {"format_version": 3}
PartNorm = Literal["head_norm", "none", "batch", "group"]  # the first follows the setting of that name


@dataclass(frozen=True)
class Spec:
    backbone: str
    heads: tuple[str, ...] = ()
    backbone_norm: Literal["frozen", "batch", "group"] = "frozen"
    bn_eps: float = 1e-5
    trainable_backbone_layers: int = 3
    fpn_channels: int = 256
    head_norm: bool = False  # batch norm in the FPN and in the box and mask heads' convolutions
    anchor_sizes: tuple[tuple[float, ...], ...] = ((32,), (64,), (128,), (256,), (512,))  # per level
    aspect_ratios: tuple[float, ...] = (0.5, 1.0, 2.0)
    rpn_convs: int = 1
    box_convs: tuple[int, ...] = ()
    box_fcs: tuple[int, ...] = (1024, 1024)
    mask_convs: tuple[int, ...] = (256,) * 4
    mask_hidden: int = 256
    keypoint_convs: tuple[int, ...] = (512,) * 8
    num_classes: int = 91  # with the background
    num_keypoints: int = 17

    min_size: tuple[int, ...] = (800,)  # training picks one at random; inference takes the last
    max_size: int = 1333
    image_mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    image_std: tuple[float, ...] = (0.229, 0.224, 0.225)
    size_divisible: int = 32

    rpn_pre_nms_top_n_train: int = 2000
    rpn_pre_nms_top_n_test: int = 1000
    rpn_post_nms_top_n_train: int = 2000
    rpn_post_nms_top_n_test: int = 1000
    rpn_nms_thresh: float = 0.7
    rpn_score_thresh: float = 0.0
    rpn_fg_iou_thresh: float = 0.7
    rpn_bg_iou_thresh: float = 0.3
    rpn_batch_size_per_image: int = 256
    rpn_positive_fraction: float = 0.5

    box_score_thresh: float = 0.05
    box_nms_thresh: float = 0.5
    box_detections_per_img: int = 100
    box_fg_iou_thresh: float = 0.5
    box_bg_iou_thresh: float = 0.5
    box_batch_size_per_image: int = 512
    box_positive_fraction: float = 0.25
    bbox_reg_weights: tuple[float, ...] = (10.0, 10.0, 5.0, 5.0)
    # One further box stage for each value: the overlap from which that stage learns a box as an object.
    cascade_iou_thresh: tuple[float, ...] = field(default=(), metadata=VERSION_2)
    # The further stages' `bbox_reg_weights`. By default the n-th stage has n times the first one's.
    cascade_reg_weights: tuple[tuple[float, ...], ...] = field(default=(), metadata=VERSION_2)
    cascade_average: Literal["scores", "logits"] = field(default="scores", metadata=VERSION_2)

    class_agnostic_nms: bool = field(default=False, metadata=VERSION_2)
    extra_outputs: tuple[str, ...] = field(default=(), metadata=VERSION_2)

    # How many of the pyramid's finest levels are left out. That saves time, and loses small objects.
    skipped_levels: int = field(default=0, metadata=VERSION_3)

    # Where detectron2 and mmdetection differ from torchvision. docs/architecture.md explains each.
    channel_order: Literal["rgb", "bgr"] = field(default="rgb", metadata=VERSION_2)
    resize_rounding: Literal["down", "nearest"] = field(default="down", metadata=VERSION_2)
    resize_antialias: bool = field(default=False, metadata=VERSION_2)
    stride_in_1x1: bool = field(default=False, metadata=VERSION_2)
    fpn_norm: PartNorm = field(default="head_norm", metadata=VERSION_2)
    box_norm: PartNorm = field(default="head_norm", metadata=VERSION_2)
    mask_norm: PartNorm = field(default="head_norm", metadata=VERSION_2)
    round_anchors: bool = field(default=True, metadata=VERSION_2)
    anchor_strides: tuple[int, ...] = field(default=(), metadata=VERSION_2)
    rpn_min_size: float = field(default=1e-3, metadata=VERSION_2)
    limit_shrinking: bool = field(default=False, metadata=VERSION_2)
    roi_aligned: bool = field(default=False, metadata=VERSION_2)
    roi_sampling_ratio: int = field(default=2, metadata=VERSION_2)
    class_agnostic_boxes: bool = field(default=False, metadata=VERSION_2)
    class_agnostic_masks: bool = field(default=False, metadata=VERSION_2)
    mask_branches: int = field(default=1, metadata=VERSION_2)
    mask_aligned: bool = field(default=False, metadata=VERSION_2)

    def __post_init__(self) -> None:
        for setting in fields(self):
            object.__setattr__(
                self, setting.name, checked_value(setting.name, getattr(self, setting.name), setting.type)
            )
        object.__setattr__(self, "heads", _in_order("head", self.heads, HEADS))
        object.__setattr__(self, "extra_outputs", _in_order("extra output", self.extra_outputs, EXTRA_OUTPUTS))
        for key, length in (("image_mean", 3), ("image_std", 3), ("bbox_reg_weights", 4)):
            if len(getattr(self, key)) != length:
                raise ZooError(f"{key} must have {length} values.")
        if len({len(sizes) for sizes in self.anchor_sizes}) > 1:
            raise ZooError("anchor_sizes must have as many sizes on every level, since the levels share one head.")
        if self.num_classes < 2:
            raise ZooError("num_classes counts the background, so it must be 2 or more.")
        if self.size_divisible % 32:
            raise ZooError("size_divisible must be a multiple of 32, the coarsest stride.")
        if len(self.cascade_iou_thresh) >= MAX_BOX_STAGES:
            raise ZooError(f"cascade_iou_thresh may have up to {MAX_BOX_STAGES - 1} values.")
        if self.mask_branches > MAX_BOX_STAGES:
            raise ZooError(f"mask_branches may be up to {MAX_BOX_STAGES}.")
        lengths = [len(weights) for weights in self.cascade_reg_weights]
        if lengths and lengths != [4 for _ in self.cascade_iou_thresh]:
            raise ZooError("cascade_reg_weights must have a list of 4 values for each value of cascade_iou_thresh.")
        if self.anchor_strides and len(self.anchor_strides) != len(self.anchor_sizes):
            raise ZooError("anchor_strides must have a value for each level of anchor_sizes.")

    @classmethod
    def from_dict(cls, settings: Mapping[str, Any]) -> Self:
        spec = cls("resnet50").override(settings)
        if "family" not in settings and "heads" not in settings:
            raise ZooError("The key 'family' is missing. Give it, or 'heads'.")
        if "backbone" not in settings:
            raise ZooError("The key 'backbone' is missing.")
        return spec

    def to_dict(self) -> dict[str, Any]:
        """The stored form, which is that of format version 1 wherever that can describe the model."""
        settings = {"family": self.family, **asdict(self)}
        if self.family in FAMILIES_OF_VERSION_1:
            del settings["heads"]
        for setting in fields(self):
            if "format_version" in setting.metadata and settings[setting.name] == setting.default:
                del settings[setting.name]
        return settings

    @property
    def format_version(self) -> int:
        """The lowest that can describe the model, so that earlier releases open all the files that they can run."""
        stored = self.to_dict()
        versions = [setting.metadata.get("format_version", 1) for setting in fields(self) if setting.name in stored]
        has_new_value = "heads" in stored or self.backbone_norm == "group"
        return max(2 if has_new_value else 1, *versions)

    def override(self, settings: Mapping[str, Any]) -> Self:
        changes = dict(settings)
        for key in changes:
            if key not in SETTINGS:
                raise unknown("setting", key, SETTINGS)
        if "family" not in changes:
            return replace(self, **changes)
        family = changes.pop("family")
        spec = replace(self, **{"heads": _heads_of(family), **changes})
        if spec.family != family:
            raise ZooError(f"family is {family}, but heads is {list(spec.heads)}. Leave out one of the two.")
        return spec

    @property
    def family(self) -> str:
        """The heads in one word, as in the models' names."""
        return _family_of(self.heads)

    @property
    def head_outputs(self) -> dict[str, tuple[int, ...]]:
        """The name of each output beyond the boxes, scores and labels, and its shape for one detection."""
        outputs = {HEADS[head].name: HEADS[head].shape(self) for head in self.heads}
        return outputs | {name: EXTRA_OUTPUTS[name](self) for name in self.extra_outputs}

    @property
    def keypoints(self) -> int:
        """The keypoints that the model gives: none without a keypoint head."""
        return self.num_keypoints if "keypoint" in self.heads else 0

    @property
    def is_wide(self) -> bool:
        """Whether its pyramid has enough channels to gain by Winograd's convolutions and by pooling as gathers."""
        return self.fpn_channels >= 128

    @property
    def anchors_per_cell(self) -> int:
        return len(self.anchor_sizes[0]) * len(self.aspect_ratios)

    @property
    def box_stages(self) -> dict[str, tuple[float, ...]]:
        """Each box stage's name among the layers, and its `bbox_reg_weights`."""
        stages = {"box": self.bbox_reg_weights}
        for number in range(2, len(self.cascade_iou_thresh) + 2):
            if self.cascade_reg_weights:
                stages[f"box{number}"] = self.cascade_reg_weights[number - 2]
            else:
                stages[f"box{number}"] = tuple(number * weight for weight in self.bbox_reg_weights)
        return stages

    def norm_in(self, part: Literal["fpn", "box", "mask"]) -> str:
        """The norm after that part's convolutions: "none", "batch" or "group"."""
        own = getattr(self, f"{part}_norm")
        if own != "head_norm":
            return own
        return "batch" if self.head_norm else "none"


SETTINGS = ("family", *(setting.name for setting in fields(Spec)))


def _in_order(kind: str, names: tuple[str, ...], known: Mapping[str, Any]) -> tuple[str, ...]:
    for name in names:
        if name not in known:
            raise unknown(kind, name, known)
    return tuple(name for name in known if name in names)


def _family_of(heads: tuple[str, ...]) -> str:
    return "".join(heads) or "faster"


def _heads_of(family: Any) -> tuple[str, ...]:
    families = {}
    for count in range(len(HEADS) + 1):
        for heads in combinations(HEADS, count):
            families[_family_of(heads)] = heads
    if not isinstance(family, str) or family not in families:
        raise unknown("family", family, families)
    return families[family]
