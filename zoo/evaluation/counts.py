"""The error in the number of objects in each image."""

from collections import Counter
from typing import Any, NamedTuple

from ..data.records import Record
from ..registry.labels import class_display_names
from .detections import Detections
from .mistakes import judge


class ImageCount(NamedTuple):
    """The numbers of objects and of detections in one image, by label."""

    record: Record
    labelled: Counter[int]
    detected: Counter[int]

    @property
    def errors(self) -> dict[int, int]:
        """Return the detections minus the objects, for each label where they differ."""
        differences = {label: self.detected[label] - self.labelled[label] for label in self.labelled | self.detected}
        return {label: difference for label, difference in differences.items() if difference}


def count_images(detections: Detections) -> list[ImageCount]:
    """Count each image's objects and detections, leaving out crowds and the detections that only found a crowd."""
    with_crowds = {record: image for record, image in detections.images.items() if record.crowd.any()}
    judged_images = set(with_crowds.values())
    rows = [row for row in detections.rows if row["image_id"] not in judged_images]
    rows += [verdict.detection for verdict in judge(detections._replace(images=with_crowds)).verdicts]
    detected: dict[int, Counter[int]] = {image: Counter() for image in detections.images.values()}
    for row in rows:
        detected[row["image_id"]][row["category_id"]] += 1
    return [
        ImageCount(record, Counter(record.labels[detections.is_scored(record)].tolist()), detected[image])
        for record, image in detections.images.items()
    ]


def count_scores(counts: list[ImageCount], detections: Detections) -> dict[str, Any]:
    """Return the mean number of `objects` per image, and the count's `MAE` and `bias`, overall and `per_class`.

    Overall, an image's objects are counted together, whatever their class. A positive bias means too many detections.
    """
    objects: Counter[int] = Counter()
    absolute_errors: Counter[int] = Counter()
    errors: Counter[int] = Counter()
    for count in counts:
        objects.update(count.labelled)
        for label, error in count.errors.items():
            absolute_errors[label] += abs(error)
            errors[label] += error

    def means(object_count: int, absolute_error: int, error: int) -> dict[str, float]:
        return {"objects": object_count / len(counts), "MAE": absolute_error / len(counts), "bias": error / len(counts)}

    names = class_display_names(detections.data_labels)
    per_class = {
        names[label]: means(objects[label], absolute_errors[label], errors[label]) for label in detections.labels
    }
    overall_error = sum(abs(count.detected.total() - count.labelled.total()) for count in counts)
    return {**means(objects.total(), overall_error, errors.total()), "per_class": per_class}
