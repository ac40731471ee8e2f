"""The files that the last run of `predict` wrote to a folder: which they are, and getting them out of the way."""

from collections.abc import Container, Iterable
from itertools import compress
from pathlib import Path

from ..earlier import FileGuard, hashes_of
from ..markers import JOURNAL, is_prelabel_folder, without_earlier, without_outputs
from .formats import LABEL_FOLDERS
from .journal import Line

VIDEO_DRAFT = ".video.nut"


def without_earlier_outputs(paths: list[Path], folder: Path) -> list[Path]:
    """Drop from `paths` the files that commands wrote in a folder or below it."""
    root = folder.resolve()
    label_folders = {root / name for name in LABEL_FOLDERS if is_prelabel_folder(root / name)}
    real_paths = [path.resolve() for path in paths]
    outside_labels = [path for path in without_earlier(real_paths, root) if label_folders.isdisjoint(path.parents)]
    inputs = set(without_outputs(outside_labels, root))
    return [path for path, real_path in zip(paths, real_paths, strict=True) if real_path in inputs]


def clear_last_run(guard: FileGuard) -> None:
    """Clear the last run's files in every format. A folder of labels moves as a whole, so that it stays usable."""
    folder = guard.folder
    listed = {name.partition("/")[0] for name in guard.last_run}
    label_folders = [name for name in LABEL_FOLDERS if name in listed or is_prelabel_folder(folder / name)]
    others = [name for name in guard.last_run if name.partition("/")[0] not in label_folders]
    # Results go first, so that a half-cleared run cannot resume. The journal goes last, since it lists what is left.
    others.sort(key=lambda name: name.endswith((".jpg", ".mp4")))
    for name in (VIDEO_DRAFT, JOURNAL):
        others.append(name)
        guard.last_run |= hashes_of(folder / name, name)
    _clear(guard, [*label_folders, *(name for name in others if (folder / name).is_file())])


def clear_dropped(guard: FileGuard, lines: list[Line], kept: list[bool], changed: Container[str]) -> None:
    """For a run that resumes, clear the files of the `changed` sources, and delete those that it left unfinished.

    `kept` says for each of the journal's `lines` whether it still holds.
    """
    stale = _files_of(line for line in lines if line.get("source") in changed)
    _clear(guard, (name for name in guard.last_run if name in stale))

    finished = {line["source"] for line in lines if "finished" in line}
    of_unfinished_sources = _files_of(line for line in lines if line.get("source") not in finished)
    begun = _files_of(lines) | {name for name in guard.last_run if name.endswith(".jpg")}
    unfinished = begun - _files_of(compress(lines, kept))
    unfinished |= {name for name in of_unfinished_sources if name.endswith(".mp4")}  # it is made again from its draft
    _clear(guard, (name for name in guard.last_run if name in unfinished), overwrite=True)


def _clear(guard: FileGuard, names: Iterable[str], overwrite: bool = False) -> None:
    """Clear files of the last run, except those that are inputs of this one."""
    paths = [guard.folder / name for name in names]
    guard.clear(*(path for path in paths if not guard.holds_input(path)), overwrite=overwrite)


def _files_of(lines: Iterable[Line]) -> set[str]:
    return {name for line in lines if "id" in line for name in (line["drawing"], *line["files"])}
