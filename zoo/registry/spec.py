"""A model's architecture and settings: everything that defines it except its weights."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING, Any, Self

from ..errors import ZooError, unknown
from .backbone_names import is_resnet
from .checks import checked
from .own_modules import OwnModules
from .settings import (
    BELOW_FP16,
    HEADS,
    ORIENTED,
    AnchorSettings,
    BackboneSettings,
    BoxSettings,
    GeometrySettings,
    Names,
    NeckSettings,
    PartSettings,
    Precision,
    RPNSettings,
    TransformSettings,
)

if TYPE_CHECKING:
    from .outputs import Outputs

PARTS: list[Any] = [
    TransformSettings,
    BackboneSettings,
    NeckSettings,
    AnchorSettings,
    RPNSettings,
    BoxSettings,
    GeometrySettings,
    OwnModules,
]
RPN_LAST_LAYERS = ("rpn.head.*cls_logits", "rpn.head.*bbox_pred")
FIRST_STAGE = ("backbone.body.conv1", "backbone.body.layer1")
MIN_WIDE_CHANNELS = 128


@dataclass(frozen=True)
class Spec:
    """The settings of all of a model's parts, checked against each other."""

    transform: TransformSettings
    backbone: BackboneSettings
    neck: NeckSettings
    anchors: AnchorSettings
    rpn: RPNSettings
    box: BoxSettings
    geometry: GeometrySettings
    own: OwnModules
    head_settings: dict[str, Any]  # of every kind of head, so that one can be switched on later
    heads: tuple[str, ...]  # those that the model has

    def __post_init__(self) -> None:
        if self.neck.is_pyramid and self.transform.size_divisible % 32:
            raise ZooError("size_divisible must be a multiple of 32, the coarsest stride.")
        if self.box.shared_head:
            is_c4_resnet = is_resnet(self.backbone.name) and self.backbone.returned_layers == (3,)
            if not is_c4_resnet or self.neck.is_pyramid:
                raise ZooError("shared_head needs a ResNet or ResNeXt with returned_layers = [3], and no neck.")
        has_custom_mask_layers = any(name.startswith("mask_") for name in self.own.names)
        if self.mask.own_size and not has_custom_mask_layers:
            raise ZooError("mask_size is for mask layers of your own. The built-in ones output twice mask_pool_size.")
        self._check_head_inputs()
        self._check_geometry()
        for name in self.heads:
            self.head_settings[name].check(self)

    def _check_geometry(self) -> None:
        if self.geometry.is_rotated and self.heads:
            raise ZooError(f"A model with rotated boxes has no {self.heads[0]} head. Set family to {ORIENTED}.")
        if self.geometry.is_rotated and self.box.cascade_iou_thresh and not self.geometry.has_rotated_proposals:
            raise ZooError("A cascade pools its own rotated boxes, so proposal_angles cannot be none.")

    def _check_head_inputs(self) -> None:
        """Check that every output that a head reads comes from an earlier head."""
        for index, name in enumerate(self.heads):
            earlier_heads = [self.head_settings[earlier] for earlier in self.heads[:index]]
            for needed in self.head_settings[name].reads:
                available = [output.name for head in earlier_heads for output in head.outputs]
                if needed not in available:
                    raise ZooError(f"The head {name} reads {needed}. Add the head that outputs {needed} to `heads`.")

    @classmethod
    def from_dict(cls, settings: Mapping[str, Any]) -> Self:
        """Build a spec from flat keywords, as YAML files and stored metadata hold them."""
        check_keywords(settings)
        if "family" not in settings and "heads" not in settings:
            raise ZooError("The key 'family' is missing. Give it, or 'heads'.")
        if "backbone" not in settings:
            raise ZooError("The key 'backbone' is missing.")

        heads = _heads_in(settings)
        settings = {**settings, "rotated_boxes": _is_rotated(settings)}
        for name in heads:
            settings |= dict(HEADS[name].implies)

        def build(part: Any) -> Any:
            values = {field.name: settings[key] for key, field in part.keywords().items() if key in settings}
            return part(**values)

        transform, backbone, neck, anchors, rpn, box, geometry, own_modules = map(build, PARTS)
        head_settings = {name: build(head) for name, head in HEADS.items()}
        return cls(transform, backbone, neck, anchors, rpn, box, geometry, own_modules, head_settings, heads)

    def to_dict(self) -> dict[str, Any]:
        """Return the settings by their keywords, as files store them."""
        stored = []
        for name, head in self.head_settings.items():
            if name in self.heads or head.is_always_stored or self._has_changed_settings(head):
                stored.append(name)
        settings = {"family": self.family, "heads": self.heads}
        for part in self.parts(tuple(stored)):
            settings |= part.to_dict()
        return settings

    def _has_changed_settings(self, head: PartSettings) -> bool:
        """Return whether a setting that only this head has differs from its default."""
        shared = {key for part in PARTS for key in part.keywords()}
        values = head.to_dict()
        defaults = {key: field.default for key, field in head.keywords().items() if key not in shared}
        return any(values[key] != default for key, default in defaults.items())

    def override(self, settings: Mapping[str, Any]) -> Self:
        """Return a copy with new values for these keywords."""
        current = self.to_dict()
        del current["family"]
        if "family" in settings:
            del current["heads"], current["rotated_boxes"]
        return self.from_dict(current | dict(settings))

    def parts(self, heads: tuple[str, ...]) -> list[PartSettings]:
        """Return the settings of the parts that every model has, and of these heads."""
        shared = [self.transform, self.backbone, self.neck, self.anchors, self.rpn, self.box, self.geometry, self.own]
        return shared + [self.head_settings[name] for name in heads]

    def inference_settings(self, heads: tuple[str, ...]) -> dict[str, Any]:
        """Return the settings that affect the detections of a model with these heads, by their keywords."""
        settings: dict[str, Any] = {}
        for part in self.parts(heads):
            settings |= part.to_dict(with_training=False)
        return settings

    @property
    def family(self) -> str:
        """The heads in one word, as in the models' names: "faster", "mask", "maskkeypoint" and so on.

        With rotated boxes it is "oriented".
        """
        return ORIENTED if self.geometry.is_rotated else _family_of(self.heads)

    @property
    def mask(self) -> Any:
        return self.head_settings["mask"]

    @property
    def has_masks(self) -> bool:
        """Whether any head outputs masks."""
        return "masks" in self.head_outputs

    def check_trainable(self) -> None:
        """Raise a `ZooError` if one of the heads has no loss."""
        for name in self.heads:
            if not HEADS[name].is_trainable:
                others = ", ".join(head for head in self.heads if head != name)
                raise ZooError(
                    f"A {HEADS[name].title} head predicts and exports, but cannot be trained. To train the rest of "
                    f"the model without it, set heads=[{others}]."
                )

    @property
    def own_modules(self) -> tuple[str, ...]:
        """The keywords of the user's custom modules, without those of heads that are switched off."""
        unused_heads = set(HEADS) - set(self.heads)
        return tuple(name for name in self.own.names if name.split("_")[0] not in unused_heads)

    @property
    def head_outputs(self) -> "Outputs":
        """The outputs beyond boxes, scores and labels, by name. A later head's replaces one of the same name."""
        parts = [self.geometry, *(self.head_settings[name] for name in self.heads), self.box]
        return {output.name: output for part in parts for output in part.outputs}

    def fp32_layers(self, precision: Precision) -> list[str]:
        """Return the keys of the modules that stay in fp32 at a reduced precision. A * stands for any text."""
        heads = {name: self.head_settings[name] for name in self.heads}
        keys = list(RPN_LAST_LAYERS) if precision in BELOW_FP16 else []
        box_stages = dict.fromkeys(self.box.stages, self.box)
        for name, part in (box_stages | heads).items():
            for key, precisions in part.fp32_layers.items():
                if precision in precisions:
                    keys.append(f"roi_heads.{name}_{key}")
        needs_fp32_first_stage = any(head.needs_fp32_first_stage for head in heads.values())
        if precision == "int8" and self.is_wide and needs_fp32_first_stage:
            keys += FIRST_STAGE
        return keys

    @property
    def num_classes(self) -> int:
        return self.box.num_classes

    @property
    def num_keypoints(self) -> int:
        """The number of keypoints for each detection, or 0 without a keypoint head."""
        return self.counts["num_keypoints"] if "keypoint" in self.heads else 0

    @property
    def counts(self) -> dict[str, int]:
        """The counts that determine the shapes of the prediction layers."""
        keypoints = self.head_settings["keypoint"].num_keypoints
        return {"anchors_per_cell": self.anchors.per_cell, "num_classes": self.num_classes, "num_keypoints": keypoints}

    def own_modules_with(self, count: str) -> list[str]:
        """Return the names of the user's own modules whose shapes depend on one of `counts`."""
        parts = {"anchors_per_cell": ["rpn_head"], "num_classes": ["box_predictor"]}.get(count, [])
        parts += [f"{name}_predictor" for name, head in self.head_settings.items() if hasattr(head, count)]
        return [name for name in parts if name in self.own_modules]

    @property
    def is_wide(self) -> bool:
        """Whether the neck has enough channels to benefit from Winograd convolutions and gather-based RoIAlign."""
        return self.neck.is_pyramid and self.neck.channels >= MIN_WIDE_CHANNELS


def setting_types() -> dict[str, Any]:
    """Return the type of every setting, by its keyword."""
    types: dict[str, Any] = {"family": str, "heads": Names}
    for part in (*PARTS, *HEADS.values()):
        types |= {key: field.type for key, field in part.keywords().items()}
    return types


def check_keywords(settings: Iterable[str], *others: str) -> None:
    """Raise a `ZooError` for a key that is neither a setting nor one of the `others`."""
    known = [*setting_types(), *others]
    for key in settings:
        if key not in known:
            raise unknown("setting", key, known)


def _family_of(heads: tuple[str, ...]) -> str:
    return "".join(heads) or "faster"


def _is_rotated(settings: Mapping[str, Any]) -> bool:
    """Return whether `family` or `rotated_boxes` selects rotated boxes. If both are set, they must agree."""
    is_oriented = settings.get("family") == ORIENTED
    is_rotated = checked("rotated_boxes", settings.get("rotated_boxes", is_oriented), bool)
    if "family" in settings and is_rotated != is_oriented:
        raise ZooError(f"family is {settings['family']}, but rotated_boxes is {is_rotated}. Leave out one of the two.")
    return is_rotated


def _heads_in(settings: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the heads that `heads` or `family` selects, in running order. If both are set, they must agree."""
    families: dict[str, tuple[str, ...]] = {ORIENTED: ()}
    for count in range(len(HEADS) + 1):
        families |= {_family_of(subset): subset for subset in combinations(HEADS, count)}
    family = checked("family", settings.get("family", "faster"), str)
    if family not in families:
        raise unknown("family", family, families)
    names = checked("heads", settings.get("heads", families[family]), Names)
    for name in names:
        if name not in HEADS:
            raise unknown("head", name, HEADS)
    heads = tuple(name for name in HEADS if name in names)
    if "family" in settings and heads != families[family]:
        raise ZooError(f"family is {family}, but heads is {list(heads)}. Leave out one of the two.")
    return heads
