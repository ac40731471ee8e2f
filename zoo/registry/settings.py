"""The settings of each part of a detector. Those that torchvision has keep its keywords and defaults.

Users address a setting by a flat keyword, which sets every part that has it. docs/architecture.md explains each.
Stored files may lack a setting that is newer than they are, so a default must never change.
"""

# ruff: noqa: RUF009 (`setting` gives a field)

from dataclasses import Field, dataclass, field, fields
from typing import Annotated, Any, Literal

from ..errors import ZooError
from .checks import Between, Checked, Count, CountOrZero, Positive, Share

MAX_BOX_STAGES = 5
MAX_POOL_SIZE = 112

Counts = tuple[Count, ...]
Names = Annotated[tuple[str, ...], Between(0)]
BoxWeights = Annotated[tuple[Positive, ...], Between(4, 4)]
NumClasses = Annotated[int, Between(2)]  # with the background
PoolSize = Annotated[int, Between(1, MAX_POOL_SIZE)]
PartNorm = Literal["head_norm", "none", "batch", "group"]  # the first follows the setting of that name


def setting(default: Any, keyword: str = "", for_training: bool = False) -> Any:
    """Declares a field whose keyword is not its name, or that changes no detection."""
    return field(default=default, metadata={"keyword": keyword, "for_training": for_training})


@dataclass(frozen=True)
class PartSettings(Checked):
    @classmethod
    def keywords(cls) -> dict[str, Field]:
        """Gives the part's fields by their keywords."""
        return {each.metadata.get("keyword") or each.name: each for each in fields(cls)}

    def to_dict(self, with_training: bool = True) -> dict[str, Any]:
        """Gives the part's values by their keywords."""
        return {
            keyword: getattr(self, each.name)
            for keyword, each in self.keywords().items()
            if with_training or not each.metadata.get("for_training")
        }


@dataclass(frozen=True)
class NormSettings(PartSettings):
    """The choice of the norm that follows a part's convolutions."""

    head_norm: bool = False
    own_norm: PartNorm = "head_norm"

    @property
    def norm(self) -> str:
        """Gives "none", "batch" or "group"."""
        if self.own_norm != "head_norm":
            return self.own_norm
        return "batch" if self.head_norm else "none"


@dataclass(frozen=True)
class TransformSettings(PartSettings):
    min_size: Counts = (800,)  # training picks one at random, and inference takes the last
    max_size: Count = 1333
    in_channels: Count = 3
    image_mean: tuple[Share, ...] = (0.485, 0.456, 0.406)
    image_std: tuple[Annotated[float, Between(1e-12, 1)], ...] = (0.229, 0.224, 0.225)
    size_divisible: Count = 32
    channel_order: Literal["rgb", "bgr"] = "rgb"
    rounding: Literal["down", "nearest"] = setting("down", "resize_rounding")
    antialias: bool = setting(False, "resize_antialias")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not len(self.image_mean) == len(self.image_std) == self.in_channels:
            raise ZooError(f"image_mean and image_std must have {self.in_channels} values each, as in_channels says.")
        if self.size_divisible % 32:
            raise ZooError("size_divisible must be a multiple of 32, the coarsest stride.")

    def scale_for(self, height: int, width: int) -> float:
        """Gives the factor by which an image of this size is resized for inference."""
        return min(self.min_size[-1] / min(height, width), self.max_size / max(height, width))

    def require_rgb(self, purpose: str) -> None:
        """Refuses a model of other channels, for a job that reads images from files."""
        if self.in_channels != 3:
            raise ZooError(f"{purpose} reads images as RGB, and this model has in_channels = {self.in_channels}.")


@dataclass(frozen=True)
class BackboneSettings(PartSettings):
    name: str = setting("resnet50", "backbone")
    in_channels: Count = 3
    norm: Literal["frozen", "batch", "group"] = setting("frozen", "backbone_norm")
    bn_eps: Annotated[float, Between(0)] = 1e-5
    stride_in_1x1: bool = False
    trainable_layers: CountOrZero = setting(3, "trainable_backbone_layers", for_training=True)


@dataclass(frozen=True)
class NeckSettings(NormSettings):
    name: str = setting("fpn", "neck")  # a file in zoo/nn/necks
    channels: Count = setting(256, "fpn_channels")
    own_norm: PartNorm = setting("head_norm", "fpn_norm")
    skipped_levels: CountOrZero = 0


@dataclass(frozen=True)
class AnchorSettings(PartSettings):
    sizes: tuple[tuple[Positive, ...], ...] = setting(((32,), (64,), (128,), (256,), (512,)), "anchor_sizes")
    aspect_ratios: tuple[Positive, ...] = (0.5, 1.0, 2.0)
    in_whole_pixels: bool = setting(True, "round_anchors")
    strides: Annotated[Counts, Between(0)] = setting((), "anchor_strides")
    skipped_levels: CountOrZero = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if len({len(sizes) for sizes in self.sizes}) > 1:
            raise ZooError("anchor_sizes must have as many sizes on every level, since the levels share one head.")
        if self.strides and len(self.strides) != len(self.sizes):
            raise ZooError("anchor_strides must have a value for each level of anchor_sizes.")

    @property
    def per_cell(self) -> int:
        return len(self.sizes[0]) * len(self.aspect_ratios)

    @property
    def levels(self) -> int:
        """Gives the number of levels on which anchors are placed."""
        return len(self.sizes) - self.skipped_levels


@dataclass(frozen=True)
class RPNSettings(PartSettings):
    convs: Count = setting(1, "rpn_convs")
    pre_nms_top_n_test: Count = setting(1000, "rpn_pre_nms_top_n_test")
    post_nms_top_n_test: Count = setting(1000, "rpn_post_nms_top_n_test")
    nms_thresh: Share = setting(0.7, "rpn_nms_thresh")
    score_thresh: Share = setting(0.0, "rpn_score_thresh")
    min_size: Positive = setting(1e-3, "rpn_min_size")
    limit_shrinking: bool = False
    pre_nms_top_n_train: Count = setting(2000, "rpn_pre_nms_top_n_train", for_training=True)
    post_nms_top_n_train: Count = setting(2000, "rpn_post_nms_top_n_train", for_training=True)
    fg_iou_thresh: Share = setting(0.7, "rpn_fg_iou_thresh", for_training=True)
    bg_iou_thresh: Share = setting(0.3, "rpn_bg_iou_thresh", for_training=True)
    batch_size_per_image: Count = setting(256, "rpn_batch_size_per_image", for_training=True)
    positive_fraction: Share = setting(0.5, "rpn_positive_fraction", for_training=True)


@dataclass(frozen=True)
class RegionSettings(PartSettings):
    """What box stages and per-box heads have in common: each pools its regions and adds outputs."""

    pool_size: PoolSize = 7
    sampling_ratio: CountOrZero = setting(2, "roi_sampling_ratio")
    roi_aligned: bool = False

    @property
    def outputs(self) -> dict[str, tuple[int, ...]]:
        """Gives the float32 outputs that the part adds to the graph contract, each with its shape for one detection."""
        return {}


@dataclass(frozen=True)
class BoxSettings(RegionSettings, NormSettings):
    pool_size: PoolSize = setting(7, "box_pool_size")
    convs: Annotated[Counts, Between(0)] = setting((), "box_convs")
    fcs: Counts = setting((1024, 1024), "box_fcs")
    own_norm: PartNorm = setting("head_norm", "box_norm")
    num_classes: NumClasses = 91
    is_class_agnostic: bool = setting(False, "class_agnostic_boxes")
    reg_weights: BoxWeights = setting((10.0, 10.0, 5.0, 5.0), "bbox_reg_weights")
    limit_shrinking: bool = False
    score_thresh: Share = setting(0.05, "box_score_thresh")
    nms_thresh: Share = setting(0.5, "box_nms_thresh")
    class_agnostic_nms: bool = False
    detections_per_img: Count = setting(100, "box_detections_per_img")
    extra_outputs: Annotated[tuple[Literal["class_scores", "embeddings"], ...], Between(0)] = ()
    # One further stage for each value: the overlap from which that stage learns a box as an object.
    cascade_iou_thresh: Annotated[tuple[Share, ...], Between(0, MAX_BOX_STAGES - 1)] = ()
    cascade_reg_weights: Annotated[tuple[BoxWeights, ...], Between(0)] = ()
    cascade_average: Literal["scores", "logits"] = "scores"
    fg_iou_thresh: Share = setting(0.5, "box_fg_iou_thresh", for_training=True)
    bg_iou_thresh: Share = setting(0.5, "box_bg_iou_thresh", for_training=True)
    batch_size_per_image: Count = setting(512, "box_batch_size_per_image", for_training=True)
    positive_fraction: Share = setting(0.25, "box_positive_fraction", for_training=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "extra_outputs", tuple(sorted(set(self.extra_outputs))))
        if len(self.cascade_reg_weights) not in (0, len(self.cascade_iou_thresh)):
            raise ZooError("cascade_reg_weights must have a list of 4 values for each value of cascade_iou_thresh.")

    @property
    def outputs(self) -> dict[str, tuple[int, ...]]:
        shapes = {"class_scores": (self.num_classes,), "embeddings": (self.fcs[-1],)}
        return {name: shapes[name] for name in self.extra_outputs}

    @property
    def stages(self) -> dict[str, tuple[float, ...]]:
        """Gives each stage's name among the layers, and its box weights. By default the n-th's are n-fold."""
        numbers = range(2, len(self.cascade_iou_thresh) + 2)
        further = self.cascade_reg_weights or [tuple(number * each for each in self.reg_weights) for number in numbers]
        return {"box": self.reg_weights} | {f"box{number}": further[number - 2] for number in numbers}


@dataclass(frozen=True)
class MaskSettings(RegionSettings, NormSettings):
    pool_size: PoolSize = setting(14, "mask_pool_size")
    convs: Counts = setting((256,) * 4, "mask_convs")
    hidden: Count = setting(256, "mask_hidden")
    own_norm: PartNorm = setting("head_norm", "mask_norm")
    num_classes: NumClasses = 91
    is_class_agnostic: bool = setting(False, "class_agnostic_masks")
    branches: Annotated[int, Between(1, MAX_BOX_STAGES)] = setting(1, "mask_branches")
    pastes_aligned: bool = setting(False, "mask_aligned")

    @property
    def size(self) -> int:
        """Gives the side of a mask, in cells. The predictor doubles that of the pooled features."""
        return 2 * self.pool_size

    @property
    def outputs(self) -> dict[str, tuple[int, ...]]:
        return {"masks": (self.size, self.size)}


@dataclass(frozen=True)
class KeypointSettings(RegionSettings):
    pool_size: Annotated[int, Between(2, MAX_POOL_SIZE)] = setting(14, "keypoint_pool_size")
    convs: Counts = setting((512,) * 8, "keypoint_convs")
    num_keypoints: Count = 17

    @property
    def outputs(self) -> dict[str, tuple[int, ...]]:
        return {"keypoints": (self.num_keypoints, 3)}


# The per-box heads, in the order of their outputs. Each is the file of its name in zoo/nn/heads.
HEADS: dict[str, type[RegionSettings]] = {"mask": MaskSettings, "keypoint": KeypointSettings}
