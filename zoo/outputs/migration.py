"""Bringing a folder that an earlier release of `predict` wrote into today's form, so that its run can go on.

Version 3 of the journal lacks only the options in `ADDED_IN_VERSION_4`, and version 2 also the hashes of the files that
were written. Version 1 also has whole paths, no hashes of the sources and no lists of files.
Its `results.csv` has fewer columns, and its `yolo` has a mask model's polygons.
A run that began in version 1 keeps those files in a journal of version 2, whose job then has the two keys below.
"""

import csv
import io
import os
import shutil
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from ..earlier import FileGuard
from ..files import atomic, copy_file, files_in, sha256
from ..inference.object_table import OBJECT_COLUMNS
from ..markers import CROPS, DRAWING_SUFFIX, JOURNAL, is_prelabel_folder, signed_jpegs
from .csv_file import csv_header, csv_lines
from .journal import Journal, Line, model_fingerprint, source_key
from .resume import check_hashes, check_prefix, checksum_of, common_suffix_length, edited
from .yolo import Yolo, YoloPolygons

POLYGONS_IN_YOLO = "polygons in yolo"
SHORT_ROWS = "short rows in csv"
ADDED_IN_VERSION_4 = {"duration": None, "tracking": False, "count_line": None}
CSV = "results.csv"
OLD_CSV = ".results.old.csv"  # a copy, until the journal fits the new one


def migrated_job(job: dict[str, Any], version: int) -> dict[str, Any]:
    """Return a journal's job in today's form."""
    if version < 4:
        job = job | ADDED_IN_VERSION_4
    if version > 1:
        return job | model_fingerprint(job["model"] | {"labels": job["list of class names or ids"]})
    _, _, description, weights_hash = job["model"]
    job = job | model_fingerprint(description) | {"drawings": job["pictures"], POLYGONS_IN_YOLO: True, SHORT_ROWS: True}
    return job | {"set of weights": weights_hash} if weights_hash else job


def migrate_folder(guard: FileGuard, job: dict[str, Any], lines: list[Line], sources: dict[str, Path]) -> None:
    """Upgrade the files of a run that began in version 1, with its `job` and `lines`. People's edits are kept."""
    if not job.pop(SHORT_ROWS, False):
        return
    folder = guard.folder
    if (folder / OLD_CSV).is_file():  # an upgrade was interrupted, and begins again
        guard.keep_copies(folder / CSV)
        (folder / OLD_CSV).replace(folder / CSV)
    check_hashes(folder, lines)
    _complete_sources(folder, lines, sources)
    items = [line for line in lines if "id" in line]
    _complete_files(folder, items)
    has_masks = "mask" in job["model"]["spec"]["heads"]
    if job.pop(POLYGONS_IN_YOLO) and has_masks and Yolo.format in job["formats"]:
        _separate_polygons(folder / Yolo.format, folder / YoloPolygons.format)

    with atomic(folder / JOURNAL) as journal_draft, ExitStack() as stack:  # the journal is replaced last
        if items and CSV in items[-1]["lengths"]:
            draft = stack.enter_context(atomic(folder / CSV))
            _add_columns(folder / CSV, draft, items)
            copy_file(folder / CSV, folder / OLD_CSV)
            if "hashes" in lines[-1]:
                lines[-1]["hashes"][CSV] = sha256(draft)
        journal = Journal(journal_draft, job)
        journal.file.begin()
        for line in lines:
            journal.add(line)
    (folder / OLD_CSV).unlink(missing_ok=True)


def _complete_files(folder: Path, items: list[Line]) -> None:
    """Give each line its stem and its crops."""
    crops = defaultdict(list)
    for name in signed_jpegs(folder):
        if name.startswith(f"{CROPS}/"):
            image_stem, _, _ = Path(name).stem.removesuffix(DRAWING_SUFFIX).rpartition("_")
            crops[image_stem].append(name)
    for line in items:
        frame_suffix = "" if line["frame"] is None else f"_{line['frame']:06}"
        line.setdefault("stem", line["name"] + frame_suffix)
        line.setdefault("files", crops[line["stem"]])


def _complete_sources(folder: Path, lines: list[Line], sources: dict[str, Path]) -> None:
    """Give each line its source's key, and the first line of each source its name and hash."""
    for line in lines:
        if "finished" in line:
            line.setdefault("source", line["finished"])
        if "source" in line and Path(line["source"]).is_absolute():
            line["source"] = source_key(Path(line["source"]), folder)

    first_lines = {line["source"]: line for line in reversed(lines) if "id" in line}
    new_by_name = defaultdict(list)
    for key, path in sources.items():
        if key not in first_lines:
            new_by_name[path.name].append(path)
    stopped = (folder / JOURNAL).stat().st_mtime
    for key, line in first_lines.items():
        path = Path(os.path.normpath(folder / key))
        if not path.exists():  # it was moved, if a new source has its name and that of its folder
            common = {new: common_suffix_length(new.as_posix(), key) for new in new_by_name[path.name]}
            candidates = [new for new, length in common.items() if length >= min(2, len(new.parts))]
            path = max(candidates, key=common.__getitem__, default=path)
        line.setdefault("given", path.as_posix())
        if "sha256" not in line:  # a file that is newer than the journal is run again
            is_unchanged = path.is_file() and path.stat().st_mtime <= stopped
            line["sha256"] = sha256(path) if is_unchanged else ""


def _separate_polygons(boxes: Path, polygons: Path) -> None:
    """Rename a YOLO set of polygons, and put the boxes around those in its place. Either step may be done already."""
    if not is_prelabel_folder(polygons) and boxes.exists():
        boxes.rename(polygons)
    if boxes.exists() or not polygons.exists():
        return
    with atomic(boxes) as draft:
        shutil.copytree(polygons, draft)
        for path in files_in(draft / "labels"):
            rows = [row.split() for row in path.read_text(errors="replace").splitlines()]
            text = "".join(" ".join(_as_box(row)) + "\n" for row in rows)
            path.write_text(text, errors="replace", newline="\n")


def _as_box(row: list[str]) -> list[str]:
    """Return a YOLO row with a box in place of its polygon. Any other row stays as it is."""
    try:
        points = np.array(row[1:], float).reshape(-1, 2)
    except ValueError:
        return row
    if len(points) < 3:
        return row
    low, high = points.min(0), points.max(0)
    centre, size = (low + high) / 2, high - low
    return [row[0], *(f"{number:.7g}" for number in (*centre, *size))]


def _add_columns(path: Path, draft: Path, items: list[Line]) -> None:
    """Copy `results.csv` with today's columns, and update the lines' lengths. The columns in units stay empty."""
    last = items[-1]
    check_prefix(path, last, path)
    with path.open("rb") as old, draft.open("wb") as new:
        old.readline()
        new.write(csv_header(OBJECT_COLUMNS))
        for line in items:
            text = old.read(line["lengths"][CSV] - old.tell()).decode(errors="replace")
            rows = csv.reader(io.StringIO(text, newline=""))
            try:
                new.write(csv_lines(map(_with_centre_and_size, rows)))
            except ValueError:
                raise edited(path) from None
            line["lengths"][CSV] = new.tell()
        shutil.copyfileobj(old, new)  # what a kill left, or a person added
    last.setdefault("checksums", {})[CSV] = checksum_of(draft, last["lengths"][CSV])


def _with_centre_and_size(row: list[str]) -> list[Any]:
    *start, x1, y1, x2, y2, mask_area = row
    low, high = np.array([[x1, y1], [x2, y2]], float)
    centre_and_size = np.concatenate([(low + high) / 2, high - low]).round(2)
    cells = [*start, *low.tolist(), *high.tolist(), mask_area, *centre_and_size.tolist()]
    return cells + [None] * (len(OBJECT_COLUMNS) - len(cells))
