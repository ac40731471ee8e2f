"""A manifest's file, bundled or fetched, with its hash checked."""

import os
import sys
import urllib.request
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path

from ..errors import ZooError
from ..files import digest
from ..registry.catalogue import WEIGHTS, Manifest
from ..version import __version__
from .cache import cache_home

TIMEOUT = 20  # seconds of silence
ATTEMPTS = 3  # in a row that bring nothing new
MIRROR = "RCNN_ZOO_MIRROR"  # the address of a folder that holds the files under their own names
BUNDLED_EXAMPLE = "maskrcnn_resnet18_fpn_lite"


class Unreachable(ZooError):
    """The host gave no file."""


def weights_path(manifest: Manifest) -> Path:
    """Says where the file is, or will be. Downloads share torch's folder, so torchvision's copies are used."""
    if manifest.file:
        return WEIGHTS / manifest.file
    if torch := sys.modules.get("torch"):  # torch.hub.set_dir may have moved it
        hub = Path(torch.hub.get_dir())
    else:
        hub = Path(os.environ.get("TORCH_HOME") or cache_home() / "torch").expanduser() / "hub"
    return hub / "checkpoints" / str(manifest.url).rpartition("/")[2]


def weights_file(manifest: Manifest) -> Path:
    """Gives the checked file. A damaged copy in the cache is fetched again, and an interrupted download goes on."""
    path = weights_path(manifest)
    if _is_whole(path, manifest):
        return path
    if manifest.url is None:
        raise ZooError(f"{path}: the bundled file is missing or fails its checksum. Install rcnn-zoo again.")
    from filelock import FileLock

    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        if not _is_whole(path, manifest):  # another process may have fetched it meanwhile
            mirror = os.environ.get(MIRROR)
            _fetch(manifest, f"{mirror.rstrip('/')}/{path.name}" if mirror else manifest.url, path)
    return path


def _is_whole(path: Path, manifest: Manifest) -> bool:
    algorithm, start = manifest.checksum
    return path.is_file() and digest(path, algorithm).startswith(start)


def _fetch(manifest: Manifest, url: str, path: Path) -> None:
    """A download that fails its checksum is fetched once more. If that is the same, the host has another file."""
    rejected = path.with_name(f"{path.name}.rejected")
    if rejected.exists():
        raise _another_file(manifest, url, rejected)
    if path.exists():
        print(f"{path}: its {_mismatch(manifest, path)}, so it is fetched again.", file=sys.stderr)
    if not manifest.is_permissive:
        print(f"The licence of these weights: {manifest.licence}.", file=sys.stderr)
    part = path.with_name(f".{path.name}.part")
    mismatches = []
    for _ in range(2):
        try:
            _download(url, part)
        except Unreachable as error:
            if path.exists():
                raise Unreachable(f"{path}: checksum error: its {_mismatch(manifest, path)}. {error}") from None
            raise
        if _is_whole(part, manifest):
            part.replace(path)
            return
        if _mismatch(manifest, part) in mismatches:
            raise _another_file(manifest, url, part.replace(rejected))
        mismatches.append(_mismatch(manifest, part))
        part.unlink()
    raise ZooError(f"{url}: checksum error: the download's {mismatches[-1]}. It was damaged twice. Try again.")


def _mismatch(manifest: Manifest, path: Path) -> str:
    algorithm, start = manifest.checksum
    return f"{algorithm} starts {digest(path, algorithm)[: len(start[:8])]}, not {start[:8]}"


def _another_file(manifest: Manifest, url: str, rejected: Path) -> ZooError:
    return ZooError(
        f"{url}: checksum error: the file arrives whole, but its {_mismatch(manifest, rejected)}. It may have been "
        f"replaced or altered. It is kept as {rejected}, and is not fetched again until you delete that."
    )


def _download(url: str, part: Path) -> None:
    """Goes on for as long as the download gets further."""
    print(f"Downloading {url}", file=sys.stderr)
    furthest = failures = 0
    while not _download_the_rest(url, part):
        size = part.stat().st_size
        failures = 0 if size > furthest else failures + 1
        furthest = max(size, furthest)
        if failures == ATTEMPTS:
            raise Unreachable(f"{url}: the download was cut short. Try again: it goes on from where it stopped.")


def _download_the_rest(url: str, part: Path) -> bool:
    """Downloads what the partial file lacks, and tells whether all of it has now arrived."""
    have = part.stat().st_size if part.exists() else 0
    headers = {"User-Agent": f"rcnn-zoo/{__version__}"}  # some hosts refuse Python's own
    if have:
        headers["Range"] = f"bytes={have}-"
    try:
        response = urllib.request.urlopen(urllib.request.Request(url, headers=headers), timeout=TIMEOUT)
    except (OSError, HTTPException, ValueError) as error:
        if have and getattr(error, "code", None) == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return True
        raise Unreachable(
            f"{url} cannot be reached ({getattr(error, 'reason', error)}). Set {MIRROR} to another address, put the "
            f"file in {part.parent} yourself, or use a bundled model, such as {BUNDLED_EXAMPLE}."
        ) from None
    is_resumed = response.status == HTTPStatus.PARTIAL_CONTENT  # a host may send the whole file all the same
    with response, part.open("ab" if is_resumed else "wb") as file:
        length = response.headers.get("Content-Length")
        size = file.tell() + int(length) if length else 0
        while True:
            try:
                chunk = response.read1(1 << 20)
            except (OSError, HTTPException):
                return False
            if not chunk:
                return file.tell() >= size
            before = file.tell()
            file.write(chunk)
            _show_progress(before, file.tell(), size)


def _show_progress(before: int, received: int, size: int) -> None:
    """Rewrites one line. A library's bar would be one more package for torch.hub's users to install."""
    if size and 100 * received // size > 100 * before // size:
        end = "\n" if received >= size else ""
        print(f"\r{received / 1e6:.0f} of {size / 1e6:.0f} MB", end=end, file=sys.stderr, flush=True)
