"""The VGG Image Annotator's JSON, versions 1 and 2: a project, or its exported annotations."""

import math
from functools import partial
from pathlib import Path
from typing import Any

from ..errors import ZooError
from ..text import plural
from ..text_files import read_json
from .classes import UNNAMED
from .drawn_shapes import RawSample, Shape, Size, build_dataset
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
    return bool(entries) and all(isinstance(entry, dict) and {"filename", "regions"} <= set(entry) for entry in entries)


def read(files: list[Path], source: Source) -> Dataset:
    """Read the images that have regions."""
    check_one_for_each_split(files)
    search = source.search
    builder = RecordBuilder()
    samples = []
    for file in files:
        num_empty = 0
        for entry in _entries(read_json(file)):
            name = str(entry["filename"])
            regions = entry["regions"]
            regions = list(regions.values()) if isinstance(regions, dict) else regions
            if not isinstance(regions, list) or not regions:
                num_empty += 1
                continue
            entries = [(f"region {number}", region) for number, region in enumerate(regions, 1)]
            split = split_of(file.relative_to(search.root))
            samples.append(RawSample(file, name, name, [name], entries, split=split))
        if num_empty:
            cause = f"has {plural(num_empty, 'image')} without regions, which may not have been labelled"
            builder.add_fault(file, "", cause, "left out")
    class_attribute = _class_attribute(samples, builder)
    return build_dataset(samples, partial(_read_shape, class_attribute), search, builder)


def _entries(document: Any) -> list[Any]:
    entries = document.get("_via_img_metadata", document) if isinstance(document, dict) else None
    return list(entries.values()) if isinstance(entries, dict) else []


def _attribute_values(region: Any) -> dict[str, str]:
    """Return a region's non-empty attributes. A checkbox's value is its ticked options."""
    attributes = region.get("region_attributes") if isinstance(region, dict) else None
    if not isinstance(attributes, dict):
        return {}
    values = {}
    for key, value in attributes.items():
        is_checkbox = isinstance(value, dict)
        text = " ".join(option for option in value if value[option]) if is_checkbox else str(value)
        if value is not None and text.strip():
            values[key] = text
    return values


def _class_attribute(samples: list[RawSample], builder: RecordBuilder) -> str | None:
    # VIA has no classes, only attributes that its user names.
    regions = [region for sample in samples for _, region in sample.entries]
    keys = list(dict.fromkeys(key for region in regions for key in _attribute_values(region)))
    if len(keys) < 2:
        return keys[0] if keys else None
    likely = [key for name in CLASS_ATTRIBUTES for key in keys if name_key(key) == name]
    if not likely:
        raise ZooError(f"{samples[0].file}: any of {', '.join(keys)} could hold the class. Rename that one to 'class'.")
    if name_key(likely[0]) != "class":
        cause = f"its regions have the attributes {', '.join(keys)}, and none is called 'class'"
        builder.add_fault(samples[0].file, "", cause, f"{likely[0]!r} is taken for the class")
    return likely[0]


def _read_shape(class_attribute: str | None, region: JsonObject, size: Size) -> list[Shape]:
    label = _attribute_values(region).get(class_attribute, "") if class_attribute else UNNAMED
    geometry = region["shape_attributes"]
    kind = geometry["name"]
    numbers = {key: to_number(value) for key, value in geometry.items()}
    if kind == "rect":
        x, y = numbers["x"], numbers["y"]
        return [Shape("box", label, rectangle(x, y, x + numbers["width"], y + numbers["height"]))]
    if kind in ("polygon", "polyline"):  # people often end an outline with the wrong one of these two tools
        xs, ys = geometry["all_points_x"], geometry["all_points_y"]
        return [Shape("outline", label, list(zip(xs, ys, strict=True)))]
    if kind not in ("point", "circle", "ellipse"):
        raise ValueError(f"the shape type {kind!r} is not supported")
    centre = numbers["cx"], numbers["cy"]
    if kind == "point":
        return [Shape("keypoint", label, centre)]
    radii = (numbers["r"], numbers["r"]) if kind == "circle" else (numbers["rx"], numbers["ry"])
    degrees = math.degrees(numbers.get("theta", 0))
    return [Shape("outline", label, ellipse(centre, radii, degrees))]
