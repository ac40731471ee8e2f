"""The record from which a run of `predict` resumes, and which says what it wrote.

The first line holds the job. Each image or frame gets a line with an `id`, and each video a last one that says
`finished`. Lines with `written` hold the hashes of files, and a run that ends cleanly adds one with the `hashes`
of those that hold all the results.

A live source's frames have `live`: their time, and the clock when they were written. Such a source is never done, and
each run that reads it has a video and a `finished` line of its own. With tracking, a line has its `highest_track_id`.
With a line to count at, it has its `crossings`, and the `positions` from which a run that resumes counts on.
"""

import json
import os
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import ZooError
from ..graph.contract import Contract
from ..media.addresses import Address
from ..registry.spec import Spec
from .writer import GrowingFile

VERSION = 4
Line = dict[str, Any]
Source = Path | Address


@dataclass
class Progress:
    """The state that the journal's lines add up to. A source is identified by its `source_key`."""

    done: set[str] = field(default_factory=set)
    names: dict[str, str] = field(default_factory=dict)  # each source's stem among the outputs
    drawings: dict[str, str] = field(default_factory=dict)  # each source's video or latest drawing
    image_ids: set[int] = field(default_factory=set)
    frame_ids: list[range] = field(default_factory=list)  # as runs, since a live source's frames have no end
    last_live: dict[str, Line] = field(default_factory=dict)  # the line of each live source's latest frame
    highest_id: int = 0
    shown: int = 0  # how many confident detections were written
    highest_track_id: int = 0
    crossings: Counter[tuple[str, str]] = field(default_factory=Counter)  # by class name and direction
    positions: list[Any] = field(default_factory=list)  # of the tracks at the last line
    open_source: str | None = None  # the video or file of pages that was begun and not finished
    open_frames: int = 0  # how many of its frames are done

    def add(self, line: Line) -> None:
        if "finished" in line:
            if line["source"] not in self.last_live:
                self.done.add(line["source"])
            self.open_source, self.open_frames = None, 0
            self.positions = []
        if "id" not in line:
            return
        source = line["source"]
        self.names[source] = line["name"]
        self.drawings[source] = line["drawing"]
        self.highest_id = max(self.highest_id, line["id"])
        self.shown += line["shown"]
        self.highest_track_id = max(self.highest_track_id, line.get("highest_track_id", 0))
        self.crossings.update(map(tuple, line.get("crossings", ())))
        self.positions = line.get("positions", [])
        if "live" in line:
            self.last_live[source] = line
        if line["frame"] is None:
            self.image_ids.add(line["id"])
            self.done.add(source)
        else:
            self._add_frame_id(line["id"])
            self.open_source = source
            self.open_frames += 1

    @property
    def is_open_source_live(self) -> bool:
        return self.open_source in self.last_live

    def has_id(self, number: int) -> bool:
        return number in self.image_ids or any(number in ids for ids in self.frame_ids)

    def _add_frame_id(self, number: int) -> None:
        follows_last = self.frame_ids and self.frame_ids[-1].stop == number
        start = self.frame_ids.pop().start if follows_last else number
        self.frame_ids.append(range(start, number + 1))


class Journal:
    def __init__(self, path: Path, job: dict[str, Any]) -> None:
        """Start a journal for a `job`, which holds everything that decides the results, as plain data."""
        self.file = GrowingFile(path, _encoded({"format_version": VERSION, "job": job}))
        self.progress = Progress()

    def add(self, line: Line) -> None:
        self.file.add(_encoded(line))
        self.progress.add(line)


def model_in_job(contract: Contract, weights_hash: str) -> dict[str, Any]:
    """Return a job's entries for its model. They hold no path, so that the files can be moved."""
    entries = model_fingerprint(contract.metadata.to_dict()) | {"set of weights": weights_hash}
    return entries | {"precision": contract.preset.precision, "input size": contract.preset.size}


def source_key(source: Source, folder: Path) -> str:
    """Return an address's name, or a path as seen from the output folder, which survives a move of both."""
    if isinstance(source, Address):
        return source.name
    with suppress(ValueError):  # Windows has no way from one drive to another
        return Path(os.path.relpath(source, folder)).as_posix()
    return source.absolute().as_posix()


def check_same_job(earlier: dict[str, Any], job: dict[str, Any], folder: Path) -> None:
    """Refuse to resume a different job. What an earlier release did not record is assumed to be the same."""
    as_stored = json.loads(json.dumps(job))
    changed = [key for key, value in as_stored.items() if earlier.get(key, value) != value]
    if changed:
        raise ZooError(
            f"{folder}: its run had another {' and '.join(changed)}. Resume it with the same model and options, or "
            "leave out --resume."
        )


def model_fingerprint(description: dict[str, Any]) -> dict[str, Any]:
    """Return the parts of a model's description that decide its results, with defaults for missing settings."""
    full_spec = Spec.from_dict(description["spec"]).to_dict()
    spec = json.loads(json.dumps(full_spec))
    model = {"spec": spec, "recommended_threshold": description["recommended_threshold"]}
    return {"model": model, "list of class names or ids": description["labels"]}


def _encoded(line: Line) -> bytes:
    return f"{json.dumps(line)}\n".encode()
