"""The names of a model's classes and keypoints."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, Self

BACKGROUND = "__background__"
UNUSED_CLASS = "N/A"  # torchvision's name for the gaps among COCO's ids


@dataclass(frozen=True)
class Labels:
    """Class and keypoint names.

    `names[label]` is a detection's class name, and `ids[label]` its category id in the dataset. Index 0 is the
    background. `skeleton` holds pairs of indices into `keypoint_names`, counted from 0.
    """

    names: tuple[str, ...]
    ids: tuple[int | None, ...]
    keypoint_names: tuple[str, ...] = ()
    skeleton: tuple[tuple[int, int], ...] = ()

    @classmethod
    def numbered(cls, num_classes: int, num_keypoints: int = 0) -> Self:
        """Return placeholder names, for weights that came without any."""
        return cls(
            (BACKGROUND, *(f"class_{i}" for i in range(1, num_classes))),
            (None, *range(1, num_classes)),
            tuple(f"keypoint_{i}" for i in range(num_keypoints)),
        )

    @property
    def are_placeholders(self) -> bool:
        """Whether the classes have only placeholder names."""
        return self.names == self.numbered(len(self.names)).names

    def resized(self, num_classes: int, num_keypoints: int) -> Self:
        """Return labels for new counts. Names are kept if their count is unchanged, and else become placeholders."""
        labels = self
        numbered = self.numbered(num_classes, num_keypoints)
        if len(self.names) != num_classes:
            labels = replace(labels, names=numbered.names, ids=numbered.ids)
        if len(self.keypoint_names) != num_keypoints:
            labels = replace(labels, keypoint_names=numbered.keypoint_names, skeleton=())
        return labels

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        names = tuple(fields["names"])
        default_ids = (None, *range(1, len(names)))
        return cls(
            names=names,
            ids=tuple(fields.get("ids") or default_ids),
            keypoint_names=tuple(fields.get("keypoint_names", ())),
            skeleton=tuple((start, end) for start, end in fields.get("skeleton", ())),
        )


def class_display_names(labels: Labels) -> list[str]:
    """Return the class names for display, with the category id added to any name that occurs twice."""
    counts = Counter(labels.names)
    pairs = zip(labels.names, labels.ids, strict=True)
    return [f"{name} (id {category_id})" if counts[name] > 1 else name for name, category_id in pairs]
