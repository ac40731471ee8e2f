"""The page's sections on masks and on keypoints."""

from collections import defaultdict

import numpy as np

from ..data.classes import flip_from_names
from ..text import plural
from .charts import histogram
from .findings import Findings
from .markup import Html, section, table, tag
from .masks_and_poses import MIN_SIMILARITY, POOR_MASK, POOR_POSE
from .report import format_metric

MANY_SWAPPED = 0.2  # of the labelled keypoints; a sound model swaps some too


def mask_section(findings: Findings) -> Html:
    if POOR_MASK not in findings.mistakes:
        return Html()
    if not findings.masks:
        return section("masks", "Masks", tag("p", "No object with a mask was found, so no mask can be compared."))
    by_class = defaultdict(list)
    for target, fit in findings.masks.items():
        by_class[target.label].append(fit)
    rows = []
    for label in sorted(by_class, key=lambda label: np.mean([fit.similarity for fit in by_class[label]])):
        ious, area_errors = np.array(by_class[label]).T
        poor = int((ious < MIN_SIMILARITY).sum())
        area_error = f"{np.median(area_errors):+z.0%}"
        rows.append([findings.names[label], len(ious), poor, format_metric(ious.mean()), area_error])
    introduction = (
        f"This compares {plural(len(findings.masks), 'mask')} of found objects with their labels. A poor one has an "
        "IoU under 0.5. The area's error is the median, as a share of the label's area."
    )
    chart = histogram([fit.similarity for fit in findings.masks.values()], MIN_SIMILARITY, "Mask IoU", "Masks")
    by_name = table("mask-by-class", ["Class", "Masks", "Poor", "Mean IoU", "Area error"], rows)
    return section("masks", "Masks", tag("p", introduction), tag("div", chart, by_name, class_="beside"))


def keypoint_section(findings: Findings) -> Html:
    if POOR_POSE not in findings.mistakes:
        return Html()
    if not findings.poses:
        message = "No object with keypoints was found, so no pose can be compared."
        return section("keypoints", "Keypoints", tag("p", message))
    names = findings.detections.data_labels.keypoint_names
    has_sides = flip_from_names(names) is not None
    fields = zip(*findings.poses.values(), strict=True)  # all but the first are [poses, K]
    similarities, distances, is_labelled, is_wrong, is_swapped = (np.array(each) for each in fields)
    labelled, wrong, swapped = is_labelled.sum(0), is_wrong.sum(0), is_swapped.sum(0)
    shares = wrong / labelled.clip(1)
    rows = []
    for index in np.argsort(-shares, kind="stable"):
        if labelled[index]:
            distance = np.median(distances[is_labelled[:, index], index])
            sides = [f"{swapped[index] / labelled[index]:.0%}"] if has_sides else []
            rows.append([names[index], int(labelled[index]), f"{shares[index]:.0%}", *sides, f"{distance:.1f}"])
    header = ["Keypoint", "Labelled", "Wrong", *(["Swapped"] if has_sides else []), "Error, px"]

    introduction = (
        f"This compares {plural(len(similarities), 'pose')} of found objects with their labels. A poor pose has an OKS "
        "under 0.5, and a wrong keypoint has a similarity under 0.5 by itself. The error is the median."
    )
    if has_sides:
        introduction += (
            " A swapped keypoint is a wrong one that lies on its counterpart of the other side, which holds for "
            f"{swapped.sum():,} of {plural(int(wrong.sum()), 'wrong keypoint')}."
        )
    warning: object = ""
    if swapped.sum() > max(wrong.sum() / 2, MANY_SWAPPED * labelled.sum()):
        advice = "Most wrong keypoints have left and right swapped. Check the order of the keypoints in the labels."
        warning = tag("p", advice, class_="notice")
    chart = histogram(similarities.tolist(), MIN_SIMILARITY, "OKS", "Poses")
    beside = tag("div", chart, table("by-keypoint", header, rows), class_="beside")
    return section("keypoints", "Keypoints", tag("p", introduction), warning, beside)
