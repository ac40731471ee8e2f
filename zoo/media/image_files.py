"""Opening an image file with the library that reads it whole: tifffile, imagecodecs for deep colour, or Pillow."""

import io
import struct
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from ..errors import ZooError, first_line, require
from ..files import PathLike
from .intensity import Page, white_level
from .mask_bands import MaskSource, mask_file_of, read_mask

MAX_PIXELS = 175_000_000  # just below where Pillow refuses
MAX_WINDOWED_PIXELS = 2_000_000_000  # pycocotools numbers a mask's pixels in 31 bits
MAX_WHOLE_BYTES = 200_000_000  # a TIFF that holds more is read by windows, wherever its parts are enough
SIDEWAYS_ORIENTATIONS = (5, 6, 7, 8)
TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
PNG_DEPTH_AT = 24
PLAIN_MODES = ("L", "LA", "RGB", "RGBA")  # of Pillow's 8-bit modes, those whose values are the bands
PAGED_FORMATS = ("TIFF", "GIF", "PNG", "WEBP", "AVIF")  # a JPEG's or a HEIC's further images are previews
# What the decoders raise for a damaged file.
SIGNS_OF_DAMAGE = (OSError, SyntaxError, ValueError, RuntimeError, EOFError, LookupError, TypeError, struct.error)


class ImageFile:
    """An open file. `orientation` is its EXIF tag, which none of its sizes or pages has had applied yet."""

    def __init__(self, file: IO[bytes], closing: ExitStack, bands: int) -> None:
        self.file = file
        self.path = None if isinstance(file, io.BytesIO) else Path(file.name)
        self.bands = bands
        self.start = file.read(32)
        file.seek(0)
        self.tiff: Any = None
        self.image: Any = None
        if self.start.startswith(TIFF_STARTS):
            self._open_tiff(closing)
        if self.tiff is None:
            self._open_with_pillow(closing)
        self._check_size()

    def _check_size(self) -> None:
        height, width = self.size
        if not (self.has_windows and height * width):
            check_size(height, width)
        elif height * width > MAX_WINDOWED_PIXELS:
            raise ZooError(
                f"an image of {width}×{height} has {height * width / 10**9:.2f} gigapixels, and the limit is "
                f"{MAX_WINDOWED_PIXELS // 10**9}, even in tiles. Cut it into smaller files."
            )

    def _open_tiff(self, closing: ExitStack) -> None:
        require("A TIFF file", "", "tifffile", "imagecodecs")
        from .tiff import Tiff

        tiff = Tiff(self.file, self.path, closing, self.bands)
        if tiff.has_plain_colours:
            self.tiff = tiff
            self.size, self.orientation = tiff.sizes[0], tiff.orientation

    def _open_with_pillow(self, closing: ExitStack) -> None:
        if self.start[4:8] == b"ftyp" and not self.start[8:].startswith(b"avi"):
            require("A HEIC file", "", "pi_heif")
            import pi_heif

            pi_heif.register_heif_opener()
        self.file.seek(0)
        self.image = closing.enter_context(Image.open(self.file))
        self.size = self.image.height, self.image.width
        # Pillow's TIFF reader applies the tag itself.
        self.orientation = 1 if self.image.format == "TIFF" else orientation_of(self.image)

    @property
    def has_windows(self) -> bool:
        """Tells whether a part of the image can be read without the rest."""
        return self.tiff is not None and self.tiff.has_windows

    @property
    def is_large(self) -> bool:
        """Tell whether the file is better read by windows than whole."""
        if not self.has_windows:
            return False
        height, width = self.tiff.sizes[0]
        return height * width > MAX_PIXELS or self.tiff.image_bytes > MAX_WHOLE_BYTES

    @property
    def planes(self) -> list[tuple[int, int]] | None:
        """Return each page's z and t, or None if the file does not name its axes."""
        return self.tiff.planes if self.tiff else None

    @property
    def page_count(self) -> int:
        if self.tiff:
            return len(self.tiff.sizes)
        return getattr(self.image, "n_frames", 1) if self.image.format in PAGED_FORMATS else 1

    @property
    def is_deep(self) -> bool:
        """Tells whether Pillow would keep only the high byte of each value."""
        is_deep_png = self.image.format == "PNG" and self.start[PNG_DEPTH_AT] == 16
        is_deep_ppm = self.start.startswith(b"P6") and self._ppm_white() > 255
        return is_deep_png or is_deep_ppm or (self.image.format == "JPEG2000" and self.image.mode in ("RGB", "RGBA"))

    def _ppm_white(self) -> int:
        tiles = self.image.tile
        return tiles[0].args[-1] if tiles and tiles[0].codec_name == "ppm" else 255

    def pages(self) -> Iterator[Page | Image.Image]:
        """Decode each page in turn. A Pillow image is good only until the next is read."""
        return map(self.page, range(self.page_count))

    @property
    def mask_source(self) -> MaskSource | None:
        """Return where the first page's mask band is, if it has one."""
        if self.tiff and self.tiff.has_mask:
            return self.file.getvalue() if isinstance(self.file, io.BytesIO) else self.path
        return mask_file_of(self.path) if self.path else None

    def page(self, number: int) -> Page | Image.Image:
        """Decode one page."""
        page = self._unmasked_page(number)
        if number or not (mask_source := self.mask_source):
            return page
        page = page if isinstance(page, Page) else page_of_image(page)
        height, width = page.colour.shape[:2]
        return page._replace(mask=read_mask(mask_source, slice(0, height), slice(0, width)))

    def _unmasked_page(self, number: int) -> Page | Image.Image:
        if self.tiff:
            check_size(*self.tiff.sizes[number])
            return self.tiff.page(number)
        if self.is_deep:
            return self._deep_page()
        if number != self.image.tell() and self.image.format in PAGED_FORMATS:
            self.image.seek(number)
        return page_of_image(self.image) if has_deep_mode(self.image) else self.image

    def white(self, of_every_band: bool = False) -> float:
        """Return the value that stands for white in all the pages, by their colours or by every band."""
        pages = (page for page in self.pages() if isinstance(page, Page))
        return white_level(page.as_bands() if of_every_band else page for page in pages)

    def _deep_page(self) -> Page:
        require("An image in deep colour", "", "imagecodecs")
        import imagecodecs

        self.file.seek(0)
        content = self.file.read()
        if self.image.format == "PPM":
            values = np.frombuffer(content, ">u2", 3 * self.size[0] * self.size[1], self.image.tile[0].offset)
            white = self._ppm_white()
            return Page(values.astype(np.uint16).reshape(*self.size, 3), stated_white=None if white == 65535 else white)
        if self.image.format != "PNG":
            return page_of(imagecodecs.jpeg2k_decode(content))
        _, has_tag, bits = content.partition(b"IDAT")[0].partition(b"sBIT")  # the bits that the camera gave
        return page_of(imagecodecs.png_decode(content))._replace(stated_white=2 ** bits[0] - 1 if has_tag else None)


def version_of(path: Path) -> tuple[Path, int, int]:
    """Return a key for caches that changes when the file does."""
    status = path.stat()
    return path.absolute(), status.st_mtime_ns, status.st_size


@contextmanager
def opened(source: PathLike | bytes, bands: int = 0, kind: Callable[..., ImageFile] = ImageFile) -> Iterator[ImageFile]:
    """Open a whole image file. Whatever goes wrong while it is open becomes a ZooError that names it.

    Args:
        source: The file or its content.
        bands: A TIFF of exactly so many pages, whose axes have no names, is one image with these as its bands.
        kind: What makes the open file.
    """
    with naming_image(source), ExitStack() as closing:
        file = io.BytesIO(source) if isinstance(source, bytes) else closing.enter_context(Path(source).open("rb"))
        yield kind(file, closing, bands)


@contextmanager
def naming_image(source: PathLike | bytes) -> Iterator[None]:
    name = f"{len(source)} bytes" if isinstance(source, bytes) else source
    try:
        yield
    except Image.DecompressionBombError:
        raise ZooError(f"{name}: the image is over the limit of {MAX_PIXELS // 10**6} megapixels.") from None
    except UnidentifiedImageError:
        raise ZooError(f"{name}: not an image in a known format. Save it as JPEG or PNG.") from None
    except ZooError as error:
        raise ZooError(f"{name}: {str(error).removeprefix(f'{name}: ')}") from None
    except SIGNS_OF_DAMAGE as error:
        cause = getattr(error, "strerror", None) or f"the image is damaged or cut short ({first_line(error)})."
        raise ZooError(f"{name}: {cause}") from None


def page_of(values: np.ndarray) -> Page:
    """Takes [height, width] or [height, width, bands]. The last of two or four bands is alpha."""
    values = np.atleast_3d(values)
    if values.shape[2] in (2, 4):
        return Page(values[..., :-1], values[..., -1], every_band=values)
    return Page(values[..., :3], bands=values.shape[2], every_band=values)


def has_deep_mode(image: Image.Image) -> bool:
    """Tell whether Pillow's conversion to RGB would clip an image's values to white."""
    return image.mode.startswith("I") or image.mode == "F"


def page_of_image(image: Image.Image) -> Page:
    """Return a Pillow image's bands, or its RGB if its values are no brightness, as those of a palette."""
    is_plain = image.mode in PLAIN_MODES or has_deep_mode(image)
    return page_of(np.array(image if is_plain else image.convert("RGB")))


def orientation_of(image: Image.Image) -> int:
    """Reads the header's tags, which the image keeps from then on. PNG's own method decodes every pixel for more."""
    return Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)


def check_size(height: int, width: int) -> None:
    if not 0 < height * width <= MAX_PIXELS:
        hint = f" With --tile, a tiled TIFF of one page may have {MAX_WINDOWED_PIXELS // 10**9} gigapixels."
        limits = f"an image must have from 1 pixel to {MAX_PIXELS // 10**6} megapixels, not {width}×{height}."
        raise ZooError(limits + hint if height * width else limits)
