"""Id switches and line counts on a clip of people who are cut from COCO's photos, and move on known paths.

python benchmarks/tracking.py SHARED [FOLDER]

With a FOLDER, the clip and its annotated copy are kept there.
"""

import sys
import tempfile
from collections import Counter
from itertools import cycle, islice
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageFilter
from predictors import every_detection
from printing import print_table
from trackers.eval import compute_clear_metrics

import zoo
from zoo.boxes.upright import box_iou
from zoo.cli import main
from zoo.data import load_dataset
from zoo.inference.line_counter import LineCounter
from zoo.inference.tracking import Tracker

MODEL = "fasterrcnn_resnet18_fpn_lite"
SIZE = (800, 450)  # width and height
RATE = 25
FRAMES = 125
LINE = (400, 0, 400, 450)
# Each person's height, and the first and last place of their centre. Later ones pass in front of earlier ones.
PATHS = [
    (150, (60, 90), (740, 110)),
    (160, (740, 100), (60, 120)),
    (170, (130, 250), (330, 200)),
    (190, (730, 230), (250, 300)),
    (200, (50, 330), (620, 320)),
    (210, (600, 330), (750, 330)),
]


def cut_out_people(shared: Path) -> tuple[list[Image.Image], Image.Image]:
    """Return the upright people with the most keypoints, as RGBA at their paths' heights, and a blurred photo."""
    records = load_dataset(shared / "data/coco/annotations/person_keypoints_val.json").records

    def rank(person):
        record, index = person
        x1, y1, x2, y2 = record.boxes[index]
        keypoints = 0 if record.keypoints is None else np.count_nonzero(record.keypoints[index, :, 2] == 2)
        return y2 - y1 > max(2 * (x2 - x1), 200), keypoints, y2 - y1

    candidates = [(record, index) for record in records for index in np.flatnonzero(record.has_mask & ~record.crowd)]
    chosen = islice(cycle(sorted(candidates, key=rank, reverse=True)), len(PATHS))
    people = []
    for (record, index), (height, _, _) in zip(chosen, PATHS, strict=True):
        person = Image.open(record.path).convert("RGB")
        person.putalpha(Image.fromarray(record.mask(index) * 255))
        person = person.crop(person.getbbox())
        people.append(person.resize((round(person.width * height / person.height), height)))
    background = Image.open(records[0].path).convert("RGB").resize(SIZE).filter(ImageFilter.GaussianBlur(25))
    return people, background


def write_clip(path: Path, people: list[Image.Image], background: Image.Image) -> np.ndarray:
    """Write the clip, and return the true boxes [frames, people, 4], hidden parts included."""
    boxes = np.zeros((FRAMES, len(people), 4))
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", RATE, {"preset": "veryfast"}, width=SIZE[0], height=SIZE[1])
        for number, share in enumerate(np.linspace(0, 1, FRAMES)):
            image = background.copy()
            for index, (person, (_, start, end)) in enumerate(zip(people, PATHS, strict=True)):
                centre = np.add(start, share * np.subtract(end, start))
                left, top = (centre - np.divide(person.size, 2)).round().astype(int).tolist()
                image.paste(person, (left, top), person)
                boxes[number, index] = left, top, left + person.width, top + person.height
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())
    return boxes


def measure(results: list[zoo.Result], threshold: float, truth: np.ndarray) -> list[object]:
    """Return the ids given, CLEAR MOT's id switches and recall at an IoU of 0.5, and the crossings each way."""
    counter = LineCounter(*LINE)
    ids, overlaps = [], []
    for result in map(Tracker(threshold, threshold).update, results):  # as `track=True` does
        counter.update(result)
        confirmed = result[result.track_id > 0]
        ids.append(confirmed.track_id)
        overlaps.append(box_iou(truth[result.frame], confirmed.boxes))
    metrics = compute_clear_metrics([np.arange(len(PATHS))] * len(ids), ids, overlaps, 0.5)
    crossings = [counter.counts["person", direction] for direction in ("left", "right")]
    return [len(np.unique(np.concatenate(ids))), metrics["IDSW"], f"{metrics['CLR_Re']:.0%}", *crossings]


def compare(shared: Path, folder: Path) -> Path:
    clip = folder / "people.mp4"
    truth = write_clip(clip, *cut_out_people(shared))
    sides = Counter((start[0] > LINE[0], end[0] > LINE[0]) for _, start, end in PATHS)
    predictor = every_detection(MODEL)
    results, threshold = predictor(clip), predictor.metadata["recommended_threshold"]
    rows = [["The true paths", len(PATHS), 0, "100%", sides[True, False], sides[False, True]]]
    rows.append(["Every frame", *measure(results, threshold, truth)])
    rows.append(["Without weak detections", *measure([each.above(threshold) for each in results], threshold, truth)])
    rows.append(["Every fifth frame", *measure(results[::5], threshold, truth)])
    header = ["Tracking", "Ids", "Id switches", "Boxes with an id", "Crossed left", "Crossed right"]
    print_table(f"{FRAMES} frames at {RATE} a second", header, rows)
    return clip


if __name__ == "__main__":
    if sys.argv[2:]:
        kept = Path(sys.argv[2])
        kept.mkdir(parents=True, exist_ok=True)
        line = ",".join(map(str, LINE))
        main(["predict", MODEL, str(compare(Path(sys.argv[1]), kept)), "--count-line", line, "-o", str(kept / "out")])
    else:
        with tempfile.TemporaryDirectory() as name:
            compare(Path(sys.argv[1]), Path(name))
