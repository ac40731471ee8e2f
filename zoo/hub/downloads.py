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
ATTEMPTS = 3
BUNDLED_EXAMPLE = "maskrcnn_resnet18_fpn_lite"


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
            _fetch(manifest, manifest.url, path)
    return path


def _is_whole(path: Path, manifest: Manifest) -> bool:
    algorithm, start = manifest.checksum
    return path.is_file() and digest(path, algorithm).startswith(start)


def _fetch(manifest: Manifest, url: str, path: Path) -> None:
    if not manifest.is_permissive:
        print(f"The licence of these weights: {manifest.licence}.", file=sys.stderr)
    print(f"Downloading {url}", file=sys.stderr)
    part = path.with_name(f".{path.name}.part")
    if not any(_download_the_rest(url, part) for _ in range(ATTEMPTS)):
        raise ZooError(f"{url}: the download was cut short. Try again: it goes on from where it stopped.")
    if not _is_whole(part, manifest):
        algorithm, start = manifest.checksum
        found = digest(part, algorithm)[: len(start[:8])]
        part.unlink()
        raise ZooError(
            f"{url}: checksum error: the download's {algorithm} starts {found}, not {start[:8]}. It was damaged or "
            "altered, and was not kept. Try again."
        )
    part.replace(path)


def _download_the_rest(url: str, part: Path) -> bool:
    """Downloads what the partial file lacks, and tells whether all of it has now arrived."""
    have = part.stat().st_size if part.exists() else 0
    headers = {"User-Agent": f"rcnn-zoo/{__version__}"}  # some hosts refuse Python's own
    if have:
        headers["Range"] = f"bytes={have}-"
    try:
        response = urllib.request.urlopen(urllib.request.Request(url, headers=headers), timeout=TIMEOUT)
    except (OSError, HTTPException) as error:
        if have and getattr(error, "code", None) == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return True
        raise ZooError(
            f"{url} cannot be reached ({getattr(error, 'reason', error)}). Put the file in {part.parent} yourself, "
            f"or use a bundled model, which needs no download, such as {BUNDLED_EXAMPLE}."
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
