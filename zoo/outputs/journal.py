"""The record from which a run of `predict` resumes: a line for the job, and then one for each image or frame."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import ZooError
from ..graph.contract import Contract
from ..markers import JOURNAL
from ..registry.documents import parsed
from ..registry.spec import Spec
from .writer import GrowingFile

FILE = JOURNAL
VERSION = 2
Line = dict[str, Any]


@dataclass
class Progress:
    """What the journal's lines come to. A source is known by its `source_key`."""

    done: set[str] = field(default_factory=set)
    names: dict[str, str] = field(default_factory=dict)  # each source's stem among the outputs
    drawings: dict[str, str] = field(default_factory=dict)  # each source's video or latest drawing
    ids: set[int] = field(default_factory=set)
    highest_id: int = 0
    shown: int = 0
    open_source: str | None = None  # the video or file of pages that was begun and not finished
    open_frames: int = 0  # how many of its frames are done

    def add(self, line: Line) -> None:
        if "finished" in line:
            self.done.add(line["source"])
            self.open_source, self.open_frames = None, 0
        if "id" not in line:
            return
        source = line["source"]
        self.names[source] = line["name"]
        self.drawings[source] = line["drawing"]
        self.highest_id = max(self.highest_id, line["id"])
        self.ids.add(line["id"])
        self.shown += line["shown"]
        if line["frame"] is None:
            self.done.add(source)
        else:
            self.open_source = source
            self.open_frames += 1


class Journal:
    def __init__(self, path: Path, job: dict[str, Any]) -> None:
        """Starts a journal for a `job`, which holds all that decides the results, as plain data."""
        self.file = GrowingFile(path, _encoded({"format_version": VERSION, "job": job}))
        self.progress = Progress()

    def add(self, line: Line) -> None:
        self.file.add(_encoded(line))
        self.progress.add(line)


def model_in_job(contract: Contract, weights_hash: str) -> dict[str, Any]:
    """Gives a job's entries for its model. They hold no path, so that the files can be moved."""
    entries = _results_of(contract.card.to_dict()) | {"set of weights": weights_hash}
    return entries | {"precision": contract.preset.precision, "input size": contract.preset.size}


def source_key(source: Path, folder: Path) -> str:
    """Gives the path as seen from the output folder, which stays the same when a folder above both is renamed."""
    with suppress(ValueError):  # Windows has no way from one drive to another
        return Path(os.path.relpath(source, folder)).as_posix()
    return source.absolute().as_posix()


def read_journal(folder: Path) -> tuple[dict[str, Any], list[Line]]:
    """Gives a folder's job and its lines, in today's form. A kill may have cut the last line short."""
    lines = []
    with (folder / FILE).open("rb") as file, parsed(file.readline(), folder / FILE, VERSION) as start:
        for text in file:
            try:
                line = json.loads(text) if text.endswith(b"\n") else None
            except ValueError:
                line = None
            if not isinstance(line, dict):
                break
            lines.append(line)
        return _from_version_1(start["job"], lines, folder) if start["format_version"] == 1 else (start["job"], lines)


def check_same_job(earlier: dict[str, Any], job: dict[str, Any], folder: Path) -> None:
    """Refuses to resume another job. What an earlier release did not record is taken to be the same."""
    changed = [key for key, value in json.loads(json.dumps(job)).items() if earlier.get(key, value) != value]
    if changed:
        raise ZooError(
            f"{folder}: its run had another {' and '.join(changed)}. Resume it with the same model and options, or "
            "leave out --resume."
        )


def _results_of(description: dict[str, Any]) -> dict[str, Any]:
    # An earlier release's description lacks the settings that are newer, so they are filled in.
    spec = json.loads(json.dumps(Spec.from_dict(description["spec"]).to_dict()))
    model = {"spec": spec, "recommended_threshold": description["recommended_threshold"]}
    return {"model": model, "list of class names or ids": description["labels"]}


def _from_version_1(job: dict[str, Any], lines: list[Line], folder: Path) -> tuple[dict[str, Any], list[Line]]:
    """Migrates a journal that has whole paths, no hashes of the sources, polygons in `yolo` and fewer columns."""
    _, _, description, weights_hash = job["model"]
    job = job | _results_of(description) | {"polygons in yolo": True, "short rows in csv": True}
    job["drawings"] = job["pictures"]
    if weights_hash:
        job["set of weights"] = weights_hash
    for line in lines:
        if whole_path := line.get("source") or line.get("finished"):
            line["source"] = source_key(Path(whole_path), folder)
    return job, lines


def _encoded(line: Line) -> bytes:
    return f"{json.dumps(line)}\n".encode()
