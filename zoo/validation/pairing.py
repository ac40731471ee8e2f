"""Pairing two sides' detections in one image, and finding where they disagree."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..inference.engine import Arrays
from ..media.box_iou import box_iou
from ..media.masks import paste_window

PIXELS = 0.05
SCORE = 1e-3  # also for a keypoint's confidence, and for the values of a head that has no rule below
MASK_IOU = 0.99
MASK_PROBABILITY = 0.02  # pasting interpolates them, so their values move a mask's outline
# An entry that the reference adds to each detection, where its mask is pasted by the rule of `mask_aligned`.
ALIGNED = "mask_aligned"


class Gap(NamedTuple):
    """How far apart two detections are in one respect."""

    output: str
    size: float
    tolerance: float
    wording: str


class Difference(NamedTuple):
    text: str
    output: str  # the one that differs
    size: float | None  # None if only one side has the detection
    found_row: int | None
    expected_row: int | None
    keypoints: frozenset[int] = frozenset()  # set if nothing else differs


def same_label_overlaps(first: Arrays, second: Arrays) -> np.ndarray:
    """Gives the IoU of each detection of one side with each of the other, or 0 where their labels differ."""
    return box_iou(first["boxes"], second["boxes"]) * (first["labels"][:, None] == second["labels"])


def paired(found: Arrays, expected: Arrays, min_iou: float = 0.5) -> dict[int, int]:
    """Gives the row of `found` for each row of `expected` that has one: of the same label, best overlap first."""
    quality = same_label_overlaps(expected, found)
    candidates = sorted(np.argwhere(quality >= min_iou).tolist(), key=lambda at: -quality[*at])
    pairs: dict[int, int] = {}
    for expected_row, found_row in candidates:
        if expected_row not in pairs and found_row not in pairs.values():
            pairs[expected_row] = found_row
    return pairs


def row_of(detections: Arrays, row: int) -> Arrays:
    return {name: values[row] for name, values in detections.items()}


def gaps(found: Arrays, expected: Arrays) -> dict[str, Gap]:
    """Gives the gaps between two single detections, in all but their keypoints, under the report's keys."""
    sizes = {}
    for name in expected:
        if name == "boxes":
            sizes["box"] = Gap(name, _largest(found[name] - expected[name]), PIXELS, "a box is off by {:.3g} px")
        elif name == "scores":
            sizes["score"] = Gap(name, _largest(found[name] - expected[name]), SCORE, "a score is off by {:.3g}")
        elif name == "masks":
            lost = 1 - _mask_iou(found[name], expected[name], found["boxes"], ALIGNED in expected)
            sizes["mask"] = Gap(name, lost, 1 - MASK_IOU, "a mask's IoU is {:.3g} below 1")
            if found[name].dtype != bool:
                error = _largest(found[name] - expected[name])
                sizes["mask_probability"] = Gap(name, error, MASK_PROBABILITY, "a mask's probability is off by {:.3g}")
        elif name not in ("labels", "keypoints", ALIGNED):
            sizes[name] = Gap(name, _largest(found[name] - expected[name]), SCORE, name + " is off by {:.3g}")
    return sizes


def first_excess(found: Arrays, expected: Arrays) -> Gap | None:
    """Gives the first gap between two single detections that is past its tolerance."""
    return next((gap for gap in gaps(found, expected).values() if not gap.size <= gap.tolerance), None)


def keypoint_gaps(found: Arrays, expected: Arrays) -> tuple[np.ndarray, np.ndarray]:
    """Gives the gaps between two single detections for each keypoint, in pixels and in confidence."""
    moved = np.abs(found["keypoints"] - expected["keypoints"]) if "keypoints" in expected else np.zeros((0, 3))
    return moved[:, :2].max(1), moved[:, 2]


def wrong_keypoints(found: Arrays, expected: Arrays) -> frozenset[int]:
    pixels, confidence = keypoint_gaps(found, expected)
    return frozenset(np.flatnonzero(~((pixels <= PIXELS) & (confidence <= SCORE))).tolist())


def differences(found: Arrays, expected: Arrays) -> Iterator[Difference]:
    """Yields a difference for each detection that is outside the tolerances."""
    pairs = paired(found, expected)
    for row in range(len(expected["scores"])):
        theirs = row_of(expected, row)
        if row not in pairs:
            yield Difference(f"the file lacks {_named(theirs)}", "boxes", None, None, row)
            continue
        ours = row_of(found, pairs[row])
        if gap := first_excess(ours, theirs):
            text = f"{gap.wording.format(gap.size)}, for {_named(theirs)}"
            yield Difference(text, gap.output, gap.size, pairs[row], row)
        elif keypoints := wrong_keypoints(ours, theirs):
            pixels, confidence = keypoint_gaps(ours, theirs)
            keypoint = max(keypoints, key=lambda keypoint: pixels[keypoint])
            by = f"{pixels[keypoint]:.3g} px and {confidence[keypoint]:.3g} in confidence"
            text = f"keypoint {keypoint} is off by {by}, for {_named(theirs)}"
            yield Difference(text, "keypoints", float(pixels[keypoint]), pairs[row], row, keypoints)
    for row in range(len(found["scores"])):
        if row not in pairs.values():
            yield Difference(f"only the file has {_named(row_of(found, row))}", "boxes", None, row, None)


def gaps_within_tolerance(found: Arrays, expected: Arrays) -> Iterator[tuple[str, float]]:
    """Yields the gaps of the detections and keypoints that agree, under the report's keys."""
    for expected_row, found_row in paired(found, expected).items():
        ours = row_of(found, found_row)
        theirs = row_of(expected, expected_row)
        if first_excess(ours, theirs):
            continue
        yield from ((key, gap.size) for key, gap in gaps(ours, theirs).items())
        pixels, confidence = keypoint_gaps(ours, theirs)
        for keypoint in set(range(len(pixels))) - wrong_keypoints(ours, theirs):
            yield "keypoint", float(pixels[keypoint])
            yield "confidence", float(confidence[keypoint])


def _largest(errors: np.ndarray) -> float:
    return float(np.abs(errors).max())


def _mask_iou(found: np.ndarray, expected: np.ndarray, box: np.ndarray, aligned: bool) -> float:
    """Gives two masks' IoU in one box, whose error is judged apart. A cell within SCORE of a half does not count."""
    if found.dtype == bool and expected.dtype != bool:
        window, probabilities = paste_window(expected, box, (found.shape[0], found.shape[1]), aligned)
        expected = np.zeros(found.shape, np.float32)
        expected[window] = probabilities
    clear = np.abs(expected - 0.5) > SCORE
    ours = (found > 0.5) & clear
    theirs = (expected > 0.5) & clear
    union = (ours | theirs).sum()
    return float((ours & theirs).sum() / union) if union else 1.0


def _named(detection: Arrays) -> str:
    box = ", ".join(f"{value:.1f}" for value in detection["boxes"])
    return f"the detection of label {detection['labels']} at ({box}), scored {detection['scores']:.3f}"
