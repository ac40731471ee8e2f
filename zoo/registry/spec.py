"""Everything that defines a model but its weights: the settings of its parts."""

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
    AnchorSettings,
    BackboneSettings,
    BoxSettings,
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
    OwnModules,
]
RPN_LAST_LAYERS = ("rpn.head.*cls_logits", "rpn.head.*bbox_pred")
FIRST_STAGE = ("backbone.body.conv1", "backbone.body.layer1")


@dataclass(frozen=True)
class Spec:
    transform: TransformSettings
    backbone: BackboneSettings
    neck: NeckSettings
    anchors: AnchorSettings
    rpn: RPNSettings
    box: BoxSettings
    own: OwnModules
    head_settings: dict[str, Any]  # of every kind of head, so that one can be switched on later
    heads: tuple[str, ...]  # those that the model has

    def __post_init__(self) -> None:
        if self.neck.is_pyramid and self.transform.size_divisible % 32:
            raise ZooError("size_divisible must be a multiple of 32, the coarsest stride.")
        if self.box.shared_head:
            if not is_resnet(self.backbone.name) or self.backbone.returned_layers != (3,) or self.neck.is_pyramid:
                raise ZooError("shared_head needs a ResNet or ResNeXt with returned_layers = [3], and no neck.")
        if self.mask.own_size and not any(name.startswith("mask_") for name in self.own.names):
            raise ZooError("mask_size is for mask layers of your own. Ours give twice mask_pool_size.")
        for place, name in enumerate(self.heads):
            for wanted in self.head_settings[name].reads:
                earlier = [output.name for head in self.heads[:place] for output in self.head_settings[head].outputs]
                if wanted not in earlier:
                    raise ZooError(f"The head {name} reads {wanted}. Add the head for that to `heads`.")

    @classmethod
    def from_dict(cls, settings: Mapping[str, Any]) -> Self:
        """Builds a spec from flat keywords, as YAML files and stored descriptions hold them."""
        check_keywords(settings)
        if "family" not in settings and "heads" not in settings:
            raise ZooError("The key 'family' is missing. Give it, or 'heads'.")
        if "backbone" not in settings:
            raise ZooError("The key 'backbone' is missing.")

        def made(part: Any) -> Any:
            return part(**{field.name: settings[key] for key, field in part.keywords().items() if key in settings})

        return cls(*map(made, PARTS), {name: made(part) for name, part in HEADS.items()}, _heads_in(settings))  # type: ignore[call-arg]

    def to_dict(self) -> dict[str, Any]:
        """Return the settings by their keywords, as files store them."""
        stored = []
        for name, head in self.head_settings.items():
            if name in self.heads or head.is_always_stored or self._has_own_values(head):
                stored.append(name)
        settings = {"family": self.family, "heads": self.heads}
        for part in self.parts(tuple(stored)):
            settings |= part.to_dict()
        return settings

    def _has_own_values(self, head: PartSettings) -> bool:
        """Tell whether a setting that only this head has was changed."""
        shared = {key for part in PARTS for key in part.keywords()}
        values = head.to_dict()
        return any(values[key] != field.default for key, field in head.keywords().items() if key not in shared)

    def override(self, settings: Mapping[str, Any]) -> Self:
        """Gives a spec in which these keywords have other values."""
        own = self.to_dict()
        del own["family"]
        if "family" in settings:
            del own["heads"]
        return self.from_dict(own | dict(settings))

    def parts(self, heads: tuple[str, ...]) -> list[PartSettings]:
        """Gives the settings of the parts that every model has, and of these heads."""
        shared = [self.transform, self.backbone, self.neck, self.anchors, self.rpn, self.box, self.own]
        return shared + [self.head_settings[name] for name in heads]

    def inference_settings(self, heads: tuple[str, ...]) -> dict[str, Any]:
        """Gives the settings that decide what a model with these heads finds, by their keywords."""
        return {key: value for part in self.parts(heads) for key, value in part.to_dict(with_training=False).items()}

    @property
    def family(self) -> str:
        """Gives the heads in one word, as in the models' names."""
        return _family_of(self.heads)

    @property
    def mask(self) -> Any:
        return self.head_settings["mask"]

    @property
    def own_modules(self) -> tuple[str, ...]:
        """Gives the keywords of the user's modules, without those of heads that are switched off."""
        return tuple(name for name in self.own.names if name.split("_")[0] not in set(HEADS) - set(self.heads))

    @property
    def head_outputs(self) -> "Outputs":
        """Return the declaration of each output beyond the boxes, scores and labels. A later head's replaces any."""
        parts = [*(self.head_settings[name] for name in self.heads), self.box]
        return {output.name: output for part in parts for output in part.outputs}

    def fp32_layers(self, precision: Precision) -> list[str]:
        """Return the keys of the modules that stay in fp32 at a lower precision. A * stands for any text."""
        heads = {name: self.head_settings[name] for name in self.heads}
        keys = list(RPN_LAST_LAYERS) if precision in BELOW_FP16 else []
        for name, part in (dict.fromkeys(self.box.stages, self.box) | heads).items():
            keys += [f"roi_heads.{name}_{key}" for key, kept_in in part.fp32_layers.items() if precision in kept_in]
        if precision == "int8" and self.is_wide and any(head.needs_fp32_first_stage for head in heads.values()):
            keys += FIRST_STAGE
        return keys

    @property
    def num_classes(self) -> int:
        return self.box.num_classes

    @property
    def num_keypoints(self) -> int:
        """Gives the keypoints that the model gives, which are none without a keypoint head."""
        return self.counts["num_keypoints"] if "keypoint" in self.heads else 0

    @property
    def counts(self) -> dict[str, int]:
        """Gives the numbers from which the predictors' shapes follow."""
        keypoints = self.head_settings["keypoint"].num_keypoints
        return {"anchors_per_cell": self.anchors.per_cell, "num_classes": self.num_classes, "num_keypoints": keypoints}

    @property
    def is_wide(self) -> bool:
        """Tells whether its neck has enough channels to gain by Winograd's convolutions and by pooling as gathers."""
        return self.neck.is_pyramid and self.neck.channels >= 128


def setting_types() -> dict[str, Any]:
    """Gives the type of every setting, by its keyword."""
    types = {key: field.type for part in (*PARTS, *HEADS.values()) for key, field in part.keywords().items()}
    return {"family": str, "heads": Names} | types


def check_keywords(settings: Iterable[str], *others: str) -> None:
    """Refuses a key that is neither a setting nor one of the `others`."""
    known = [*setting_types(), *others]
    for key in settings:
        if key not in known:
            raise unknown("setting", key, known)


def _family_of(heads: tuple[str, ...]) -> str:
    return "".join(heads) or "faster"


def _heads_in(settings: Mapping[str, Any]) -> tuple[str, ...]:
    """Reads `heads`, or `family`, or both if they agree."""
    families = {_family_of(heads): heads for count in range(len(HEADS) + 1) for heads in combinations(HEADS, count)}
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
