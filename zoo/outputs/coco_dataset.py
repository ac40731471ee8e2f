"""Pre-labels as a COCO dataset, laid out as CVAT imports it."""

import json
from pathlib import Path
from typing import IO, Any

from ..files import atomic
from ..registry.metadata import Metadata
from .prelabels import PreLabels, copy_image, labelled_keypoints
from .writer import GrowingFile, Item

SUBSET = "default"


class CocoDataset(PreLabels):
    """A writer whose image and annotation lists grow in hidden files, and are put together at the end."""

    format = "coco-dataset"

    def __init__(self, folder: Path, metadata: Metadata, labels: list[int]) -> None:
        super().__init__(folder, metadata, labels)
        self.growing = [GrowingFile(self.target / f".{name}.jsonl") for name in ("images", "annotations")]
        ids = [metadata.labels.ids[label] for label in labels]
        self.ids = dict(zip(labels, ids if all(ids) else labels, strict=True))  # CVAT reads id 0 as no class

    @property
    def shared_files(self) -> list[Path]:
        """Return the annotation files. CVAT looks for skeletons under another name than boxes and masks."""
        heads = self.metadata.spec.heads
        kinds = ["instances"] if heads != ("keypoint",) else []
        if "keypoint" in heads:
            kinds.append("person_keypoints")
        return [self.target / "annotations" / f"{kind}_{SUBSET}.json" for kind in kinds]

    def write(self, item: Item) -> None:
        confident = item.confident
        image = copy_image(item, self.target / "images" / SUBSET)
        height, width = confident.image_size
        images, annotations = self.growing
        image_row = {"id": item.image_id, "file_name": image.name, "height": height, "width": width}
        images.add(_json_lines([image_row]))

        rows: list[dict[str, Any]] = []
        for box, label, score in zip(confident.boxes.tolist(), confident.labels, confident.scores, strict=True):
            x1, y1, x2, y2 = box
            bbox = x1, y1, x2 - x1, y2 - y1
            rows.append(
                {
                    "image_id": item.image_id,
                    "category_id": self.ids[label],
                    "iscrowd": 0,
                    "bbox": [round(value, 3) for value in bbox],
                    "score": round(float(score), 6),
                    "area": round(bbox[2] * bbox[3], 1),
                    "segmentation": [],
                }
            )
        if confident.masks is not None:
            for row, polygons, (_, mask) in zip(rows, confident.polygons(), confident._windows(), strict=True):
                if polygons:
                    row["segmentation"] = [polygon.ravel().tolist() for polygon in polygons]
                    row["area"] = int(mask.sum())
        if confident.rotated_boxes is not None:
            # As a polygon. CVAT's own attribute would make `bbox` the box before its rotation, which others misread.
            for row, corners, rotated in zip(rows, confident.corners(), confident.rotated_boxes.tolist(), strict=True):
                row["segmentation"] = [corners.ravel().astype(float).round(3).tolist()]
                row["area"] = round(rotated[2] * rotated[3], 1)
        if confident.keypoints is not None:
            poses = labelled_keypoints(confident.keypoints).round(3).tolist()
            for row, keypoints in zip(rows, poses, strict=True):
                row["keypoints"] = [value for x, y, visibility in keypoints for value in (x, y, int(visibility))]
                row["num_keypoints"] = len(keypoints)
        annotations.add(_json_lines(rows))

    def close(self) -> None:
        images, annotations = self.growing
        for path in self.shared_files:
            with atomic(path) as draft, draft.open("w", encoding="ascii") as file:
                header = {"info": {"description": self.disclaimer}, "licenses": [], "categories": self._categories()}
                file.write(json.dumps(header).removesuffix("}"))  # left open, so that the lists can be streamed in
                _write_list(file, "images", images.path)
                _write_list(file, "annotations", annotations.path)
                file.write("}\n")

    def _categories(self) -> list[dict[str, Any]]:
        labels = self.metadata.labels
        keypoints = {}
        if self.metadata.spec.num_keypoints:
            skeleton = [(start + 1, end + 1) for start, end in labels.skeleton]
            keypoints = {"keypoints": labels.keypoint_names, "skeleton": skeleton}
        return [
            {"id": category_id, "name": labels.names[label], "supercategory": "", **keypoints}
            for label, category_id in self.ids.items()
        ]


def _json_lines(rows: list[dict[str, Any]]) -> bytes:
    return "".join(f"{json.dumps(row)}\n" for row in rows).encode()


def _write_list(file: IO[str], name: str, source: Path) -> None:
    """Append a file of JSON lines to an open JSON object, as the list `name`. A row without an id gets its number."""
    file.write(f',\n"{name}": [')
    with source.open() as lines:
        for number, line in enumerate(lines, 1):
            separator = "\n" if number == 1 else ",\n"
            row = {"id": number} | json.loads(line)
            file.write(separator + json.dumps(row))
    file.write("]")
