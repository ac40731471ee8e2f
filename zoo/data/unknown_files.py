"""Files that may hold labels, whether or not a reader knows their format."""

import re
from pathlib import Path

from ..markers import JOURNAL
from .source import Source
from .values import name_key

LABEL_SUFFIXES = [".json", ".jsonl", ".ndjson", ".xml", ".txt", ".csv", ".tsv", ".xlsx", ".ods", ".mat", ".npy"]
LABEL_SUFFIXES += [".npz", ".pkl", ".h5", ".roi", ".zip", ".qpdata", ".kml", ".gml", ".fgb", ".parquet", ".tfrecord"]
RESULT_FILES = ("results.json", "results.csv", "counts.csv")  # predict's
NO_LABELS = re.compile(r"^(readme|licen[cs]e|_?classes\.|notes\.json)|\.(aux|shp)\.xml$", re.IGNORECASE)
LABEL_ENDING = re.compile(r"[-_. ](seg|rois?|roiset|labels?|annotations?|gt)$")


def unknown_files(source: Source) -> list[Path]:
    """Return the files that may hold labels, going by their suffix."""
    files = [file for file in source.with_suffix(*LABEL_SUFFIXES) if not NO_LABELS.search(file.name)]
    return [file for file in files if not (file.name in RESULT_FILES and file.with_name(JOURNAL).exists())]


def image_stems_of(file: Path) -> set[str]:
    """Return the stems of the images that a file may be named after: `a` for `a.jpg.json` and for `a_seg.npy`."""
    stem = name_key(file.stem)
    return {stem, Path(stem).stem, LABEL_ENDING.sub("", stem)}
