"""What an exported file takes and gives, and the description inside it."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from .card import Card, parsed

THRESHOLDS = ("score_threshold", "nms_threshold")
EXTRA_OUTPUTS = {"faster": (), "mask": ("masks",), "keypoint": ("keypoints",)}


@dataclass(frozen=True)
class Preset:
    """The choices made at export. A `batch` or `size` of None is dynamic."""

    name: str = "dynamic"
    batch: int | None = None
    size: tuple[int, int] | None = None  # height, width
    paste_masks: bool = False
    tunable: bool = False
    precision: str = "fp32"
    opset: int | None = None  # ONNX only


@dataclass(frozen=True)
class Contract:
    card: Card
    preset: Preset = field(default_factory=Preset)
    checkpoint_sha256: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    validation: dict[str, Any] | None = None

    @property
    def inputs(self) -> tuple[str, ...]:
        return ("images", *THRESHOLDS) if self.preset.tunable else ("images",)

    @property
    def outputs(self) -> tuple[str, ...]:
        return "boxes", "scores", "labels", "num_detections", *EXTRA_OUTPUTS[self.card.spec.family]

    @property
    def thresholds(self) -> dict[str, float]:
        """The model's own, under the names of a tunable file's inputs."""
        return dict(zip(THRESHOLDS, (self.card.spec.box_score_thresh, self.card.spec.box_nms_thresh), strict=True))

    def signature(self, batch: int | str, height: int | str, width: int | str) -> dict[str, tuple[str, list]]:
        """The type and shape of each input and output, for images of this shape."""
        spec = self.card.spec
        rows = [batch, spec.box_detections_per_img]
        masks = ("bool", [*rows, height, width]) if self.preset.paste_masks else ("float32", [*rows, 28, 28])
        every: dict[str, tuple[str, list]] = {
            "images": ("uint8", [batch, height, width, 3]),
            **dict.fromkeys(THRESHOLDS, ("float32", [])),
            "boxes": ("float32", [*rows, 4]),
            "scores": ("float32", rows),
            "labels": ("int64", rows),
            "num_detections": ("int64", [batch]),
            "masks": masks,
            "keypoints": ("float32", [*rows, spec.num_keypoints, 3]),
        }
        return {name: every[name] for name in (*self.inputs, *self.outputs)}

    def declared_signature(self) -> dict[str, tuple[str, list]]:
        """`signature`, with the preset's dynamic axes by name."""
        return self.signature(self.preset.batch or "batch", *(self.preset.size or ("height", "width")))

    def to_dict(self) -> dict[str, Any]:
        own = asdict(self)
        del own["card"]
        return self.card.to_dict() | own

    def to_json(self) -> str:
        return json.dumps(self.to_dict())

    @classmethod
    def from_json(cls, text: str | bytes | None, source: object) -> Self:
        with parsed(text, source) as document:
            size = document["preset"]["size"]
            preset = Preset(**document["preset"] | {"size": size and tuple(size)})
            rest = (document[key] for key in ("checkpoint_sha256", "versions", "validation"))
            return cls(Card.from_dict(document), preset, *rest)
