"""What a caller may pass as images: paths, folders, glob patterns, videos, addresses, bytes, arrays, and lists."""

import glob
import math
import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice, takewhile
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from PIL import Image

from ..errors import ZooError, require
from ..files import PathLike, files_in
from ..registry.checks import Between
from ..registry.settings import RGB, TransformSettings
from .addresses import Address, is_address
from .bands import BandLayout
from .channels import read_every_page
from .image_files import opened
from .image_parts import ImagePart
from .images import SUFFIXES, ImageSource, OnExtraBands, count_pages, is_image
from .label_images import masks_among
from .video import Frame, frames_of, is_video
from .web import Download, Stream

# Cameras' raw files, and other images that we do not read.
UNREAD_SUFFIXES = {".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2"}
UNREAD_SUFFIXES |= {".dcm", ".czi", ".nd2", ".jxl", ".exr", ".lif", ".vsi", ".mrxs"}
UNREAD_SUFFIXES |= {".bif"}  # a TIFF whose tiles overlap, and which tifffile does not stitch
OME_SUFFIXES = (".tif", ".tiff", ".btf", ".tf2", ".tf8")
RAW_ADVICE = "Save such files as JPEG, PNG or TIFF."
MASK_ADVICE = "Such files are the masks of other images. To run one, name it."
VIDEO_ADVICE = "Only a folder's images are read, so name the video, or use a pattern such as 'folder/*'."

Duration = Annotated[float, Between(0.001, 1e9)]  # seconds


def is_single_image(value: object, transform: TransformSettings = RGB) -> bool:
    """Return whether a model with that transform returns one result for this, and not a list."""
    if isinstance(value, ImagePart):
        return True
    if is_address(value):  # only its server knows
        return False
    if isinstance(value, str | os.PathLike):
        return not _is_pattern(value) and not Path(value).is_dir() and not has_frames(value, transform)
    if isinstance(value, np.ndarray):
        return value.ndim != 4
    if isinstance(value, bytes | bytearray):
        return not has_frames(bytes(value), transform)
    return isinstance(value, Image.Image | Frame)


def has_frames(source: object, transform: TransformSettings = RGB) -> bool:
    """Return whether this is a video, a stream, or an image file of several pages that are not the model's bands."""
    if isinstance(source, Stream) or is_video(source):
        return True
    with suppress(ZooError):  # it is reported when it is read
        return isinstance(source, str | os.PathLike | bytes) and count_pages(source, transform) > 1
    return False


def frames_in(
    source: PathLike | bytes | Stream,
    transform: TransformSettings,
    every: int,
    start: int,
    on_extra_bands: OnExtraBands,
    duration: float = math.inf,
) -> Iterator[Frame]:
    """Yield every `every`-th frame or page from the number `start` on. A video or a stream ends at `duration`."""
    if isinstance(source, Stream):
        _check_takes_video(transform, source.address)
        require(f"The stream {source.address}", "video", "av")
        from .live import stream_frames

        yield from stream_frames(source, every, start, duration)
        return
    path = None if isinstance(source, bytes) else Path(source)
    if path and is_video(path):
        _check_takes_video(transform, path)
        yield from takewhile(lambda frame: float(frame.time or 0) < duration, frames_of(path, every, start))
        return
    pages = read_every_page(source, transform, on_extra_bands)
    for number, image in islice(enumerate(pages), start, None, every):
        yield Frame(image, path, number, address=address_of(source))


def _check_takes_video(transform: TransformSettings, name: Path | Address) -> None:
    if (transform.input_type, transform.input_bands) not in (("uint8", 3), ("uint8", 1)):
        layout = BandLayout(transform.input_bands, transform.input_type)
        raise ZooError(f"{name}: a video's frames are RGB, and the model takes {layout}.")


def address_of(source: object) -> str | None:
    """Return the name of the address that an image or a frame came from, if it came from one."""
    return source.address if isinstance(source, Download | Frame) else None


def iter_sources(images: Any) -> Iterator[ImageSource | Frame]:
    """Flatten any accepted input into single images, videos and multi-page files."""
    is_tensor = hasattr(images, "detach")
    if isinstance(images, bytes | bytearray):
        yield images if isinstance(images, bytes) else bytes(images)
    elif isinstance(images, str | os.PathLike) and not isinstance(images, ImagePart):
        yield from expand_source_path(images)
    elif is_single_image(images):
        yield images
    elif isinstance(images, Iterable) and not is_tensor:
        for entry in images:
            yield from iter_sources(entry)
    else:
        raise ZooError(f"Expected a path, bytes, a Pillow image or a NumPy array, not {type(images).__name__}.")


def expand_source_path(path: PathLike, skipped: Path | None = None) -> list[Path]:
    """Expand a path into a folder's images, the images and videos that a glob pattern matches, or the one file."""
    if Path(path).is_dir():
        return without_extra_band_files(find_images(path, skipped))
    if not _is_pattern(path):
        return [Path(path)]
    matches = sorted(map(Path, glob.glob(os.fspath(path), recursive=True)))  # noqa: PTH207, as it may be absolute
    files = [match for match in matches if is_image(match) or is_video(match)]
    if not files:
        raise ZooError(f"{path}: no such file, and as a pattern it matches no image or video.")
    return without_extra_band_files(files)


def without_extra_band_files(paths: list[Path]) -> list[Path]:
    """Drop each file of an OME-TIFF set that holds only further bands of another listed file's images."""
    listed = {os.path.realpath(path) for path in paths}
    return [path for path in paths if _first_band_file(path) not in listed]


def _first_band_file(path: Path) -> str | None:
    if path.suffix.lower() not in OME_SUFFIXES:
        return None
    with suppress(ZooError), opened(path) as file:  # a fault is reported when the file is read
        if file.tiff and (first := file.tiff.first_band_file):
            return os.path.realpath(first)
    return None


def find_images(folder: PathLike, skipped: Path | None = None) -> list[Path]:
    """Return the images in a folder and below it, in order of name, without hidden ones or the subfolder `skipped`."""
    files = files_in(Path(folder))
    if skipped and Path(folder).resolve() in skipped.resolve().parents:
        root = skipped.resolve()
        files = [path for path in files if root not in path.resolve().parents]
    images = [path for path in files if path.suffix.lower() in SUFFIXES]
    masks = masks_among(images, Path(folder))
    images = sorted(set(images) - set(masks), key=lambda path: path.parts)
    videos = [path for path in files if is_video(path)]
    raw = [path for path in files if path.suffix.lower() in UNREAD_SUFFIXES]
    left_out = ((videos, VIDEO_ADVICE), (raw, RAW_ADVICE), (masks, MASK_ADVICE))
    messages = [_left_out_message(paths, advice) for paths, advice in left_out if paths]
    if not images:
        raise ZooError(" ".join([f"{folder}: holds no images.", *messages]))
    for message in messages:
        warnings.warn(message, stacklevel=2)
    return images


def _left_out_message(paths: list[Path], advice: str) -> str:
    if len(paths) == 1:
        return f"{paths[0]} is left out. {advice}"
    return f"{paths[0]} and {len(paths) - 1} more are left out. {advice}"


def _is_pattern(path: PathLike) -> bool:
    # An existing file of that name comes first.
    return glob.has_magic(os.fspath(path)) and not os.path.lexists(path)
