"""Resuming a stopped run: finding which of its results still hold, and rewriting its files with only those."""

import os
import sys
import zlib
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache, partial
from itertools import takewhile
from pathlib import Path

from ..earlier import FileGuard
from ..errors import ZooError
from ..files import atomic, sha256
from ..markers import Written
from ..media.addresses import Address, origin_in
from ..media.web import fingerprint_of, open_address
from ..text import plural
from .journal import Journal, Line, Source
from .writer import GrowingFile, Writer

CHUNK_BYTES = 1 << 20
START_AGAIN = "Restore it, or leave out --resume to start again."
Fingerprinter = Callable[[Address], str | None]


def check_unedited(guard: FileGuard, writers: list[Writer], lines: list[Line]) -> None:
    """Refuse to undo an edit. After a kill, what may or may not be an edit is copied to `earlier`."""
    check_hashes(guard.folder, lines)
    doubtful = [path for writer in writers for path in writer.shared_files]
    last_item = _last_item(lines)
    writers_with_results = writers if last_item else []
    for writer in writers_with_results:
        if not writer.target.exists():
            raise _removed(writer.target)
        for file in writer.growing:
            with file.as_appended() as content:
                check_prefix(file.path, last_item, content)
                size = content.stat().st_size
            if file.path in doubtful and size == last_item["lengths"][file.path.name] + len(file.end):
                doubtful.remove(file.path)
    if not lines or "hashes" not in lines[-1]:
        guard.keep_copies(*doubtful)


def check_hashes(folder: Path, lines: list[Line]) -> None:
    """Refuse result files that differ from those that a run left, if it ended cleanly."""
    hashes = lines[-1].get("hashes", {}) if lines else {}
    checksums = _last_item(lines).get("checksums", {})
    for name, digest in hashes.items():
        path = folder / name
        if not path.is_file() or sha256(path) == digest:
            continue
        # A `rewrite` that stopped before it replaced the journal has left a CSV file with all its columns.
        if checksum_of(path, path.stat().st_size) != checksums.get(name):
            raise edited(path)


def check_prefix(path: Path, line: Line, content: Path) -> None:
    """Refuse the growing file at `path` if its `content` no longer begins with what it held at this journal line."""
    length = line["lengths"][path.name]
    if not content.is_file() or content.stat().st_size < length:
        raise _removed(path)
    if line.get("checksums", {}).get(path.name) not in (None, checksum_of(content, length)):
        raise edited(path)


def _last_item(lines: list[Line]) -> Line:
    return next((line for line in reversed(lines) if "id" in line), {})


def match_sources(folder: Path, lines: list[Line], sources: dict[str, Source], duration: float | None) -> set[str]:
    """Give each line the present key of its source, which may have moved. Return the keys of those that changed."""
    first_lines = {line["source"]: line for line in reversed(lines) if "id" in line}
    matches = {key: key for key in first_lines if key in sources}
    of_files = {key: line for key, line in first_lines.items() if "address" not in line}
    lost = {key: line for key, line in of_files.items() if not Path(os.path.normpath(folder / key)).exists()}
    if lost:
        new = {key: path for key, path in sources.items() if key not in matches and isinstance(path, Path)}
        matches = _match_moved(lost, new) | matches
    fingerprint = cache(_fingerprint)
    left_out = {key: line for key, line in first_lines.items() if "address" in line and key not in sources}
    added = [source for key, source in sources.items() if key not in matches and isinstance(source, Address)]
    matches |= _match_addresses(left_out, added, fingerprint)
    for line in lines:
        if "source" in line:
            line["source"] = matches.get(line["source"], line["source"])
    return {
        new_key
        for key, new_key in matches.items()
        if _has_changed(sources[new_key], first_lines[key], duration, fingerprint)
    }


def _has_changed(source: Source, first_line: Line, duration: float | None, fingerprint: Fingerprinter) -> bool:
    """Return whether a source is there and has other content, or is a video at an address with another `duration`.

    An address whose content cannot be recognised counts as changed.
    """
    digest = first_line["sha256"]
    if not isinstance(source, Address):
        return source.is_file() and sha256(source) != digest
    if "live" in first_line or fingerprint(source) is None:
        return False
    return not digest or fingerprint(source) != digest or first_line.get("duration", duration) != duration


def _fingerprint(address: Address) -> str | None:
    """Return the fingerprint of what an address holds now, or None if it cannot be opened."""
    with suppress(ZooError):
        return fingerprint_of(open_address(address))
    return None


def _match_addresses(left_out: dict[str, Line], added: list[Address], fingerprint: Fingerprinter) -> dict[str, str]:
    """Pair addresses that are no longer inputs with new ones that hold the same content on the same host.

    A signed URL changes each time that it is issued. A live source is never paired: nothing tells a new token from
    another channel.
    """
    unpaired: dict[str, dict[str, list[str]]] = {}  # by origin, then by fingerprint
    for key, line in left_out.items():
        if line["sha256"] and "live" not in line:
            unpaired.setdefault(origin_in(key), {}).setdefault(line["sha256"], []).append(key)

    pairs = {}
    for address in added:
        by_content = unpaired.get(origin_in(address.name))
        if by_content and (digest := fingerprint(address)) and digest in by_content:
            pairs[by_content[digest].pop()] = address.name
            if not by_content[digest]:
                del by_content[digest]
    if pairs:
        inputs = plural(len(pairs), "input")
        print(f"note: recognised {inputs} at a new address. The results so far keep their names.", file=sys.stderr)
    if len(added) > len(pairs) and any("live" in line for line in left_out.values()):
        print("note: a live address that differs in any part is a new source, with its own results.", file=sys.stderr)
    return pairs


def _match_moved(lost: dict[str, Line], new: dict[str, Path]) -> dict[str, str]:
    """Pair missing sources with new ones: by their content, or else by the path on the command line."""
    by_content: dict[str, list[str]] = {}
    by_name: dict[str, list[str]] = {}
    for key, path in new.items():
        if path.is_file():
            by_content.setdefault(sha256(path), []).append(key)
            by_name.setdefault(path.as_posix(), []).append(key)

    pairs: dict[str, str] = {}
    unmatched = set(new)
    for field, index in (("sha256", by_content), ("given", by_name)):
        for key, line in lost.items():
            candidates = [new_key for new_key in index.get(line[field], []) if new_key in unmatched]
            if candidates and key not in pairs:
                pairs[key] = max(candidates, key=partial(common_suffix_length, key))
                unmatched.remove(pairs[key])
    return pairs


def common_suffix_length(first: str, second: str) -> int:
    """Count the equal parts at the end of two paths."""
    pairs = zip(first.split("/")[::-1], second.split("/")[::-1], strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def rewrite(journal: Journal, files: list[GrowingFile], lines: list[Line], kept: list[bool], written: Written) -> None:
    """Write the journal and the growing files anew, with what the `kept` lines stand for and the files' hashes."""
    all_files = [journal.file, *files]  # the journal is replaced last
    paths = [file.path for file in all_files]
    by_name = {file.path.name: file for file in files} if _last_item(lines) else {}
    with ExitStack() as stack:
        contents = {name: stack.enter_context(file.as_appended()) for name, file in by_name.items()}
        for file in all_files:  # each points at its draft until the end
            file.path = stack.enter_context(atomic(file.path))
            file.begin()
        stack.callback(_restore_paths, all_files, paths)
        journal.add({"written": written})
        old_files = {name: stack.enter_context(path.open("rb")) for name, path in contents.items()}
        for name, file in by_name.items():
            old_files[name].seek(len(file.start))
        for line, is_kept in zip(lines, kept, strict=True):
            for name, end in line.get("lengths", {}).items():
                content = old_files[name].read(end - old_files[name].tell())
                if is_kept:
                    by_name[name].add(content.removeprefix(by_name[name].separator))
            if is_kept and "source" in line:
                journal.add(line | lengths_and_checksums(by_name) if "id" in line else line)


def lengths_and_checksums(files: dict[str, GrowingFile]) -> Line:
    """Return a line's entries for the growing files, which are listed by name."""
    lengths = {name: file.length for name, file in files.items()}
    return {"lengths": lengths, "checksums": {name: file.checksum for name, file in files.items()}}


def _restore_paths(files: list[GrowingFile], paths: list[Path]) -> None:
    for file, path in zip(files, paths, strict=True):
        file.path = path


def checksum_of(path: Path, length: int) -> int:
    """Return the CRC-32 of a file's first `length` bytes."""
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(min(CHUNK_BYTES, length - file.tell())):
            checksum = zlib.crc32(chunk, checksum)
    return checksum


def edited(path: Path) -> ZooError:
    return ZooError(f"{path}: was edited since the run stopped, and resuming would undo that. {START_AGAIN}")


def _removed(path: Path) -> ZooError:
    return ZooError(f"{path}: was removed or shortened since the run stopped, so it cannot be resumed. {START_AGAIN}")
