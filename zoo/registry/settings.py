"""The settings of each part of a detector. Those that torchvision has keep its keywords and defaults.

Users address a setting by a flat keyword, which sets every part that has it. docs/architecture.md explains each.
Stored files may lack a setting that is newer than they are, so a default must never change.
"""

# ruff: noqa: RUF009 (`setting` gives a field)

from collections.abc import Mapping
from dataclasses import Field, dataclass, field, fields, replace
from typing import Annotated, Any, Literal, Self

from ..errors import ZooError
from .checks import Between, Checked, Count, CountOrZero, Positive, Share
from .image_sizes import resized_size

MAX_BOX_STAGES = 5
MAX_POOL_SIZE = 112
MAX_FLOAT = 3.5e38  # just above float32's

Counts = tuple[Count, ...]
CountsOrNone = Annotated[Counts, Between(0)]
LevelNumbers = Annotated[tuple[CountOrZero, ...], Between(0)]  # the finest level is 0
Names = Annotated[tuple[str, ...], Between(0)]
BoxWeights = Annotated[tuple[Positive, ...], Between(4, 4)]
NumClasses = Annotated[int, Between(2)]  # with the background
PoolSize = Annotated[int, Between(1, MAX_POOL_SIZE)]
PartNorm = Literal["head_norm", "none", "batch", "group", "layer"]  # the first follows the setting of that name
PixelValue = Annotated[float, Between(-MAX_FLOAT, MAX_FLOAT)]
BandRange = Annotated[tuple[PixelValue, ...], Between(2, 2)]
PartSampling = Annotated[int, Between(-1)]  # -1 follows roi_sampling_ratio


def setting(default: Any, keyword: str = "", for_training: bool = False) -> Any:
    """Declares a field whose keyword is not its name, or that changes no detection."""
    return field(default=default, metadata={"keyword": keyword, "for_training": for_training})


@dataclass(frozen=True)
class PartSettings(Checked):
    @classmethod
    def keywords(cls) -> dict[str, Field]:
        """Gives the part's fields by their keywords."""
        return {each.metadata.get("keyword") or each.name: each for each in fields(cls)}

    def override(self, settings: Mapping[str, Any]) -> Self:
        """Gives the part with other values for these of its keywords."""
        return replace(self, **{self.keywords()[key].name: value for key, value in settings.items()})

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
        """Gives "none", "batch", "group" or "layer"."""
        if self.own_norm != "head_norm":
            return self.own_norm
        return "batch" if self.head_norm else "none"


@dataclass(frozen=True)
class TransformSettings(PartSettings):
    min_size: Counts = (800,)  # training picks one at random, and inference takes the last
    max_size: Count = 1333
    fixed_size: Annotated[Counts, Between(0, 2)] = ()  # a width and a height, in place of those two
    resize: bool = True
    in_channels: Count = 3
    image_mean: tuple[Share, ...] = (0.485, 0.456, 0.406)
    image_std: tuple[Annotated[float, Between(1e-12, 1)], ...] = (0.229, 0.224, 0.225)
    size_divisible: Count = 32
    pad_to_square: bool = False  # whose side is max_size
    channel_order: Literal["rgb", "bgr"] = "rgb"
    rounding: Literal["down", "nearest"] = setting("down", "resize_rounding")
    antialias: bool = setting(False, "resize_antialias")
    # A model with band ranges takes pixels as they are stored. Any other takes 8 bits, and ignores the next four.
    band_ranges: Annotated[tuple[BandRange, ...], Between(0)] = ()  # each channel's black and white
    channel_bands: CountsOrNone = ()  # the band that each channel reads, counted from 1
    image_bands: Count = 3  # how many an image has
    pixel_type: Literal["uint8", "uint16", "int16", "float32"] = "uint8"
    no_data: Annotated[tuple[PixelValue, ...], Between(0, 1)] = ()  # the value that counts as black, as NaN does

    def __post_init__(self) -> None:
        super().__post_init__()
        if not len(self.image_mean) == len(self.image_std) == self.in_channels:
            raise ZooError(f"image_mean and image_std must have {self.in_channels} values each, as in_channels says.")
        if len(self.fixed_size) == 1 or (self.fixed_size and not self.resize):
            raise ZooError("fixed_size must be a width and a height, and does not go with resize = false.")
        if {len(self.band_ranges), len(self.channel_bands)} not in ({0}, {self.in_channels}):
            raise ZooError(f"band_ranges and channel_bands must have {self.in_channels} values each, or none.")
        if max(self.channel_bands, default=0) > self.image_bands:
            raise ZooError(
                f"channel_bands names band {max(self.channel_bands)}, and image_bands is {self.image_bands}."
            )
        if any(white <= black for black, white in self.band_ranges):
            raise ZooError("Each of band_ranges must go from a lower value to a higher one.")

    @property
    def input_bands(self) -> int:
        """Gives the number of bands in an image that the model takes."""
        return self.image_bands if self.band_ranges else self.in_channels

    @property
    def input_type(self) -> str:
        return self.pixel_type if self.band_ranges else "uint8"

    @property
    def resizing(self) -> str:
        """Says what is done to an image's size."""
        if self.fixed_size:
            return f"resized to a width of {self.fixed_size[0]} and a height of {self.fixed_size[1]}"
        by_sides = f"resized to a short side of {self.min_size[-1]}, at most {self.max_size} long"
        return by_sides if self.resize else "left at their own size"

    def resized(self, height: int, width: int, min_size: int | None = None) -> list[int]:
        """Gives the height and width to which an image is resized."""
        if self.fixed_size or not self.resize:
            return list(self.fixed_size[::-1]) or [height, width]
        return resized_size(height, width, min_size or self.min_size[-1], self.max_size, self.rounding == "nearest")

    def scale_for(self, height: int, width: int) -> float:
        """Gives the factor by which an image of this size is resized for inference."""
        if self.fixed_size or not self.resize:
            new_height, new_width = self.resized(height, width)
            return min(new_height / height, new_width / width)
        return min(self.min_size[-1] / min(height, width), self.max_size / max(height, width))


@dataclass(frozen=True)
class BackboneSettings(PartSettings):
    name: str = setting("resnet50", "backbone")
    in_channels: Count = 3
    norm: Literal["frozen", "batch", "group"] = setting("frozen", "backbone_norm")
    bn_eps: Annotated[float, Between(0)] = 1e-5
    returned_layers: CountsOrNone = ()  # the maps that the neck reads, counted from 1
    map_names: Names = setting((), "backbone_maps")  # the keys to take from a module that gives a dict
    stride_in_1x1: bool = False
    is_dilated: bool = setting(False, "dilated_last_stage")
    deformable_stages: CountsOrNone = ()  # counted from 1
    deformable_modulated: bool = False
    deformable_groups: Count = 1
    vit_image_size: Count = 1024  # for which ViTDet's tables of relative positions are made
    trainable_layers: CountOrZero = setting(3, "trainable_backbone_layers", for_training=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if list(self.returned_layers) != sorted(set(self.returned_layers)):
            raise ZooError(f"returned_layers must rise, unlike {list(self.returned_layers)}.")
        if (self.deformable_stages or self.is_dilated) and self.name in ("resnet18", "resnet34"):
            raise ZooError(f"deformable_stages and dilated_last_stage need bottlenecks, which {self.name} lacks.")


@dataclass(frozen=True)
class NeckSettings(NormSettings):
    name: str = setting("fpn", "neck")  # a file in zoo/nn/necks
    channels: Count = setting(256, "fpn_channels")
    own_norm: PartNorm = setting("head_norm", "fpn_norm")
    skipped_levels: CountOrZero = 0
    extra_levels: Annotated[int, Between(0, 4)] = setting(1, "fpn_extra_levels")
    # They take every second cell of the level before, or are convolutions on the pyramid's or the backbone's last map.
    extra_source: Literal["pool", "pyramid", "backbone"] = setting("pool", "fpn_extra_source")
    extra_relu: bool = setting(True, "fpn_extra_relu")  # between two such convolutions

    @property
    def is_pyramid(self) -> bool:
        """Tells whether the neck has layers, rather than passing on the backbone's maps."""
        return self.name not in ("none", "own")


@dataclass(frozen=True)
class AnchorSettings(PartSettings):
    sizes: tuple[tuple[Positive, ...], ...] = setting(((32,), (64,), (128,), (256,), (512,)), "anchor_sizes")
    aspect_ratios: tuple[Positive, ...] = (0.5, 1.0, 2.0)
    aspect_ratios_by_level: Annotated[tuple[tuple[Positive, ...], ...], Between(0)] = ()  # if the levels differ
    in_whole_pixels: bool = setting(True, "round_anchors")
    strides: CountsOrNone = setting((), "anchor_strides")
    skipped_levels: CountOrZero = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.ratios) != len(self.sizes) or self.ratios[0] != self.aspect_ratios:
            raise ZooError("aspect_ratios_by_level must have a list for each level, and start with aspect_ratios.")
        if len({len(sizes) * len(ratios) for sizes, ratios in zip(self.sizes, self.ratios, strict=True)}) > 1:
            raise ZooError("anchor_sizes must have as many sizes on every level, since the levels share one head.")
        if self.strides and len(self.strides) != len(self.sizes):
            raise ZooError("anchor_strides must have a value for each level of anchor_sizes.")

    @property
    def ratios(self) -> tuple[tuple[float, ...], ...]:
        """Gives the aspect ratios of each level."""
        return self.aspect_ratios_by_level or (self.aspect_ratios,) * len(self.sizes)

    @property
    def per_cell(self) -> int:
        return len(self.sizes[0]) * len(self.aspect_ratios)

    @property
    def levels(self) -> int:
        """Gives the number of levels on which anchors are placed."""
        return len(self.sizes) - self.skipped_levels


def anchor_settings(sizes: Any, ratios: Any) -> dict[str, Any]:
    """Gives the settings for sizes and aspect ratios that are both listed by level, as in an AnchorGenerator."""
    by_level = ratios if len({tuple(level) for level in ratios}) > 1 else ()
    return {"anchor_sizes": sizes, "aspect_ratios": ratios[0], "aspect_ratios_by_level": by_level}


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
    pool_levels: LevelNumbers = ()  # none stands for those that the neck has for pooling
    own_sampling_ratio: PartSampling = -1
    roi_sampling_ratio: CountOrZero = 2
    roi_aligned: bool = False
    canonical_scale: Positive = 224.0  # the side from which a region is pooled at a stride of 16
    shared_head: bool = False  # the ResNet's last stage runs on each pooled region, before the part's own layers

    @property
    def sampling_ratio(self) -> int:
        return self.roi_sampling_ratio if self.own_sampling_ratio < 0 else self.own_sampling_ratio

    @property
    def side(self) -> int:
        """Gives the side of what the part's own layers read."""
        return (self.pool_size + 1) // 2 if self.shared_head else self.pool_size

    @property
    def outputs(self) -> dict[str, tuple[int, ...]]:
        """Gives the float32 outputs that the part adds to the graph contract, each with its shape for one detection."""
        return {}


@dataclass(frozen=True)
class BoxSettings(RegionSettings, NormSettings):
    pool_size: PoolSize = setting(7, "box_pool_size")
    pool_levels: LevelNumbers = setting((), "box_pool_levels")
    own_sampling_ratio: PartSampling = setting(-1, "box_sampling_ratio")
    canonical_scale: Positive = setting(224.0, "box_canonical_scale")
    convs: CountsOrNone = setting((), "box_convs")
    fcs: CountsOrNone = setting((1024, 1024), "box_fcs")  # without any, the cells are averaged
    own_norm: PartNorm = setting("head_norm", "box_norm")
    num_classes: NumClasses = 91
    is_class_agnostic: bool = setting(False, "class_agnostic_boxes")
    reg_weights: BoxWeights = setting((10.0, 10.0, 5.0, 5.0), "bbox_reg_weights")
    limit_shrinking: bool = False
    scoring: Literal["softmax", "sigmoid"] = setting("softmax", "box_scoring")
    score_thresh: Share = setting(0.05, "box_score_thresh")
    nms_thresh: Share = setting(0.5, "box_nms_thresh")
    class_agnostic_nms: bool = False
    final_nms_thresh: Share = 1.0  # of a further NMS among the detections, across their classes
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
        if "embeddings" in self.extra_outputs and not self.fcs:
            raise ZooError("embeddings are the output of the last of box_fcs, and this model has none.")

    @property
    def outputs(self) -> dict[str, tuple[int, ...]]:
        shapes = {"class_scores": (self.num_classes,), "embeddings": self.fcs[-1:]}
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
    pool_levels: LevelNumbers = setting((), "mask_pool_levels")
    own_sampling_ratio: PartSampling = setting(-1, "mask_sampling_ratio")
    canonical_scale: Positive = setting(224.0, "mask_canonical_scale")
    convs: CountsOrNone = setting((256,) * 4, "mask_convs")
    own_size: CountOrZero = setting(0, "mask_size")  # which only a user's own layers need
    hidden: Count = setting(256, "mask_hidden")
    own_norm: PartNorm = setting("head_norm", "mask_norm")
    num_classes: NumClasses = 91
    is_class_agnostic: bool = setting(False, "class_agnostic_masks")
    branches: Annotated[int, Between(1, MAX_BOX_STAGES)] = setting(1, "mask_branches")
    pastes_aligned: bool = setting(False, "mask_aligned")

    @property
    def size(self) -> int:
        """Gives the side of a mask, in cells. The predictor doubles that of the pooled features."""
        return self.own_size or 2 * self.side

    @property
    def outputs(self) -> dict[str, tuple[int, ...]]:
        return {"masks": (self.size, self.size)}


@dataclass(frozen=True)
class KeypointSettings(RegionSettings):
    pool_size: Annotated[int, Between(2, MAX_POOL_SIZE)] = setting(14, "keypoint_pool_size")
    pool_levels: LevelNumbers = setting((), "keypoint_pool_levels")
    own_sampling_ratio: PartSampling = setting(-1, "keypoint_sampling_ratio")
    canonical_scale: Positive = setting(224.0, "keypoint_canonical_scale")
    convs: Counts = setting((512,) * 8, "keypoint_convs")
    num_keypoints: Count = 17

    @property
    def outputs(self) -> dict[str, tuple[int, ...]]:
        return {"keypoints": (self.num_keypoints, 3)}


# The per-box heads, in the order of their outputs. Each is the file of its name in zoo/nn/heads.
HEADS: dict[str, type[RegionSettings]] = {"mask": MaskSettings, "keypoint": KeypointSettings}

RGB = TransformSettings()  # for reading an image as a viewer shows it
# A scaled band is cut off here, well beyond its black and white. So one wild value cannot drown its surroundings.
SCALED_LIMITS = (-1.0, 2.0)
