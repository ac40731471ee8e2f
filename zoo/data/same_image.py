"""Finding the earlier images that a file is an exact copy of."""

import hashlib
import io
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, JpegImagePlugin

from ..media.channels import stored_page
from ..media.image_files import opened
from ..media.images import read_image
from ..media.large_images import large_tiff
from .band_ranges import layout_of
from .image_hashes import file_hash
from .records import Record

MAX_ENCODINGS = 4  # that are tried for one name. A tool saves all its copies alike, and a camera's are no copies.

Encoding = tuple[Any, ...]  # a JPEG's mode, subsampling and quantisation tables


class EarlierImages:
    """The images of the earlier rounds of labels. Each is decoded only if a later file has its name and size."""

    def __init__(self, records: Sequence[Record]) -> None:
        self._by_content = defaultdict(list)
        self._by_name = defaultdict(list)
        for record in records:
            self._by_content[_content_key(record)].append(record)
            self._by_name[_name_key(record)].append(record)
        # By name, then by JPEG encoding (None for the pixels as they are), then by hash. It is filled on demand.
        self._by_pixels: dict[tuple, dict[Encoding | None, dict[bytes, list[Record]]]] = defaultdict(dict)

    def same_files(self, later: Record) -> list[Record]:
        """Return the records whose files have the same bytes, under any name."""
        return self._by_content.get(_content_key(later), [])

    def has_name_match(self, later: Record) -> bool:
        """Return whether an earlier image has this one's name and size."""
        return _name_key(later) in self._by_name

    def originals(self, later: Record) -> list[Record]:
        """Return the records of the same name and size whose pixels match, as they are or after this JPEG encoding."""
        if not self.has_name_match(later) or large_tiff(later.source):
            return []
        by_encoding = self._by_pixels[_name_key(later)]
        digest = _pixel_hash(later, None)
        for encoding in dict.fromkeys((None, _jpeg_encoding(later))):
            if encoding not in by_encoding and len(by_encoding) <= MAX_ENCODINGS:
                by_encoding[encoding] = defaultdict(list)
                for record in self._by_name[_name_key(later)]:
                    by_encoding[encoding][_pixel_hash(record, encoding)].append(record)
            if originals := by_encoding.get(encoding, {}).get(digest):
                return originals
        return []


def _content_key(record: Record) -> tuple[str, int]:
    return file_hash(record.path), record.page or 0


def _name_key(record: Record) -> tuple[str, int, int, int]:
    return record.path.stem, record.page or 0, record.height, record.width


def _jpeg_encoding(record: Record) -> Encoding | None:
    with opened(record.path) as file:
        if not isinstance(file.image, JpegImagePlugin.JpegImageFile) or file.image.mode not in ("L", "RGB"):
            return None
        tables = tuple(tuple(table) for table in file.image.quantization.values())
        return file.image.mode, JpegImagePlugin.get_sampling(file.image), tables


def _pixel_hash(record: Record, encoding: Encoding | None) -> bytes:
    """Hash an image's pixels: as they are, or as they are after being saved as a JPEG."""
    if large_tiff(record.source):
        return b""
    if encoding:
        mode, subsampling, tables = encoding
        saved = io.BytesIO()
        image = Image.fromarray(read_image(record.source)).convert(mode)
        image.save(saved, "JPEG", subsampling=subsampling, qtables=[list(table) for table in tables])
        pixels = read_image(saved.getvalue())
    elif layout_of(record.path).is_photo:
        pixels = read_image(record.source)
    else:
        pixels = stored_page(record.source).stored
    return hashlib.sha256(np.ascontiguousarray(pixels).data).digest()
