"""CVAT's own XML, for images and for video."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from .drawn_shapes import RawSample, Shape, Size, build_dataset
from .geometry import ellipse, rotated_rectangle
from .masks import from_patch
from .record_builder import RecordBuilder
from .records import Dataset
from .source import Source, start_of
from .splits import split_of
from .values import is_crowd_attribute, is_true, to_number
from .xml_files import Element, read_xml


def detect(source: Source) -> list[Path]:
    """Return the XML files whose root is <annotations>. Pascal VOC's has no s."""
    starts = {file: start_of(file) for file in source.with_suffix(".xml")}
    return [file for file, start in starts.items() if b"<annotations>" in start and b"<annotation>" not in start]


def read(files: list[Path], source: Source) -> Dataset:
    """Read files for images or for video."""
    samples = []
    for file in files:
        root = read_xml(file)
        samples += _image_samples(file, root) or _track_samples(file, root)
    return build_dataset(samples, _read_shape, source.search, RecordBuilder())


def _image_samples(file: Path, root: Element) -> list[RawSample]:
    samples = []
    for image in root.iterfind("image"):
        name = image.get("name", "")
        subset = image.get("subset") or root.findtext("meta/*/subset") or ""
        entries = [(f"shape {number}", child) for number, child in enumerate(image, 1) if child.tag != "tag"]
        size = image.get("height"), image.get("width")
        path = f"{subset}/{name}" if subset else name
        split = split_of(Path(subset)) or split_of(Path(file.name))
        samples.append(RawSample(file, f"image {name}", path, [path], entries, size, split))
    return samples


def _track_samples(file: Path, root: Element) -> list[RawSample]:
    """Return only the frames that have a shape, since the others may not have been labelled."""
    entries = defaultdict(list)
    for track in root.iterfind("track"):
        for shape in track:
            if not is_true(shape.get("outside")):
                shape.attrib.update({key: track.get(key) for key in ("label", "group_id") if track.get(key)})
                subset_and_frame = track.get("subset", ""), shape.get("frame", "")
                entries[subset_and_frame].append((f"track {track.get('id')}", shape))
    samples = []
    for (subset, frame), frame_entries in entries.items():
        path = f"{subset}/frame_{frame.zfill(6)}".lstrip("/")
        samples.append(RawSample(file, f"frame {frame}", path, [path], frame_entries, split=split_of(Path(subset))))
    return samples


def _read_shape(element: Element, size: Size) -> list[Shape]:
    """Convert one of CVAT's elements to shapes. Points and skeletons become a shape for each keypoint."""

    def numbers(*keys: str) -> list[float]:
        return [to_number(element.attrib[key]) for key in keys]

    attributes = {child.get("name"): child.text for child in element.iterfind("attribute")}
    group = None if element.get("group_id") in (None, "0") else element.get("group_id")
    shape = Shape("outline", element.get("label"), group=group, crowd=is_crowd_attribute(attributes))
    degrees = to_number(element.get("rotation", 0))
    if element.tag == "box":
        corners = rotated_rectangle(numbers("xtl", "ytl", "xbr", "ybr"), degrees)
        return [shape._replace(kind="box", points=corners, is_rotated_box=bool(degrees))]
    if element.tag == "polygon":
        return [shape._replace(points=_points(element))]
    if element.tag == "ellipse":
        outline = ellipse(numbers("cx", "cy"), numbers("rx", "ry"), degrees)
        return [shape._replace(points=outline)]
    if element.tag == "mask":
        left, top, width, height = map(int, numbers("left", "top", "width", "height"))
        patch = _decode_patch(element, height, width, size)
        return [shape._replace(kind="mask", mask=from_patch(patch, left, top, size))]
    if element.tag == "points":
        return _keypoints(element, group)
    if element.tag == "skeleton":
        group = group or f"skeleton {id(element)}"
        keypoints = [keypoint for child in element.iterfind("points") for keypoint in _keypoints(child, group)]
        visible = [keypoint.points for keypoint in keypoints if keypoint.visibility]
        return [shape._replace(kind="pose", points=visible, group=group), *keypoints] if visible else []
    raise ValueError(f"the shape type {element.tag!r} is not supported")


def _points(element: Element) -> list[list[float]]:
    pairs = [pair.split(",") for pair in element.attrib["points"].split(";")]
    return [[float(number) for number in pair] for pair in pairs]


def _keypoints(element: Element, group: str | None) -> list[Shape]:
    # Several points under one label are numbered.
    points = _points(element)
    if is_true(element.get("outside")):
        visibility = 0
    elif is_true(element.get("occluded")):
        visibility = 1
    else:
        visibility = 2
    label = element.attrib["label"]
    names = [label] if len(points) == 1 else [f"{label}_{number}" for number in range(len(points))]
    pairs = zip(names, points, strict=True)
    return [Shape("keypoint", name, point, group=group, visibility=visibility) for name, point in pairs]


def _decode_patch(element: Element, height: int, width: int, size: Size) -> np.ndarray:
    """Decode a mask's crop to uint8 [height, width]. `size` is that of the whole image."""
    # The runs go along the rows, and begin with the background.
    runs = [int(run) for run in element.attrib["rle"].split(",")]
    image_height, image_width = size
    is_too_large = height > image_height + 1 or width > image_width + 1
    if is_too_large or min(runs) < 0 or sum(runs) != height * width:
        raise ValueError("its run lengths do not fit its size")
    run_values = np.arange(len(runs), dtype=np.uint8) % 2
    return np.repeat(run_values, runs).reshape(height, width)
