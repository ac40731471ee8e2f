"""Pre-labels as a COCO data set, laid out as CVAT imports it."""

import json
from pathlib import Path
from typing import IO, Any

from ..files import atomic
from ..registry.card import Card
from .prelabels import PreLabels, copy_image, labelled_keypoints
from .writer import GrowingFile, Item

SUBSET = "default"


class CocoDataset(PreLabels):
    """The two lists grow in hidden files, and are put together at the end."""

    format = "coco-dataset"

    def __init__(self, folder: Path, card: Card, labels: list[int]) -> None:
        super().__init__(folder, card, labels)
        self.growing = [GrowingFile(self.target / f".{name}.jsonl") for name in ("images", "annotations")]
        ids = [card.labels.ids[label] for label in labels]
        self.ids = dict(zip(labels, ids if all(ids) else labels, strict=True))  # CVAT takes 0 for no class

    @property
    def shared_files(self) -> list[Path]:
        """Gives the annotation files. CVAT looks for skeletons under another name than boxes and masks."""
        heads = self.card.spec.heads
        kinds = ["instances"] if heads != ("keypoint",) else []
        if "keypoint" in heads:
            kinds.append("person_keypoints")
        return [self.target / "annotations" / f"{kind}_{SUBSET}.json" for kind in kinds]

    def write(self, item: Item) -> None:
        shown = item.shown
        image = copy_image(item, self.target / "images" / SUBSET)
        height, width = shown.image_size
        images, annotations = self.growing
        images.add(_lines([{"id": item.image_id, "file_name": image.name, "height": height, "width": width}]))

        rows: list[dict[str, Any]] = []
        for (x1, y1, x2, y2), label, score in zip(shown.boxes.tolist(), shown.labels, shown.scores, strict=True):
            row: dict[str, Any] = {"image_id": item.image_id, "category_id": self.ids[label], "iscrowd": 0}
            row |= {"bbox": [round(value, 3) for value in (x1, y1, x2 - x1, y2 - y1)], "score": round(float(score), 6)}
            rows.append(row | {"area": round((x2 - x1) * (y2 - y1), 1), "segmentation": []})
        if shown.masks is not None:
            for row, parts, (_, inside) in zip(rows, shown.polygons(), shown._windows(), strict=True):
                if parts:
                    row |= {"segmentation": [part.ravel().tolist() for part in parts], "area": int(inside.sum())}
        if shown.keypoints is not None:
            for row, keypoints in zip(rows, labelled_keypoints(shown.keypoints).round(3).tolist(), strict=True):
                row["keypoints"] = [value for x, y, visibility in keypoints for value in (x, y, int(visibility))]
                row["num_keypoints"] = len(keypoints)
        annotations.add(_lines(rows))

    def close(self) -> None:
        images, annotations = self.growing
        for path in self.shared_files:
            with atomic(path) as draft, draft.open("w", encoding="ascii") as file:
                start = {"info": {"description": self.note}, "licenses": [], "categories": self._categories()}
                file.write(json.dumps(start).removesuffix("}"))
                _write_list(file, "images", images.path)
                _write_list(file, "annotations", annotations.path)
                file.write("}\n")

    def _categories(self) -> list[dict[str, Any]]:
        labels = self.card.labels
        keypoints = {}
        if self.card.spec.num_keypoints:
            keypoints = {"keypoints": labels.keypoint_names, "skeleton": [(a + 1, b + 1) for a, b in labels.skeleton]}
        return [
            {"id": key, "name": labels.names[label], "supercategory": "", **keypoints}
            for label, key in self.ids.items()
        ]


def _lines(rows: list[dict[str, Any]]) -> bytes:
    return "".join(f"{json.dumps(row)}\n" for row in rows).encode()


def _write_list(file: IO[str], name: str, source: Path) -> None:
    # A row without an id gets its number.
    file.write(f',\n"{name}": [')
    with source.open() as lines:
        for number, line in enumerate(lines, 1):
            file.write(("\n" if number == 1 else ",\n") + json.dumps({"id": number} | json.loads(line)))
    file.write("]")
