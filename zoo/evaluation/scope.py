"""What the data holds, and which of it is not scored."""

from collections import Counter
from collections.abc import Iterator

from ..text import plural
from .findings import Findings
from .masks_and_poses import has_mask, has_pose
from .report import TITLES
from .scoring import labelled_kinds

MAX_LISTED = 8  # classes in a sentence


def describe_data(findings: Findings) -> str:
    records = findings.detections.images
    objects = sum(int((~record.crowd).sum()) for record in records)
    sentence = f"The data has {plural(len(records), 'image')} with {plural(objects, 'object')}"
    if findings.total.objects < objects:
        sentence += f", and this page is about {findings.total.objects:,} of them"
    return f"{sentence}."


def describe_unscored(findings: Findings) -> Iterator[str]:
    """Yield a sentence for each thing in the data or the detections that the figures leave out."""
    detections = findings.detections
    records = list(detections.images)
    objects = Counter(label for record in records for label in record.labels[~record.crowd].tolist())
    unknown = [label for label in range(1, len(findings.names)) if label not in findings.classes]
    if unknown:
        classes = plural(len(unknown), "class", "classes")
        count = plural(sum(objects[label] for label in unknown), "object")
        yield f"Not scored: {count} of {classes} that the model does not know ({_listed(unknown, objects, findings)})."

    for kind in labelled_kinds(records):
        is_scored_as_rectangles = kind == "segm" and detections.box_kind == "rotated"
        if kind not in detections.kinds and not is_scored_as_rectangles:
            yield f"Not scored: the data's {TITLES[kind]}, as the detections have none that correspond to them."
    if "rotated" not in detections.kinds and any("rotated_box" in row for row in detections.rows):
        yield "Not scored: the detections' angles, as the data has only upright boxes."
    for kind, is_labelled in (("segm", has_mask), ("keypoints", has_pose)):
        if kind in detections.kinds:
            if lacking := sum(not is_labelled(target) for target in findings.kept.objects):
                yield f"Not scored for {TITLES[kind]}: {plural(lacking, 'object')} without such a label."

    crowds = sum(label in findings.classes for record in records for label in record.labels[record.crowd].tolist())
    if crowds:
        yield f"Not scored: {plural(crowds, 'label')} marked as a crowd or as difficult, and any detections there."
    if regions := sum(record.region is not None for record in records):
        yield f"Only a region is scored of {plural(regions, 'image')}."
    yield from detections.notes

    # A results file does not say which classes its model knows.
    detected = {row["category_id"] for row in detections.rows}
    undetected = [label for label in detections.labels if objects[label] and label not in detected]
    if undetected and detected:
        classes = plural(len(undetected), "class", "classes")
        names = _listed(undetected, objects, findings)
        yield f"Scored, though never detected at any score: {classes} ({names})."


def _listed(labels: list[int], objects: Counter[int], findings: Findings) -> str:
    """Name the classes with the most objects."""
    commonest = sorted(labels, key=lambda label: -objects[label])[:MAX_LISTED]
    names = ", ".join(findings.names[label] for label in commonest)
    return f"{names} and {len(labels) - MAX_LISTED} more" if len(labels) > MAX_LISTED else names
