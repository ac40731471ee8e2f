"""Opening an image file with a library that keeps all its bits and bands: tifffile, imagecodecs or Pillow."""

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
MAX_JPEG_SIDE = 65_500  # the most that libjpeg writes
SIDEWAYS_ORIENTATIONS = (5, 6, 7, 8)
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
PNG_DEPTH_OFFSET = 24
PLAIN_MODES = ("L", "LA", "RGB", "RGBA")  # of Pillow's 8-bit modes, those whose values are the bands
PAGED_FORMATS = ("TIFF", "GIF", "PNG", "WEBP", "AVIF")  # a JPEG's or a HEIC's further images are previews
# What the decoders raise for a damaged file.
DECODER_ERRORS = (OSError, SyntaxError, ValueError, RuntimeError, EOFError, LookupError, TypeError, struct.error)


class ImageFile:
    """An open image file. Its sizes and pages are as stored, before its EXIF `orientation` is applied."""

    def __init__(self, file: IO[bytes], closing: ExitStack, bands: int) -> None:
        self.file = file
        self.path = None if isinstance(file, io.BytesIO) else Path(file.name)
        self.bands = bands
        self.header = file.read(32)
        file.seek(0)
        self.tiff: Any = None
        self.image: Any = None
        if self.header.startswith(TIFF_SIGNATURES):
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
        is_avif = self.header[8:].startswith(b"avi")
        if self.header[4:8] == b"ftyp" and not is_avif:  # HEIC and AVIF share this container, and Pillow reads AVIF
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
        """Return whether a window of the image can be decoded without the rest."""
        return self.tiff is not None and self.tiff.has_windows

    @property
    def is_large(self) -> bool:
        """Return whether the file is better read by windows than whole."""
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
        """Return whether Pillow would keep only the high byte of each value."""
        is_deep_png = self.image.format == "PNG" and self.header[PNG_DEPTH_OFFSET] == 16
        is_deep_ppm = self.header.startswith(b"P6") and self._ppm_white() > 255
        is_colour_jpeg2000 = self.image.format == "JPEG2000" and self.image.mode in ("RGB", "RGBA")
        return is_deep_png or is_deep_ppm or is_colour_jpeg2000

    def _ppm_white(self) -> int:
        """Return the maximum in a PPM's header, which Pillow keeps only as the last argument of its decoder."""
        tiles = self.image.tile
        return tiles[0].args[-1] if tiles and tiles[0].codec_name == "ppm" else 255

    def pages(self) -> Iterator[Page | Image.Image]:
        """Decode each page in turn. A Pillow image is valid only until the next is read."""
        return map(self.page, range(self.page_count))

    @property
    def mask_source(self) -> MaskSource | None:
        """Return where the first page's mask band is, if it has one."""
        if self.tiff and self.tiff.has_mask:
            return self.file.getvalue() if isinstance(self.file, io.BytesIO) else self.path
        return mask_file_of(self.path) if self.path else None

    def page(self, number: int) -> Page | Image.Image:
        """Decode one page. The first comes with its mask band, if it has one."""
        page = self._unmasked_page(number)
        mask_source = self.mask_source if number == 0 else None
        if not mask_source:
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

    def white(self, use_all_bands: bool = False) -> float:
        """Return the white level of all the pages, measured on their colours or on all their bands."""
        pages = (page for page in self.pages() if isinstance(page, Page))
        return white_level(page.as_bands() if use_all_bands else page for page in pages)

    def _deep_page(self) -> Page:
        """Decode a PPM, JPEG 2000 or PNG file with all its bits."""
        require("An image of more than 8 bits", "", "imagecodecs")
        import imagecodecs

        self.file.seek(0)
        content = self.file.read()
        if self.image.format == "PPM":
            height, width = self.size
            values = np.frombuffer(content, ">u2", 3 * height * width, self.image.tile[0].offset)
            rgb = values.astype(np.uint16).reshape(height, width, 3)
            white = self._ppm_white()
            return Page(rgb, tagged_white=None if white == 65535 else white)
        if self.image.format != "PNG":
            return page_of(imagecodecs.jpeg2k_decode(content))
        chunks_before_pixels = content.partition(b"IDAT")[0]
        _, has_tag, significant_bits = chunks_before_pixels.partition(b"sBIT")
        page = page_of(imagecodecs.png_decode(content))
        return page._replace(tagged_white=2 ** significant_bits[0] - 1) if has_tag else page


def version_of(path: Path) -> tuple[Path, int, int]:
    """Return a key for caches that changes when the file does."""
    status = path.stat()
    return path.absolute(), status.st_mtime_ns, status.st_size


@contextmanager
def opened(source: PathLike | bytes, bands: int = 0, kind: Callable[..., ImageFile] = ImageFile) -> Iterator[ImageFile]:
    """Open a whole image file. Whatever goes wrong while it is open becomes a ZooError that names it.

    Args:
        source: The file or its content.
        bands: A TIFF of exactly this many pages, whose axes have no names, is one image with these as its bands.
        kind: The class or factory of the open file.
    """
    with naming_image(source), ExitStack() as closing:
        file = io.BytesIO(source) if isinstance(source, bytes) else closing.enter_context(Path(source).open("rb"))
        yield kind(file, closing, bands)


@contextmanager
def naming_image(source: PathLike | bytes) -> Iterator[None]:
    """Turn errors in reading an image into a ZooError that names it."""
    name = f"{len(source)} bytes" if isinstance(source, bytes) else source
    try:
        yield
    except Image.DecompressionBombError:
        raise ZooError(f"{name}: the image is over the limit of {MAX_PIXELS // 10**6} megapixels.") from None
    except UnidentifiedImageError:
        raise ZooError(f"{name}: not an image in a known format. Save it as JPEG or PNG.") from None
    except ZooError as error:
        raise ZooError(f"{name}: {str(error).removeprefix(f'{name}: ')}") from None
    except DECODER_ERRORS as error:
        cause = getattr(error, "strerror", None) or f"the image is damaged or cut short ({first_line(error)})."
        raise ZooError(f"{name}: {cause}") from None


def page_of(values: np.ndarray) -> Page:
    """Wrap [height, width] or [height, width, bands] in a page. The last of two or four bands is alpha."""
    values = np.atleast_3d(values)
    if values.shape[2] in (2, 4):
        return Page(values[..., :-1], values[..., -1], all_bands=values)
    return Page(values[..., :3], bands=values.shape[2], all_bands=values)


def has_deep_mode(image: Image.Image) -> bool:
    """Return whether Pillow's conversion to RGB would clip an image's values to white."""
    return image.mode.startswith("I") or image.mode == "F"


def page_of_image(image: Image.Image) -> Page:
    """Convert a Pillow image to a page. Modes whose values are not intensities, such as palettes, become RGB."""
    is_plain = image.mode in PLAIN_MODES or has_deep_mode(image)
    return page_of(np.array(image if is_plain else image.convert("RGB")))


def orientation_of(image: Image.Image) -> int:
    """Read the EXIF orientation from the header, which the image then caches. PNG's own method would decode it all."""
    return Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)


def check_size(height: int, width: int) -> None:
    if 0 < height * width <= MAX_PIXELS:
        return
    message = f"an image must have from 1 pixel to {MAX_PIXELS // 10**6} megapixels, not {width}×{height}."
    if height * width:
        gigapixels = MAX_WINDOWED_PIXELS // 10**9
        message += f" With --tile, or tile in Python, a tiled TIFF of one page may have {gigapixels} gigapixels."
    raise ZooError(message)
