"""CVAT's own XML, for images and for video."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from .drawn_shapes import Page, Shape, Size, read_pages
from .geometry import ellipse, rectangle, turned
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
    pages = []
    for file in files:
        root = read_xml(file)
        pages += _pages_of_images(file, root) or _pages_of_tracks(file, root)
    return read_pages(pages, _read_shape, source.search, RecordBuilder())


def _pages_of_images(file: Path, root: Element) -> list[Page]:
    pages = []
    for image in root.iterfind("image"):
        name = image.get("name", "")
        subset = image.get("subset") or root.findtext("meta/*/subset") or ""
        entries = [(f"shape {number}", each) for number, each in enumerate(image, 1) if each.tag != "tag"]
        size = image.get("height"), image.get("width")
        path = f"{subset}/{name}" if subset else name
        split = split_of(Path(subset)) or split_of(Path(file.name))
        pages.append(Page(file, f"image {name}", path, [path], entries, size, split))
    return pages


def _pages_of_tracks(file: Path, root: Element) -> list[Page]:
    """Gives only the frames that show something, since the others may not have been looked at."""
    entries = defaultdict(list)
    for track in root.iterfind("track"):
        for shape in track:
            if not is_true(shape.get("outside")):
                shape.attrib.update({key: track.get(key) for key in ("label", "group_id") if track.get(key)})
                entries[track.get("subset", ""), shape.get("frame", "")].append((f"track {track.get('id')}", shape))
    pages = []
    for (subset, frame), own in entries.items():
        path = f"{subset}/frame_{frame.zfill(6)}".lstrip("/")
        pages.append(Page(file, f"frame {frame}", path, [path], own, split=split_of(Path(subset))))
    return pages


def _read_shape(element: Element, size: Size) -> list[Shape]:
    def numbers(*keys: str) -> list[float]:
        return [to_number(element.attrib[key]) for key in keys]

    marks = {each.get("name"): each.text for each in element.iterfind("attribute")}
    group = None if element.get("group_id") in (None, "0") else element.get("group_id")
    shape = Shape("outline", element.get("label"), group=group, crowd=is_crowd_attribute(marks))
    degrees = to_number(element.get("rotation", 0))
    if element.tag == "box":
        corners = rectangle(*numbers("xtl", "ytl", "xbr", "ybr"))
        return [shape._replace(kind="box", points=turned(corners, degrees, corners.mean(0)))]
    if element.tag == "polygon":
        return [shape._replace(points=_points(element))]
    if element.tag == "ellipse":
        return [shape._replace(points=ellipse(numbers("cx", "cy"), numbers("rx", "ry"), degrees))]
    if element.tag == "mask":
        left, top, width, height = map(int, numbers("left", "top", "width", "height"))
        return [shape._replace(kind="mask", mask=from_patch(_patch(element, height, width, size), left, top, size))]
    if element.tag == "points":
        return _keypoints(element, group)
    if element.tag == "skeleton":
        group = group or f"skeleton {id(element)}"
        keypoints = [keypoint for child in element.iterfind("points") for keypoint in _keypoints(child, group)]
        seen = [keypoint.points for keypoint in keypoints if keypoint.visibility]
        return [shape._replace(kind="pose", points=seen, group=group), *keypoints] if seen else []
    raise ValueError(f"a {element.tag} is not read")


def _points(element: Element) -> list[list[float]]:
    return [[float(number) for number in pair.split(",")] for pair in element.attrib["points"].split(";")]


def _keypoints(element: Element, group: str | None) -> list[Shape]:
    # Several points under one label are numbered.
    points = _points(element)
    visibility = 0 if is_true(element.get("outside")) else 1 if is_true(element.get("occluded")) else 2
    label = element.attrib["label"]
    names = [label] if len(points) == 1 else [f"{label}_{number}" for number in range(len(points))]
    pairs = zip(names, points, strict=True)
    return [Shape("keypoint", name, point, group=group, visibility=visibility) for name, point in pairs]


def _patch(element: Element, height: int, width: int, size: Size) -> np.ndarray:
    # The runs go along the rows, and begin with the background.
    runs = [int(run) for run in element.attrib["rle"].split(",")]
    if height > size[0] + 1 or width > size[1] + 1 or min(runs) < 0 or sum(runs) != height * width:
        raise ValueError("its run lengths do not fit its size")
    return np.repeat(np.arange(len(runs), dtype=np.uint8) % 2, runs).reshape(height, width)
