"""Tiles, with a stand-in that finds coloured patches exactly, and with the real model."""

import json
import warnings
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from support import (
    BOTH,
    LITE,
    MINI,
    arrays,
    assert_agree,
    command,
    linux_only,
    mini_file,
    photo,
    python,
    small_file,
    unfiltered,
)

import zoo
from zoo.boxes.upright import box_iou
from zoo.export.from_template import build_onnx_from_template
from zoo.graph.contract import Contract
from zoo.inference.batch_runner import BatchRunner
from zoo.media.masks import mask_in_box
from zoo.registry.catalogue import manifests_of
from zoo.registry.presets import Preset
from zoo.resolving.resolve import resolve


class PatchFinder:
    """An object is the pixels of one red value, on black. Its two keypoints are its topmost green and blue pixels."""

    def __init__(self, pastes):
        self.contract = Contract(manifests_of(BOTH)[0].metadata(BOTH), Preset(batch=1, paste_masks=pastes))

    def __call__(self, inputs):
        (image,) = inputs["images"]
        frame = np.array([0, 0, *image.shape[1::-1]])
        is_whole = image.shape[0] != image.shape[1]  # shrunk, and so without the exact colours
        rows = []
        for red in [] if is_whole else np.unique(image[..., 0])[1:]:
            mask = image[..., 0] == red
            ys, xs = np.nonzero(mask)
            box = np.float32([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1])
            marks = [np.argwhere(mask & (image[..., channel] > 0)) for channel in (1, 2)]
            keypoints = [[*mark[0][::-1], 1] if len(mark) else [*box[:2], 0] for mark in marks]
            rows.append(
                (box, mask if self.contract.preset.paste_masks else mask_in_box(mask, frame, box, 28), keypoints)
            )
        boxes, masks, keypoints = (
            zip(*rows, strict=True) if rows else (np.zeros((0, 4)), np.zeros((0, 28, 28)), np.zeros((0, 2, 3)))
        )
        outputs = {
            "boxes": np.float32(boxes),
            "scores": np.full(len(rows), 0.9, np.float32),
            "labels": np.ones(len(rows), int),
        }
        outputs |= {"masks": np.array(masks), "keypoints": np.float32(keypoints), "num_detections": np.array(len(rows))}
        return {name: values[None] for name, values in outputs.items()}


@pytest.mark.parametrize("pastes", [False, True])
def test_objects_are_joined_across_seams_with_their_masks_and_keypoints(pastes):
    boxes = np.array(
        [[10, 10, 60, 60], [150, 20, 260, 90], [20, 150, 680, 420], [300, 250, 330, 280], [640, 440, 700, 500]]
    )
    image = np.zeros((500, 700, 3), np.uint8)
    for red, (x1, y1, x2, y2) in enumerate(boxes, 1):  # the third is larger than any tile, with the fourth in front
        ys, xs = np.ogrid[y1:y2, x1:x2]
        image[y1:y2, x1:x2, 0][(xs - x1 < (x2 - x1) / 2) | (ys - y1 < (y2 - y1) / 2)] = red  # an L
        image[y1 + 2, x1 + 2, 1] = image[y1 + 2, x2 - 2, 2] = 1
    (result,) = BatchRunner(PatchFinder(pastes), tile=200).stream(image)
    result = result.above(0.5)
    assert len(result) == len(boxes)
    result = result[box_iou(boxes, result.boxes).argmax(1)]
    np.testing.assert_array_equal(result.boxes, boxes)
    np.testing.assert_array_equal(result.keypoints[..., :2], boxes[:, [[0, 1], [2, 1]]] + [[2, 2], [-2, 2]])
    uncut = [mask_in_box(image[..., 0] == red, np.array([0, 0, 700, 500]), box, 28) for red, box in enumerate(boxes, 1)]
    for mask, wanted in zip(result.pasted_masks(), replace(result, masks=np.array(uncut)).pasted_masks(), strict=True):
        assert (mask & wanted).sum() > 0.95 * (mask | wanted).sum()


@pytest.mark.full
def test_people_that_the_whole_image_hides_are_found_in_tiles():
    canvas = np.full((700, 1500, 3), 114, np.uint8)
    corners = np.array([[30, 40], [470, 300], [1390, 590]])
    for x, y in corners:
        canvas[y : y + 110, x : x + 110] = photo(110, 110)
    plain, tiled = unfiltered(small_file()), unfiltered(small_file(), tile=300)
    with pytest.warns(UserWarning, match="shrunk 4.7 times.*--tile 224") as notes:
        plain([canvas, canvas])
    assert len(notes) == 1
    with warnings.catch_warnings(action="error"):
        result = tiled(canvas).above(0.4)
    person = plain(photo(110, 110)).boxes[0] + np.tile(corners, 2)
    assert box_iou(person, result.boxes).max(1).min() > 0.5
    assert (box_iou(person, result.boxes) > 0.5).sum(1).tolist() == [1, 1, 1]
    assert_agree(arrays(tiled(photo(200, 300))), arrays(plain(photo(200, 300))))
    with pytest.raises(zoo.ZooError, match="tile is a side in pixels"):
        zoo.Predictor(small_file(), tile=2)


@pytest.mark.full
def test_an_object_larger_than_a_tile_is_found_once():
    image = photo(1280, 1280)
    whole, tiled = (zoo.Predictor(LITE["faster"], tile=tile)(image).above(0.6) for tile in (None, 480))
    assert len(whole) == len(tiled) == 1 and box_iou(whole.boxes, tiled.boxes) > 0.9


@pytest.mark.full
def test_eval_scores_the_tiled_results(tmp_path):
    Image.fromarray(np.tile(photo(200, 200), (3, 3, 1))).save(tmp_path / "a.png")
    options = [mini_file("faster"), "--tile", 260]
    command(
        "predict",
        options[0],
        tmp_path / "a.png",
        *options[1:],
        "-o",
        tmp_path,
        "--format",
        "coco-dataset",
        "--threshold",
        0.3,
    )
    figures = []
    for chosen in (options, options[:1]):
        command("eval", *chosen, "--data", tmp_path / "coco-dataset", "--json", tmp_path / "ap.json")
        figures.append(json.loads((tmp_path / "ap.json").read_text())["bbox"]["AP"])
    assert figures[0] == pytest.approx(1) and figures[1] < 0.8


@linux_only
@pytest.mark.full
def test_a_hundred_megapixels_with_5000_objects_stay_under_1300_megabytes(tmp_path):
    Image.fromarray(np.tile(photo(139, 139), (72, 72, 1))).save(tmp_path / "a.jpg")
    code = """
        from zoo.cli import main
        main()
        print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
    """
    build_onnx_from_template(resolve(MINI["mask"], min_size=640, max_size=640), tmp_path / "a.onnx")
    options = ["--tile", 1112, "--threshold", 0.2, "--format", "coco,csv", "--threads", 1]
    *_, total, peak = python(code, "predict", "a.onnx", "a.jpg", *options, cwd=tmp_path).splitlines()
    print(total, peak)
    assert int(total.split()[0].replace(",", "")) >= 5000 and int(peak) * 1024 < 1.3e9
