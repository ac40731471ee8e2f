"""The table of label formats, and choosing one of them for a folder or a file."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from . import coco, csv_boxes, cvat, dota, geojson, label_studio, labelme, mask_folders, vector_files, via, voc, yolo
from .records import Dataset
from .source import Source


class Reader(NamedTuple):
    """A label format: how to detect its files, and how to read them."""

    name: str  # for --data-format
    title: str
    detect: Callable[[Source], list[Path]]  # returns the label files that are in this format
    read: Callable[[list[Path], Source], Dataset]  # accepts those files
    yields_to: tuple[str, ...] = ()  # the later formats that come first where they have more files


# The first that is detected is read. A format has two rows if one of its layouts is a weaker sign than the other.
READERS = (
    Reader("yolo", "YOLO", yolo.detect_yaml, yolo.read_yaml),
    Reader("coco", "COCO JSON", coco.detect, coco.read),
    Reader("geojson", "GeoJSON", geojson.detect, geojson.read),
    Reader("cvat", "CVAT XML", cvat.detect, cvat.read),
    Reader("voc", "Pascal VOC", voc.detect, voc.read, yields_to=("yolo", "labelme")),
    Reader("yolo", "YOLO", yolo.detect, yolo.read),
    Reader("labelme", "labelme", labelme.detect, labelme.read),
    Reader("geojson", "GeoJSON", geojson.detect_json, geojson.read),
    Reader("label-studio", "Label Studio JSON", label_studio.detect, label_studio.read),
    Reader("via", "VIA", via.detect, via.read),
    Reader("masks", "masks", mask_folders.detect, mask_folders.read),
    Reader("csv", "CSV", csv_boxes.detect, csv_boxes.read),
    Reader("geopackage", "GeoPackage", vector_files.detect_geopackages, vector_files.read),
    Reader("shapefile", "shapefile", vector_files.detect_shapefiles, vector_files.read),
    Reader("dota", "DOTA", dota.detect, dota.read),
    Reader("coco", "COCO JSON", coco.detect_above, coco.read_above),
    Reader("yolo", "YOLO", yolo.detect_any_text, yolo.read),
)
FORMAT_NAMES = tuple(dict.fromkeys(reader.name for reader in READERS))

Detected = dict[Reader, list[Path]]


def detect_formats(source: Source) -> Detected:
    """Return each format that is present with its label files, in the order of the table."""
    detected = {}
    for reader in READERS:
        if files := reader.detect(source):
            detected[reader] = files
            # A large JSON file is then not parsed again for each later format.
            claimed = {file for file in files if file.suffix.lower() == ".json"}
            source = replace(source, files=[file for file in source.files if file not in claimed])
    return detected


def choose_reader(detected: Detected, names: Sequence[str]) -> Reader | None:
    """Return the first of the named formats that is present or, if none is named, the first of the table."""
    if names:
        return next((reader for name in names for reader in detected if reader.name == name), None)
    for reader, files in detected.items():
        rivals = [other for other in detected if other.name in reader.yields_to and not is_last_resort(other)]
        if all(len(detected[rival]) <= len(files) for rival in rivals):
            return reader
    return None


def is_last_resort(reader: Reader) -> bool:
    """Return whether the reader accepts files without any sign that they are in its format."""
    return reader is READERS[-1]
