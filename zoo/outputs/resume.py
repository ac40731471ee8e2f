"""Taking up a stopped run: which of its results still hold, and its files with those alone."""

import os
import zlib
from contextlib import ExitStack
from functools import cache, partial
from itertools import takewhile
from pathlib import Path

from ..errors import ZooError
from ..files import atomic, sha256
from .earlier import move_to_earlier
from .journal import FILE, Journal, Line
from .writer import GrowingFile, Writer

CHUNK_BYTES = 1 << 20


def check_unedited(folder: Path, writers: list[Writer], lines: list[Line]) -> None:
    """Refuses to undo an edit. After a kill, what may or may not be an edit is copied to `earlier`."""
    hashes = lines[-1].get("hashes") if lines else None
    for name, digest in (hashes or {}).items():
        if (folder / name).is_file() and sha256(folder / name) != digest:
            raise _edited(folder / name)
    last = next((line for line in reversed(lines) if "id" in line), {})
    doubtful = [path for writer in writers for path in writer.shared_files]
    for file in (file for writer in writers for file in writer.growing if last):
        length = last["lengths"][file.path.name]
        if not file.path.is_file() or file.path.stat().st_size < length:
            raise ZooError(f"{file.path}: was removed or shortened since the run stopped, so it cannot be resumed.")
        if "checksums" in last and last["checksums"][file.path.name] != _checksum(file.path, length):
            raise _edited(file.path)
        if file.path in doubtful and file.path.stat().st_size == length + len(file.end):
            doubtful.remove(file.path)
    if hashes is None:
        move_to_earlier(folder, [], "The files as the stopped run left them are", copied=doubtful)


def match_sources(folder: Path, lines: list[Line], sources: dict[str, Path]) -> set[str]:
    """Gives each line the present key of its source, which may have moved. Returns the keys of those that changed."""
    digest = cache(lambda key: sha256(sources[key]) if sources[key].is_file() else None)
    first_lines = {line["source"]: line for line in reversed(lines) if "id" in line}
    matches = {key: key for key in first_lines if key in sources}
    lost = {key: line for key, line in first_lines.items() if not Path(os.path.normpath(folder / key)).exists()}
    if lost:
        matches = _moved(lost, {key: path for key, path in sources.items() if key not in matches}) | matches

    changed = set()
    for key, present in matches.items():
        if digest(present) is None:
            continue
        # Version 1 of the journal has no hashes, so there a file that is newer than the journal is run again.
        is_newer = (
            "sha256" not in first_lines[key] and sources[present].stat().st_mtime > (folder / FILE).stat().st_mtime
        )
        if is_newer or digest(present) != first_lines[key].setdefault("sha256", digest(present)):
            changed.add(present)
    for line in lines:
        if "source" in line:
            line["source"] = matches.get(line["source"], line["source"])
    return changed


def _moved(lost: dict[str, Line], new: dict[str, Path]) -> dict[str, str]:
    """Pairs sources that are gone with new ones: by their content, or else by the name that the command was given."""
    by_content: dict[str, list[str]] = {}
    by_name: dict[str, list[str]] = {}
    for key, path in new.items():
        if path.is_file():
            by_content.setdefault(sha256(path), []).append(key)
            by_name.setdefault(path.name, []).append(key)

    pairs: dict[str, str] = {}
    free = set(new)
    for by_hash in (True, False):
        for key, line in lost.items():
            candidates = by_content.get(line.get("sha256", ""), []) if by_hash else by_name.get(Path(key).name, [])
            if not by_hash:
                candidates = [each for each in candidates if _is_named_alike(new[each], key, line)]
            candidates = [each for each in candidates if each in free]
            if candidates and key not in pairs:
                pairs[key] = max(candidates, key=partial(_shared_ending, key))
                free.remove(pairs[key])
    return pairs


def _is_named_alike(source: Path, key: str, line: Line) -> bool:
    # Version 1 of the journal lacks the name as it was given, so there the file's folder must have the same name.
    if "given" in line:
        return source.as_posix() == line["given"]
    return _shared_ending(source.as_posix(), key) >= min(2, len(source.parts))


def _shared_ending(first: str, second: str) -> int:
    """Counts the parts at the end of two paths that are equal."""
    pairs = zip(first.split("/")[::-1], second.split("/")[::-1], strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def rewrite(journal: Journal, files: list[GrowingFile], lines: list[Line], kept: list[bool]) -> None:
    """Writes the journal and the growing files anew, with what the `kept` lines stand for."""
    everything = [journal.file, *files]  # the journal is replaced last
    paths = [file.path for file in everything]
    with ExitStack() as stack:
        for file in everything:
            file.path = stack.enter_context(atomic(file.path))
            file.begin()
        stack.callback(_restore_paths, everything, paths)
        has_items = any("id" in line for line in lines)
        earlier = {path.name: stack.enter_context(path.open("rb")) for path in paths[1:] if has_items}
        named = dict(zip(earlier, files, strict=False))
        for name, file in named.items():
            earlier[name].seek(len(file.start))
        for line, is_kept in zip(lines, kept, strict=True):
            for name, end in line.get("lengths", {}).items():
                content = earlier[name].read(end - earlier[name].tell())
                if is_kept:
                    named[name].add(content.removeprefix(named[name].separator))
            if is_kept and "source" in line:
                journal.add(line | state_of(named) if "id" in line else line)


def state_of(files: dict[str, GrowingFile]) -> Line:
    """Gives a line's entries for the growing files, which are listed by name."""
    lengths = {name: file.length for name, file in files.items()}
    return {"lengths": lengths, "checksums": {name: file.checksum for name, file in files.items()}}


def _restore_paths(files: list[GrowingFile], paths: list[Path]) -> None:
    for file, path in zip(files, paths, strict=True):
        file.path = path


def _checksum(path: Path, length: int) -> int:
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(min(CHUNK_BYTES, length - file.tell())):
            checksum = zlib.crc32(chunk, checksum)
    return checksum


def _edited(path: Path) -> ZooError:
    return ZooError(f"{path}: was edited since the run stopped, and resuming would undo that.")
