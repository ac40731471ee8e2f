"""The VGG Image Annotator's JSON, versions 1 and 2: a project, or its exported annotations."""

import math
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

from ..errors import ZooError
from ..text_files import read_json
from .classes import UNNAMED
from .drawn_shapes import Page, Shape, Size, read_pages
from .geometry import ellipse, rectangle
from .record_builder import RecordBuilder
from .records import Dataset
from .source import Source
from .splits import check_one_for_each_split, split_of
from .values import name_key, to_number

CLASS_ATTRIBUTES = ("class", "label", "category", "type", "name", "object")  # the likeliest first
JsonObject = dict[str, Any]


def detect(source: Source) -> list[Path]:
    """Return the projects and their exports."""
    return source.json_files(b'"regions"', _is_via)


def _is_via(document: Any) -> bool:
    entries = _entries(document)
    return bool(entries) and all(isinstance(each, dict) and {"filename", "regions"} <= set(each) for each in entries)


def read(files: list[Path], source: Source) -> Dataset:
    """Read the images that have regions."""
    check_one_for_each_split(files)
    search = source.search
    builder = RecordBuilder()
    pages = []
    for file in files:
        empty = 0
        for entry in _entries(read_json(file)):
            name = str(entry["filename"])
            regions = entry["regions"]
            regions = list(regions.values()) if isinstance(regions, dict) else regions
            if not isinstance(regions, list) or not regions:
                empty += 1
                continue
            entries = [(f"region {number}", region) for number, region in enumerate(regions, 1)]
            pages.append(Page(file, name, name, [name], entries, split=split_of(file.relative_to(search.root))))
        if empty:
            builder.add_fault(file, "", f"{empty} images have no regions, and may not have been labelled", "left out")
    return read_pages(pages, partial(_read_shape, _class_attribute(pages, builder)), search, builder)


def _entries(document: Any) -> list[Any]:
    entries = document.get("_via_img_metadata", document) if isinstance(document, dict) else None
    return list(entries.values()) if isinstance(entries, dict) else []


def _values(region: Any) -> dict[str, str]:
    """Gives the attributes that are filled in. A checkbox holds its ticked options."""
    attributes = region.get("region_attributes") if isinstance(region, dict) else None
    values = {}
    for key, value in attributes.items() if isinstance(attributes, dict) else ():
        text = " ".join(option for option in value if value[option]) if isinstance(value, dict) else str(value)
        if value is not None and text.strip():
            values[key] = text
    return values


def _class_attribute(pages: list[Page], builder: RecordBuilder) -> str | None:
    # VIA has no classes, only attributes that its user names.
    keys = list(Counter(key for page in pages for _, region in page.entries for key in _values(region)))
    if len(keys) < 2:
        return keys[0] if keys else None
    likely = [key for name in CLASS_ATTRIBUTES for key in keys if name_key(key) == name]
    if not likely:
        raise ZooError(f"{pages[0].file}: any of {', '.join(keys)} could hold the class. Rename that one to 'class'.")
    if name_key(likely[0]) != "class":
        cause = f"its regions have the attributes {', '.join(keys)}, and none is called 'class'"
        builder.add_fault(pages[0].file, "", cause, f"{likely[0]!r} is taken for the class")
    return likely[0]


def _read_shape(class_attribute: str | None, region: JsonObject, size: Size) -> list[Shape]:
    label = _values(region).get(class_attribute, "") if class_attribute else UNNAMED
    kind = region["shape_attributes"]["name"]
    drawn = {key: to_number(value) for key, value in region["shape_attributes"].items()}
    if kind == "rect":
        x, y = drawn["x"], drawn["y"]
        return [Shape("box", label, rectangle(x, y, x + drawn["width"], y + drawn["height"]))]
    if kind in ("polygon", "polyline"):  # people often end an outline with the wrong one of these two tools
        xs, ys = (region["shape_attributes"][key] for key in ("all_points_x", "all_points_y"))
        return [Shape("outline", label, list(zip(xs, ys, strict=True)))]
    if kind not in ("point", "circle", "ellipse"):
        raise ValueError(f"a {kind!r} is not read")
    centre = drawn["cx"], drawn["cy"]
    if kind == "point":
        return [Shape("keypoint", label, centre)]
    radii = (drawn["r"], drawn["r"]) if kind == "circle" else (drawn["rx"], drawn["ry"])
    return [Shape("outline", label, ellipse(centre, radii, math.degrees(drawn.get("theta", 0))))]
