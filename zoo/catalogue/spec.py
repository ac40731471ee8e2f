"""Everything that defines a model but its weights. Settings that torchvision has keep its names and defaults."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any, Literal, Self, get_args, get_origin

from ..errors import ZooError, unknown

LARGEST = 100_000  # for any count or size: far above real models, and below what would hang the machine
MAY_BE_ZERO = {"trainable_backbone_layers", "bn_eps", "image_mean"}


@dataclass(frozen=True)
class Spec:
    family: Literal["faster", "mask", "keypoint"]
    backbone: str
    backbone_norm: Literal["frozen", "batch"] = "frozen"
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

    # Checked here, not by pydantic, so that torch.hub needs no further package.
    def __post_init__(self) -> None:
        for field in fields(self):
            object.__setattr__(self, field.name, _checked(field.name, getattr(self, field.name), field.type))
        for key, length in (("image_mean", 3), ("image_std", 3), ("bbox_reg_weights", 4)):
            if len(getattr(self, key)) != length:
                raise ZooError(f"{key} must have {length} values.")
        if len({len(sizes) for sizes in self.anchor_sizes}) > 1:
            raise ZooError("anchor_sizes must have as many sizes on every level, since the levels share one head.")
        if self.num_classes < 2:
            raise ZooError("num_classes counts the background, so it must be 2 or more.")
        if self.size_divisible % 32:
            raise ZooError("size_divisible must be a multiple of 32, the coarsest stride.")

    @classmethod
    def from_dict(cls, settings: Mapping[str, Any]) -> Self:
        given = cls("faster", "resnet50").override(settings)
        for key in ("family", "backbone"):
            if key not in settings:
                raise ZooError(f"The key {key!r} is missing.")
        return given

    def override(self, settings: Mapping[str, Any]) -> Self:
        known = [field.name for field in fields(self)]
        for key in settings:
            if key not in known:
                raise unknown("setting", key, known)
        return replace(self, **settings)

    @property
    def joints(self) -> int:
        """The keypoints that the model gives: none outside the keypoint family."""
        return self.num_keypoints if self.family == "keypoint" else 0

    @property
    def anchors_per_cell(self) -> int:
        return len(self.anchor_sizes[0]) * len(self.aspect_ratios)


def _checked(key: str, value: Any, kind: Any) -> Any:
    """`value` as a `kind`. One value stands for a list of one."""
    if get_origin(kind) is tuple:
        values = value if isinstance(value, list | tuple | range) else [value]
        if not values and key != "box_convs":
            raise ZooError(f"{key} must not be empty.")
        return tuple(_checked(key, each, get_args(kind)[0]) for each in values)
    if get_origin(kind) is Literal:
        if value not in get_args(kind):
            raise unknown(key, value, get_args(kind))
        return value
    if kind in (str, bool):
        if not isinstance(value, kind):
            raise ZooError(f"{key} must be {'text' if kind is str else 'true or false'}, not {value!r}.")
        return value
    return _number(key, value, kind)


def _number(key: str, value: Any, kind: type) -> Any:
    number = value
    if isinstance(value, str):  # YAML reads 1e-5 as text
        try:
            number = float(value)
        except ValueError:
            number = None
    if isinstance(number, bool) or not isinstance(number, Real) or not math.isfinite(number):
        raise ZooError(f"{key} must be a number, not {value!r}.")
    if kind is int and not isinstance(number, Integral) and number % 1:
        raise ZooError(f"{key} must be a whole number, not {value!r}.")
    share = key.endswith(("_thresh", "_fraction"))
    highest = 1 if share or key in ("image_mean", "image_std") else LARGEST
    zero = share or key in MAY_BE_ZERO
    if not 0 <= float(number) <= highest or (number == 0 and not zero):
        raise ZooError(f"{key} must be {'from 0' if zero else 'above 0, and up'} to {highest}, not {value!r}.")
    return kind(number)
