"""labelme: a JSON file for each image, with shapes. Shapes that share a `group_id` are one object."""

import base64
import hashlib
import io
import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..files import write_bytes
from ..hub.cache import cache_folder, cached
from ..media.images import SUFFIXES
from ..text_files import UnreadableError, read_json
from .drawn_shapes import RawSample, Shape, Size, build_dataset
from .file_search import image_ids_from_paths
from .geometry import ellipse
from .masks import from_patch
from .record_builder import RecordBuilder
from .records import Dataset
from .source import Source
from .values import is_true

KINDS: dict[str, Any] = {"rectangle": "box", "polygon": "outline", "point": "keypoint"}
ROTATED_KINDS = ("oriented_rectangle", "rotation")  # labelme's and X-AnyLabeling's, each with its four corners


def detect(source: Source) -> list[Path]:
    """Return the JSON files that have labelme's shapes."""
    return source.json_files(b'"shapes"', _is_labelme)


def read(files: list[Path], source: Source) -> Dataset:
    """Read the files. Any other damaged JSON file may have been one of them, and is reported too."""
    builder = RecordBuilder()
    samples = []
    json_files = source.with_suffix(".json")
    for file, image_id in zip(json_files, image_ids_from_paths(json_files), strict=True):
        try:
            document = read_json(file)
        except UnreadableError as error:
            builder.add_fault(file, "", error.cause, "image skipped")
            continue
        if _is_labelme(document):
            entries = [(f"shape {number}", entry) for number, entry in enumerate(document["shapes"], 1)]
            size = document.get("imageHeight"), document.get("imageWidth")
            # The file's own name comes first: the one inside it goes stale when files are renamed.
            stated_path = str(document["imagePath"])
            stem = file.with_suffix("").as_posix()
            names = [stem + Path(stated_path).suffix, stem, stated_path]
            unpack = partial(_unpacked_image, file) if document.get("imageData") else None
            samples.append(RawSample(file, "", image_id, names, entries, size, unpack_image=unpack, is_whole_file=True))
    return build_dataset(samples, _read_shape, source.search, builder)


def _is_labelme(document: Any) -> bool:
    return isinstance(document, dict) and isinstance(document.get("shapes"), list) and "imagePath" in document


def _unpacked_image(file: Path) -> Path | str:
    """Write a file's embedded image to the cache, since the data's folder is not ours to write to.

    Return its path there, or the reason that it cannot be decoded.
    """
    document = read_json(file)
    try:
        content = base64.b64decode(document["imageData"])
    except (ValueError, TypeError):
        return "its image was not found, and its imageData is damaged"
    suffix = Path(str(document["imagePath"])).suffix.lower()
    folder = cache_folder() / "images" / hashlib.sha256(content).hexdigest()[:32]
    if suffix not in SUFFIXES:
        suffix = ".png"
    return cached(folder / (file.stem + suffix), partial(write_bytes, data=content))


def _read_shape(entry: dict[str, Any], size: Size) -> list[Shape]:
    kind = entry.get("shape_type") or "polygon"
    if entry["label"] in ("__ignore__", "_background_"):
        raise ValueError(f"the label {entry['label']} is not a class")
    group = None if entry.get("group_id") is None else str(entry["group_id"])
    is_occluded = is_true((entry.get("flags") or {}).get("occluded"))
    shape = Shape("outline", entry["label"], entry["points"], group=group, visibility=1 if is_occluded else 2)
    if kind == "circle":
        centre, edge = shape.points
        radius = math.dist(centre, edge)
        return [shape._replace(points=ellipse(centre, [radius, radius]))]
    if kind == "mask":
        left, top = map(int, shape.points[0])
        with Image.open(io.BytesIO(base64.b64decode(entry["mask"]))) as patch:
            if patch.width > size[1] + 1 or patch.height > size[0] + 1:
                raise ValueError("its mask is larger than the image")
            pixels = np.asarray(patch.convert("L"))
        return [shape._replace(kind="mask", mask=from_patch(pixels, left, top, size))]
    if kind in ROTATED_KINDS:
        return [shape._replace(is_rotated_box=True)]
    if kind not in KINDS:
        raise ValueError(f"a {kind} has no area")
    return [shape._replace(kind=KINDS[kind])]
