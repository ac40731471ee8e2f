"""The pictures on the page of errors: pixels as a JPEG, under lines as SVG that stay sharp at any size."""

import io

import numpy as np
from PIL import Image

from ..boxes.rotated import corners_of
from ..data.check import draw_record
from ..data.geometry import clip_polygon
from ..data.masks import Rle, sampled
from ..data.records import Record
from ..display import data_url
from ..media.drawing import KEYPOINT_THRESHOLD
from ..media.large_images import read_for_display, read_window_for_display
from .detections import Detections, Row
from .findings import Findings, Mistake
from .markup import Html, tag
from .masks_and_poses import POOR_MASK, POOR_POSE
from .mistakes import DUPLICATE, LOW_SCORE, MISS, LabelledObject
from .report import threshold_text

CLOSE_UP_SIDE = 400
IMAGE_SIDE = 720
CONTEXT = 1.3  # a close-up's side over that of what it shows
MIN_CONTEXT = 32  # pixels
MAX_BOXES = 1000  # on a whole image
JPEG_QUALITY = 80
FADE = 0.75
MASK_OPACITY = 110  # of 255
# The CSS classes of lines, and the colours that page.html gives them.
LABEL, GOOD, WRONG, LOW, POOR_FIT, WHITE = "label", "right", "wrong", "low", "unfit", "white"
COLOURS = {LABEL: "#29c5ff", GOOD: "#3ddc6e", WRONG: "#ff7a1a", LOW: "#ffe433", POOR_FIT: "#ff5ce1", WHITE: "#ffffff"}


class Picture:
    """A window of an image, scaled for display. Shapes are given in the pixels of the whole image."""

    def __init__(self, image: Image.Image, top_left: np.ndarray, size: np.ndarray, side: int) -> None:
        self.top_left = top_left
        self.scale = side / size.max()
        self.image = image.resize((size * self.scale).round().clip(1).astype(int).tolist(), reducing_gap=2)
        self.shapes: list[Html] = []

    def add_box(self, box: np.ndarray, style: str, tooltip: str = "") -> None:
        """Add an upright box by two opposite corners [2, 2], or a rotated one by all its corners [4, 2]."""
        if len(box) == 2:
            (left, top), (right, bottom) = self._placed(box)
            self._add_path(f"M{left} {top}H{right}V{bottom}H{left}Z", style, tooltip)
            return
        # It is clipped first, since moving a corner into the picture would turn the sides.
        window = [*self.top_left, *(self.top_left + np.divide(self.image.size, self.scale))]
        for part in clip_polygon(box, window):
            points = "L".join(f"{x} {y}" for x, y in self._placed(part))
            self._add_path(f"M{points}Z", style, tooltip)

    def add_lines(self, starts: np.ndarray, ends: np.ndarray, style: str) -> None:
        """Add lines between points [N, 2]. One without length is a dot."""
        pairs = zip(self._placed(starts), self._placed(ends), strict=True)
        self._add_path("".join(f"M{x1} {y1}L{x2} {y2}" for (x1, y1), (x2, y2) in pairs), style)

    def add_pose(self, points: np.ndarray, is_shown: np.ndarray, detections: Detections, style: str) -> None:
        bones = np.array(detections.data_labels.skeleton, int).reshape(-1, 2)
        bones = bones[is_shown[bones].all(1)]
        self.add_lines(points[bones[:, 0], :2], points[bones[:, 1], :2], f"{style} bones")
        self.add_lines(points[is_shown, :2], points[is_shown, :2], f"{style} dots")

    def mask(self, rle: Rle) -> np.ndarray:
        """Sample a mask at the picture's pixels, as bool [height, width]."""
        left, top = self.top_left
        rows = top + (np.arange(self.image.height) + 0.5) / self.scale
        columns = left + (np.arange(self.image.width) + 0.5) / self.scale
        window, inside = sampled(rle, rows.astype(int), columns.astype(int))
        mask = np.zeros((len(rows), len(columns)), bool)
        mask[window] = inside
        return mask

    def fade(self) -> None:
        """Turn the pixels a darker grey, so that no colour of the image passes for one that is drawn."""
        self.image = self.image.convert("L").point(lambda value: FADE * value).convert("RGB")

    def tint(self, mask: np.ndarray, style: str) -> None:
        self.image.paste(COLOURS[style], mask=Image.fromarray(mask.astype(np.uint8) * MASK_OPACITY))

    def svg(self, description: str) -> Html:
        return _svg(self.image, self.shapes, description)

    def _add_path(self, outline: str, style: str, tooltip: str = "") -> None:
        if outline:
            self.shapes.append(tag("path", tag("title", tooltip) if tooltip else "", d=outline, class_=style))

    def _placed(self, points: np.ndarray) -> list[list[int]]:
        """Convert points [N, 2] to the picture's pixels, and keep them inside, where a line can be seen."""
        placed = (points - self.top_left) * self.scale
        return placed.clip(1, np.subtract(self.image.size, 1)).round().astype(int).tolist()


def close_up(mistake: Mistake, findings: Findings) -> Html:
    """Draw one mistake with its surroundings."""
    kind, record, _, detection, target = mistake
    detections = findings.detections
    boxes = {}
    if target and kind == DUPLICATE:
        boxes[GOOD] = _detected_box(findings.kept.found[target].detection, detections)
    if detection:
        boxes[LOW if kind == LOW_SCORE else WRONG] = _detected_box(detection, detections)
    if target:
        # Last, so that its dashes lie over a box in the same place.
        boxes[LABEL] = _labelled_box(target, detections)
    picture = _around(np.concatenate(list(boxes.values())), record, detections)
    if kind in (POOR_MASK, POOR_POSE):
        picture.fade()

    if detection and target and kind == POOR_MASK:
        labelled, detected = picture.mask(record.rle(target.row)), picture.mask(detection["segmentation"])
        picture.tint(labelled & ~detected, LABEL)
        picture.tint(detected & ~labelled, WRONG)
        picture.tint(labelled & detected, GOOD)
    elif detection and target and kind == POOR_POSE:
        fit = findings.poses[target]
        points = np.reshape(detection["keypoints"], (-1, 3))
        picture.add_pose(target.keypoints, fit.is_labelled, detections, LABEL)
        picture.add_pose(points, fit.is_labelled, detections, WRONG)
        picture.add_lines(points[fit.is_wrong, :2], target.keypoints[fit.is_wrong, :2], f"{WHITE} thin")
    else:
        for style, box in boxes.items():
            picture.add_box(box, style)
    return picture.svg(f"An example of {kind}")


def labelled_image(record: Record, detections: Detections) -> Html:
    """Draw an image's labels, without the classes that are not scored."""
    scored = record.select(np.flatnonzero(np.isin(record.labels, detections.labels)))
    if detections.box_kind == "rotated":
        scored = scored.with_rotated_boxes()
    return _svg(draw_record(scored, detections.data_labels, IMAGE_SIDE, detections.transform), [], "The labels")


def judged_image(record: Record, mistakes: list[Mistake], findings: Findings) -> tuple[Html, int]:
    """Draw an image's mistakes over its right detections, and return the number of boxes that were too many to draw."""
    detections = findings.detections
    marks: list[tuple[np.ndarray, str, str, Row | None]] = []  # box, style, tooltip and detection
    poor_fits = {mistake.target: mistake.kind for mistake in mistakes if mistake.kind in (POOR_MASK, POOR_POSE)}
    for kind, _, label, detection, target in mistakes:
        if target and kind == MISS:
            marks.append((_labelled_box(target, detections), LABEL, f"{findings.names[label]} ({kind})", None))
        elif detection and kind not in (POOR_MASK, POOR_POSE):
            tooltip = f"{named(detection, findings)} ({kind})"
            marks.append((_detected_box(detection, detections), LOW if kind == LOW_SCORE else WRONG, tooltip, None))
    for target, verdict in findings.kept.found.items():
        if target.record is record:
            tooltip = f"{named(verdict.detection, findings)} ({poor_fits.get(target, verdict.kind)})"
            style = POOR_FIT if target in poor_fits else GOOD
            marks.append((_detected_box(verdict.detection, detections), style, tooltip, verdict.detection))
    marks.sort(key=lambda mark: mark[1] == GOOD)

    image = read_for_display(record.source, detections.transform)
    picture = Picture(image, np.zeros(2), np.array([record.width, record.height]), IMAGE_SIDE)
    for box, style, tooltip, detection in reversed(marks[:MAX_BOXES]):
        picture.add_box(box, style, tooltip)
        if detection and "segm" in detections.kinds:
            picture.tint(picture.mask(detection["segmentation"]), style)
        if detection and "keypoints" in detections.kinds:
            points = np.reshape(detection["keypoints"], (-1, 3))
            pose_style = WHITE if "segm" in detections.kinds else style  # it would vanish on a mask of its own colour
            picture.add_pose(points, points[:, 2] >= KEYPOINT_THRESHOLD, detections, pose_style)
    return picture.svg("The detections"), len(marks[MAX_BOXES:])


def named(detection: Row, findings: Findings) -> str:
    """Return a detection's class and score."""
    return f"{findings.names[detection['category_id']]} {threshold_text(detection['exact_score'])}"


def _detected_box(detection: Row, detections: Detections) -> np.ndarray:
    """Return the box that a detection is judged by, as `Picture.add_box` accepts it."""
    if detections.box_kind == "rotated":
        return corners_of(np.array(detection["rotated_box"]))
    x, y, width, height = detection["bbox"]
    return np.array([[x, y], [x + width, y + height]])


def _labelled_box(target: LabelledObject, detections: Detections) -> np.ndarray:
    if detections.box_kind == "rotated":
        return corners_of(target.record.rotated_box(target.row))
    return target.box.reshape(2, 2)


def _around(points: np.ndarray, record: Record, detections: Detections) -> Picture:
    """Cut out a square around points [N, 2], as far as the image allows."""
    image_size = np.array([record.width, record.height])
    side = max(CONTEXT * np.ptp(points, axis=0).max(), MIN_CONTEXT)
    size = np.minimum(side, image_size).astype(int)
    centred = (points.min(0) + points.max(0) - size) / 2
    top_left = centred.clip(0, image_size - size).astype(int)
    window = (*top_left.tolist(), *(top_left + size).tolist())
    image = read_window_for_display(record.source, detections.transform, window)
    return Picture(image, top_left, size, CLOSE_UP_SIDE)


def _svg(image: Image.Image, shapes: list[Html], description: str) -> Html:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=JPEG_QUALITY)
    address = Html(data_url(file.getvalue(), "image/jpeg"))
    pixels = tag("image", href=address, width=image.width, height=image.height)
    view = f"0 0 {image.width} {image.height}"
    return tag("svg", pixels, tag("g", *shapes), viewBox=view, class_="picture", role="img", aria_label=description)
