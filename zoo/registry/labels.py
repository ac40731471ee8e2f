"""What a model's class and keypoint indices mean."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, Self

BACKGROUND = "__background__"
UNUSED_CLASS = "N/A"  # torchvision's name for the gaps among COCO's ids


@dataclass(frozen=True)
class Labels:
    """`names[label]` is a detection's name and `ids[label]` its id in the data set. Index 0 is the background.

    `skeleton` holds pairs of indices into `keypoint_names`, counted from 0.
    """

    names: tuple[str, ...]
    ids: tuple[int | None, ...]
    keypoint_names: tuple[str, ...] = ()
    skeleton: tuple[tuple[int, int], ...] = ()

    @classmethod
    def numbered(cls, num_classes: int, num_keypoints: int = 0) -> Self:
        """Gives stand-in names, for weights that came without any."""
        return cls(
            (BACKGROUND, *(f"class_{i}" for i in range(1, num_classes))),
            (None, *range(1, num_classes)),
            tuple(f"keypoint_{i}" for i in range(num_keypoints)),
        )

    @property
    def are_numbered(self) -> bool:
        """Tells whether the classes have only stand-in names."""
        return self.names == self.numbered(len(self.names)).names

    def resized(self, num_classes: int, num_keypoints: int) -> Self:
        """Gives these names where their number is still right, and stand-ins where it is not."""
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
        return cls(
            names,
            tuple(fields.get("ids") or (None, *range(1, len(names)))),
            tuple(fields.get("keypoint_names", ())),
            tuple((a, b) for a, b in fields.get("skeleton", ())),
        )


def class_titles(labels: Labels) -> list[str]:
    """Gives the names, with the id added to any that is used twice."""
    uses = Counter(labels.names)
    pairs = zip(labels.names, labels.ids, strict=True)
    return [f"{name} (id {key})" if uses[name] > 1 else name for name, key in pairs]
