"""How well the masks and keypoints of the right detections fit their labels."""

from typing import NamedTuple

import numpy as np
from pycocotools.mask import area, iou

from ..data.classes import flip_from_names
from .detections import Detections
from .mistakes import RIGHT, Judgement, LabelledObject, Verdict, average_precision
from .scoring import keypoint_sigmas, object_area

POOR_MASK = "poor masks"
POOR_POSE = "poor poses"
MIN_SIMILARITY = 0.5  # of a good mask, pose or keypoint, as in AP50


class MaskFit(NamedTuple):
    similarity: float  # IoU
    area_error: float  # as a share of the label's area


class PoseFit(NamedTuple):
    """One pose against its label. The arrays are [K], and the boolean ones are False where there is no label."""

    similarity: float  # OKS
    distances: np.ndarray  # in pixels
    is_labelled: np.ndarray
    is_wrong: np.ndarray
    is_swapped: np.ndarray  # wrong, and right for the keypoint of the other side


def has_mask(target: LabelledObject) -> bool:
    return target.record.shapes[target.row] is not None


def has_pose(target: LabelledObject) -> bool:
    keypoints = target.record.keypoints
    return keypoints is not None and bool(keypoints[target.row, :, 2].any())


def mask_fits(judgement: Judgement) -> dict[LabelledObject, MaskFit]:
    """Compare the mask of each object that was found, and that has one, with its detection's."""
    fits = {}
    for target, verdict in judgement.found.items():
        if has_mask(target):
            labelled, detected = target.record.rle(target.row), verdict.detection["segmentation"]
            overlap = float(iou([detected], [labelled], [0])[0, 0])
            true_area = float(area(labelled))
            fits[target] = MaskFit(overlap, (float(area(detected)) - true_area) / max(true_area, 1))
    return fits


def pose_fits(judgement: Judgement, detections: Detections) -> dict[LabelledObject, PoseFit]:
    """Compare the keypoints of each object that was found, and that has any, with its detection's.

    A swapped keypoint is the "inversion" of Ronchi and Perona (2017).
    """
    sigmas = keypoint_sigmas(detections.images, detections.data_labels)
    other_side = list(flip_from_names(detections.data_labels.keypoint_names) or range(len(sigmas)))
    fits = {}
    for target, verdict in judgement.found.items():
        if not has_pose(target):
            continue
        labelled = target.keypoints
        detected = np.reshape(verdict.detection["keypoints"], (-1, 3))
        is_labelled = labelled[:, 2] > 0
        variances = (2 * sigmas) ** 2 * (object_area(*target) + np.spacing(1))
        distances = np.linalg.norm(detected[:, :2] - labelled[:, :2], axis=1)
        swapped_distances = np.linalg.norm(detected[:, :2] - labelled[other_side, :2], axis=1)
        similarities = np.exp(-(distances**2) / (2 * variances))
        swapped_similarities = np.exp(-(swapped_distances**2) / (2 * variances[other_side]))
        is_wrong = is_labelled & (similarities < MIN_SIMILARITY)
        is_swapped = is_wrong & is_labelled[other_side] & (swapped_similarities >= MIN_SIMILARITY)
        fits[target] = PoseFit(float(similarities[is_labelled].mean()), distances, is_labelled, is_wrong, is_swapped)
    return fits


def lost_to_poor_fits(judgement: Judgement, labelled: list[LabelledObject], poor: set[LabelledObject]) -> float:
    """Return the rise in the AP50 of masks or of poses if the `poor` ones were good.

    `labelled` holds the objects that have such a label. Finding another object is neither right nor wrong.
    """
    ignored = set(judgement.objects) - set(labelled)
    corrected = [verdict for verdict in judgement.verdicts if verdict.kind != RIGHT or verdict.matched not in ignored]
    actual: list[Verdict] = [verdict._replace(kind="") if verdict.matched in poor else verdict for verdict in corrected]
    return average_precision(Judgement(corrected, labelled)) - average_precision(Judgement(actual, labelled))
