"""AP on 4×4 mosaics of the validation photos: tiled by us and by SAHI, against the photos alone.

python benchmarks/tiles.py ../shared [SEED]

The merging was tuned on seeds 0 and 1, so the default is 2.
"""

import sys
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from predictors import every_detection
from printing import print_table

import zoo
from zoo.data import Record, load_dataset
from zoo.data.masks import from_pixels
from zoo.evaluation.scoring import score
from zoo.media.images import read_image
from zoo.registry.labels import Labels
from zoo.registry.listing import KINDS

MODEL = "maskkeypointrcnn_resnet18_fpn_lite"
TILE = 640
OWN_SIZE = 480  # the model's, at which tiles are not shrunk
SIDE = 4


def mosaic_of(records: list[Record], path: Path) -> Record:
    """The photos at their own size, side by side in rows, so that tiles cut them anywhere."""
    rows = [records[start : start + SIDE] for start in range(0, len(records), SIDE)]
    width = max(sum(record.width for record in row) for row in rows)
    height = sum(max(record.height for record in row) for row in rows)
    canvas = np.full((height, width, 3), 114, np.uint8)
    boxes, keypoints, shapes = [], [], []
    y = 0
    for row in rows:
        x = 0
        for record in row:
            window = np.s_[y : y + record.height, x : x + record.width]
            canvas[window] = read_image(record.source)
            boxes.append(record.boxes + np.float32([x, y, x, y]))
            keypoints.append(record.keypoints + np.float32([x, y, 0]) * (record.keypoints[..., 2:] > 0))
            for index, has_mask in enumerate(record.has_mask):
                mask = np.zeros((height, width), np.uint8, order="F")
                mask[window] = record.mask(index)
                shapes.append(from_pixels(mask) if has_mask else None)
            x += record.width
        y += max(record.height for record in row)
    Image.fromarray(canvas).save(path)
    fields = {key: np.concatenate([getattr(each, key) for each in records]) for key in ("labels", "crowd", "areas")}
    fields |= {"boxes": np.concatenate(boxes), "keypoints": np.concatenate(keypoints), "shapes": tuple(shapes)}
    return replace(records[0], path=path, height=height, width=width, **fields)


def photos_and_mosaics(shared: Path, seed: int, folder: Path) -> tuple[list[Record], list[Record], Labels]:
    dataset = load_dataset(shared / "data/coco/annotations/person_keypoints_val.json")
    order = np.random.default_rng(seed).permutation(len(dataset.records))
    photos = [dataset.records[index] for index in order[: len(order) // SIDE**2 * SIDE**2]]
    folder.mkdir(parents=True, exist_ok=True)
    starts = range(0, len(photos), SIDE**2)
    mosaics = [mosaic_of(photos[start : start + SIDE**2], folder / f"{start}.bmp") for start in starts]
    return photos, mosaics, dataset.labels


def with_sahi(path: Path, labels: Labels, method: str, metric: str) -> zoo.Result:
    """Boxes only: SAHI has no keypoints, and merges masks as polygons, which would cost it AP."""
    from sahi.predict import get_sliced_prediction

    merging = {"postprocess_type": method, "postprocess_match_metric": metric, "force_postprocess_type": True}
    found = get_sliced_prediction(str(path), sahi_model(), TILE, TILE, verbose=0, **merging)
    objects = sorted(found.object_prediction_list, key=lambda each: -each.score.value)
    boxes = np.float32([each.bbox.to_xyxy() for each in objects]).reshape(-1, 4)
    scores = np.float32([each.score.value for each in objects])
    size = found.image_height, found.image_width
    return zoo.Result(boxes, scores, np.ones(len(objects), np.int64), None, None, size, labels)


@cache
def sahi_model() -> Any:
    from sahi.models.base import DetectionModel
    from sahi.prediction import ObjectPrediction

    predictor = every_detection("fasterrcnn_resnet18_fpn_lite")  # which gives the same boxes
    seen: dict[int, zoo.Result] = {}  # both of its methods are given the same tiles

    class Wrapped(DetectionModel):
        def load_model(self) -> None:
            self.model = predictor

        def perform_inference(self, image: np.ndarray) -> None:
            key = hash(image.tobytes())
            if key not in seen:
                seen[key] = replace(predictor(image), _source=None)
            self._original_predictions = seen[key]

        def _create_object_prediction_list_from_original_predictions(
            self, shift_amount_list: Any, full_shape_list: Any
        ) -> None:
            result = self._original_predictions
            place = {"shift_amount": np.ravel(shift_amount_list).tolist(), "category_id": 1, "category_name": "person"}
            pairs = zip(result.boxes.tolist(), result.scores.tolist(), strict=True)
            objects = [ObjectPrediction(box, score=score, **place) for box, score in pairs]
            self._object_prediction_list_per_image = [objects]

    return Wrapped(confidence_threshold=0.05, device="cpu")


def main(shared: Path, seed: int) -> None:
    photos, mosaics, labels = photos_and_mosaics(shared, seed, Path("out/mosaics"))
    paths = [record.path for record in mosaics]
    plain = every_detection(MODEL)
    runs = {
        "The photos alone": (photos, plain.stream(record.source for record in photos)),
        "Mosaics, whole": (mosaics, plain.stream(paths)),
        f"Mosaics, tile={TILE}": (mosaics, every_detection(MODEL, tile=TILE).stream(paths)),
        f"Mosaics, tile={OWN_SIZE}": (mosaics, every_detection(MODEL, tile=OWN_SIZE).stream(paths)),
        "SAHI, its default merging": (mosaics, (with_sahi(path, labels, "GREEDYNMM", "IOS") for path in paths)),
        "SAHI, with NMS": (mosaics, (with_sahi(path, labels, "NMS", "IOU") for path in paths)),
    }
    rows = []
    for title, (records, results) in runs.items():
        scores = score(results, records, labels, labels)
        rows.append([title, *(f"{scores[kind]['AP']:.3f}" if kind in scores else "" for kind in KINDS)])
    print_table(f"{len(photos)} photos in {len(mosaics)} mosaics", ["", "Box AP", "Mask AP", "Keypoint AP"], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 2)
