"""What it means for two variants' detections in one picture to agree."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..runtime.engines import Arrays
from ..runtime.masks import paste_window

BOX_PIXELS, SCORE, MASK_IOU, JOINT_PIXELS = 0.05, 1e-3, 0.99, 0.05
TOLERANCES = {"box": BOX_PIXELS, "score": SCORE, "mask": 1 - MASK_IOU, "joint": JOINT_PIXELS, "confidence": SCORE}
WORDING = {
    "box": "a box is off by {:.3g} px",
    "score": "a score is off by {:.3g}",
    "mask": "a mask's IoU is {:.3g} below 1",
}


class Difference(NamedTuple):
    """`row` is the reference's detection, or the file's where it is `extra`. `joint` is set if one joint differs."""

    text: str
    row: int
    extra: bool = False
    joint: int | None = None


def one_picture(outputs: Arrays, index: int) -> Arrays:
    """One picture's rows of a graph's outputs, without the padding."""
    count = outputs["num_detections"][index]
    return {name: values[index, :count] for name, values in outputs.items() if name != "num_detections"}


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The IoU of each of [M, 4] boxes with each of [N, 4]."""
    a, b = first[:, None].astype(float), second[None].astype(float)
    shared = (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(-1)
    areas = (a[..., 2:] - a[..., :2]).prod(-1) + (b[..., 2:] - b[..., :2]).prod(-1)
    return shared / np.maximum(areas - shared, 1e-12)


def paired(found: Arrays, expected: Arrays, least: float = 0.5) -> dict[int, int]:
    """The row of `found` for each row of `expected` that has one: of the same label, best overlap first."""
    quality = overlaps(expected["boxes"], found["boxes"]) * (expected["labels"][:, None] == found["labels"])
    pairs: dict[int, int] = {}
    for row, column in sorted(np.argwhere(quality >= least).tolist(), key=lambda at: -quality[*at]):
        if row not in pairs and column not in pairs.values():
            pairs[row] = column
    return pairs


def gaps(found: Arrays, i: int, expected: Arrays, j: int) -> Arrays:
    """How far apart two detections are, by the keys of TOLERANCES. Joints have a value each."""
    gap = {
        "box": np.abs(found["boxes"][i] - expected["boxes"][j]).max(),
        "score": np.abs(found["scores"][i] - expected["scores"][j]),
    }
    if "masks" in expected:
        gap["mask"] = np.float64(1 - _mask_iou(found["masks"][i], expected["masks"][j], found["boxes"][i]))
    if "keypoints" in expected:
        moved = np.abs(found["keypoints"][i] - expected["keypoints"][j])
        gap |= {"joint": moved[:, :2].max(1), "confidence": moved[:, 2]}
    return gap


def _mask_iou(found: np.ndarray, expected: np.ndarray, box: np.ndarray) -> float:
    """Both are taken in one box, whose own error is judged apart. A cell within SCORE of a half counts for neither."""
    if found.dtype == bool:
        window, probabilities = paste_window(expected, box, (found.shape[0], found.shape[1]))
        expected = np.zeros(found.shape, np.float32)
        expected[window] = probabilities
    clear = np.abs(expected - 0.5) > SCORE
    ours, theirs = (found > 0.5) & clear, (expected > 0.5) & clear
    return (ours & theirs).sum() / union if (union := (ours | theirs).sum()) else 1.0


def differences(found: Arrays, expected: Arrays, worst: dict[str, float] | None = None) -> Iterator[Difference]:
    """Everything outside the tolerances. `worst` is raised to the largest gaps within them."""
    pairs = paired(found, expected)
    for row in range(len(expected["scores"])):
        if row not in pairs:
            yield Difference(f"the file lacks {_named(expected, row)}", row)
            continue
        gap = gaps(found, pairs[row], expected, row)
        if key := next((key for key in WORDING if not gap.get(key, 0) <= TOLERANCES[key]), None):
            yield Difference(f"{WORDING[key].format(gap[key])}, for {_named(expected, row)}", row)
            continue
        if "joint" in gap:
            close = (gap["joint"] <= JOINT_PIXELS) & (gap["confidence"] <= SCORE)
            for joint in np.flatnonzero(~close).tolist():
                by = f"{gap['joint'][joint]:.3g} px and {gap['confidence'][joint]:.3g} in confidence"
                yield Difference(f"joint {joint} is off by {by}, for {_named(expected, row)}", row, joint=joint)
            gap |= {key: gap[key][close] for key in ("joint", "confidence")}
        if worst is not None:
            worst |= {key: float(np.max(values, initial=worst.get(key, 0.0))) for key, values in gap.items()}
    for row in sorted(set(range(len(found["scores"]))) - set(pairs.values())):
        yield Difference(f"only the file has {_named(found, row)}", row, extra=True)


def is_tie(difference: Difference, found: Arrays, expected: Arrays, nudged: Arrays) -> bool:
    """True if the reference itself changes in this very place when it is disturbed by about a rounding error."""
    if difference.extra:
        return difference.row in paired(found, nudged, 0.99).values()
    return any(
        not each.extra and each.row == difference.row and each.joint in (None, difference.joint)
        for each in differences(nudged, expected)
    )


def _named(detections: Arrays, row: int) -> str:
    box = ", ".join(f"{value:.1f}" for value in detections["boxes"][row])
    return f"the detection of label {detections['labels'][row]} at ({box}), scored {detections['scores'][row]:.3f}"
