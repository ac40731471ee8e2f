"""A manifest's file, bundled or fetched, with its hash checked."""

import hashlib
import os
import sys
import urllib.request
from http.client import HTTPException
from pathlib import Path

from ..errors import ZooError
from ..files import atomic, sha256
from ..registry.catalogue import WEIGHTS, Manifest
from .cache import cache_home

TIMEOUT = 20  # seconds of silence
BUNDLED_EXAMPLE = "maskrcnn_resnet18_fpn_lite"


def weights_path(manifest: Manifest) -> Path:
    """Where the file is, or will be. Downloads share torch's folder, so torchvision's copies are used."""
    if manifest.file:
        return WEIGHTS / manifest.file
    if "torch" in sys.modules:  # torch.hub.set_dir may have moved it
        hub = Path(sys.modules["torch"].hub.get_dir())
    else:
        hub = Path(os.environ.get("TORCH_HOME") or cache_home() / "torch").expanduser() / "hub"
    return hub / "checkpoints" / str(manifest.url).rpartition("/")[2]


def weights_file(manifest: Manifest) -> Path:
    """The checked file. A damaged copy in the cache is fetched again."""
    path = weights_path(manifest)
    if path.is_file() and sha256(path).startswith(manifest.sha256):
        return path
    if manifest.url is None:
        raise ZooError(f"{path}: the bundled file is missing or fails its checksum. Install rcnn-zoo again.")
    # Each process writes its own draft, so two at once end with one good file.
    with atomic(path) as draft:
        digest = _download(manifest.url, draft)
        if not digest.startswith(manifest.sha256):
            raise ZooError(
                f"{manifest.url}: checksum error: the download's SHA-256 starts {digest[:8]}, not "
                f"{manifest.sha256[:8]}. It was cut short or altered, and was not kept. Try again."
            )
    return path


def _download(url: str, path: Path) -> str:
    """Gives the SHA-256 of what arrived."""
    digest = hashlib.sha256()
    try:
        response = urllib.request.urlopen(url, timeout=TIMEOUT)
    except (OSError, HTTPException) as error:
        raise ZooError(
            f"{url} cannot be reached ({getattr(error, 'reason', error)}). Put the file in {path.parent} yourself, "
            f"or use a bundled model, which needs no download, such as {BUNDLED_EXAMPLE}."
        ) from None
    size = int(response.headers.get("Content-Length") or 0)
    print(f"Downloading {url}", file=sys.stderr)
    with response, path.open("wb") as file:
        while True:
            try:
                chunk = response.read(1 << 20)
            except (OSError, HTTPException):
                break  # the checksum reports it
            if not chunk:
                break
            file.write(chunk)
            digest.update(chunk)
            _show_progress(file.tell(), size)
    return digest.hexdigest()


def _show_progress(received: int, size: int) -> None:
    """One line that is rewritten. A library's bar would be one more package for torch.hub's users to install."""
    if size:
        end = "\n" if received >= size else ""
        print(f"\r{received / 1e6:.0f} of {size / 1e6:.0f} MB", end=end, file=sys.stderr, flush=True)
