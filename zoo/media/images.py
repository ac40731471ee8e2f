"""Reading images of any supported format as upright 8-bit RGB."""

import io
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image, TiffImagePlugin

from ..errors import ZooError
from ..files import PathLike
from ..registry.settings import RGB, TransformSettings
from .image_files import (
    SIDEWAYS_ORIENTATIONS,
    ImageFile,
    check_size,
    has_deep_mode,
    orientation_of,
    page_of,
    page_of_image,
)
from .image_parts import PartOfFile, opened_image
from .intensity import Page, PixelRange, opaque_share, range_of, to_8_bits
from .tiff_windows import windows_of

ImageSource = PathLike | bytes | Image.Image | np.ndarray
OnExtraBands = Callable[[int], None] | None  # called with an image's number of bands, if that is over three

STRIP_PIXELS = 4_000_000
MAX_ARRAY_BANDS = 32
PLAIN_FORMATS = (("JPEG", ".jpg"), ("JPEG", ".jpeg"), ("PNG", ".png"))
# The transpose that makes an image upright, for each value of its EXIF orientation tag.
UPRIGHT_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".gif", ".avif", ".jp2"}
    | {".ppm", ".pgm", ".heic", ".heif", ".hif", ".btf", ".tf2", ".tf8", ".geotiff"}
    | {".svs", ".ndpi", ".scn", ".qptiff", ".ptif", ".ptiff", ".lsm", ".stk"}  # scanners' and microscopes' TIFFs
)


def is_image(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.name.startswith(".") and path.is_file()


def read_image(
    source: ImageSource, on_extra_bands: OnExtraBands = None, pixel_range: PixelRange | None = None
) -> np.ndarray:
    """Return uint8 [height, width, 3], as a viewer would display it.

    Args:
        source: The image. Of a file with several pages, the first is read.
        on_extra_bands: Called with the number of bands, if there are more than three.
        pixel_range: The black and white levels for an image of more than 8 bits. By default they are measured.
    """
    return _to_array(_first_page(source, on_extra_bands, pixel_range))


def read_canvas(source: ImageSource, pixel_range: PixelRange | None = None) -> Image.Image:
    """Read an image like `read_image`, as a Pillow image that the caller may draw on."""
    page = _first_page(source, None, pixel_range)
    if isinstance(page, np.ndarray):
        return Image.fromarray(page)
    canvas = page.copy() if page is source else page
    canvas.info = {}  # its tags and colour profile would be saved with it again
    return canvas


def read_pages(
    source: PathLike | bytes, on_extra_bands: OnExtraBands = None, pixel_range: PixelRange | None = None
) -> Iterator[np.ndarray]:
    """Yield every page of a file as uint8 [height, width, 3], all scaled by the same range."""
    with opened_image(source) as file:
        yield from map(_to_array, _rgb_pages(file, on_extra_bands, pixel_range))


def count_pages(source: PathLike | bytes, transform: TransformSettings = RGB) -> int:
    """Return the number of images in a file, for a model with that transform."""
    with opened_image(source, transform) as file:
        return file.page_count


def is_plain_image(path: Path) -> bool:
    """Return whether every tool decodes the file as we do: an upright JPEG or PNG in RGB or grey."""
    with opened_image(path) as file:
        if isinstance(file, PartOfFile) or file.mask_source:
            return False
        if file.tiff or (file.image.format, path.suffix) not in PLAIN_FORMATS:
            return False
        return file.image.mode in ("RGB", "L") and file.orientation == 1 and not file.is_deep


def is_self_contained(path: Path) -> bool:
    """Return whether a copy of this file alone is the same image, with no bands or mask left behind in other files."""
    with opened_image(path) as file:
        return not (file.tiff and file.tiff.other_files) and file.mask_source in (None, path)


def displayed_size(path: PathLike) -> tuple[int, int]:
    """Return (height, width) after the rotation tag, from the header alone."""
    with opened_image(path) as file:
        return file.size[::-1] if file.orientation in SIDEWAYS_ORIENTATIONS else file.size


def verify_image_file(path: PathLike) -> None:
    """Raise ZooError if a file is damaged anywhere, by the fastest check that its format allows."""
    with opened_image(path) as file:
        # Pillow's `tell` is the current page's number. The fast checks suit only a first page that Pillow decodes.
        needs_full_decode = file.tiff or file.is_deep or file.image.tell()
        format = None if needs_full_decode else file.image.format
        if format == "PNG":
            file.image.verify()  # each chunk has a checksum
        elif format in ("JPEG", "MPO"):
            file.image.draft("L", (1, 1))  # decode in grey, at the smallest scale
            file.image.load()
        elif file.is_large:
            windows_of(Path(path), file.bands)  # which decodes every tile
        else:
            page = next(file.pages())
            if isinstance(page, Image.Image):
                _as_rgb(page)


def _first_page(
    source: ImageSource, on_extra_bands: OnExtraBands, pixel_range: PixelRange | None
) -> Image.Image | np.ndarray:
    """Return any source's first page as upright 8-bit RGB, in whichever of the two types needs no copy."""
    if isinstance(source, np.ndarray):
        return _scaled(_page_of_array(source), pixel_range, on_extra_bands)
    if isinstance(source, Image.Image) and _is_unread_file(source):  # Pillow itself would drop bits and bands
        with opened_image(getattr(source, "filename", "")) as file:
            if file.page_count == 1:
                return next(_rgb_pages(file, on_extra_bands, pixel_range))
    if isinstance(source, Image.Image):
        check_size(source.height, source.width)
        orientation_of(source)  # before the pixels, so that the tags are those of the header
        _load_without_mapping(source)
        rgb = _scaled(page_of_image(source), pixel_range, None) if has_deep_mode(source) else _as_rgb(source)
        return upright(rgb, orientation_of(source))
    with opened_image(source) as file:
        return next(_rgb_pages(file, on_extra_bands, pixel_range))


def _is_unread_file(image: Image.Image) -> bool:
    """Return whether a TIFF or PNG has only been opened, and so cannot have been edited."""
    path = getattr(image, "filename", "")
    is_undecoded = bool(getattr(image, "tile", None))  # Pillow empties this list as it decodes
    return image.format in ("TIFF", "PNG") and is_undecoded and bool(path) and Path(path).is_file()


def _rgb_pages(
    file: ImageFile, on_extra_bands: OnExtraBands, pixel_range: PixelRange | None
) -> Iterator[Image.Image | np.ndarray]:
    for page in file.pages():
        if isinstance(page, Image.Image):
            yield upright(_as_rgb(page), file.orientation)
            continue
        pixel_range = pixel_range or shared_range(file, page)
        yield upright(_scaled(page, pixel_range, on_extra_bands), file.orientation)


def shared_range(file: ImageFile, page: Page, use_all_bands: bool = False) -> PixelRange | None:
    """Return the whole file's range if a page of more than 8 bits is only a part of it. This reads the whole file."""
    is_part = file.page_count > 1 or isinstance(file, PartOfFile)
    if not is_part or page.colour.dtype == np.uint8:
        return None
    return PixelRange(0, file.white(use_all_bands))


def _scaled(page: Page, pixel_range: PixelRange | None, on_extra_bands: OnExtraBands) -> np.ndarray:
    if page.bands > 3 and on_extra_bands:
        on_extra_bands(page.bands)
    return to_8_bits(page, pixel_range or range_of(page))


def upright(image: Image.Image | np.ndarray, orientation: int) -> Image.Image | np.ndarray:
    # ImageOps.exif_transpose also writes the tags again, and fails on any that a camera mistyped.
    if orientation not in UPRIGHT_TRANSPOSES:
        return image
    canvas = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    return canvas.transpose(UPRIGHT_TRANSPOSES[orientation])


def _to_array(image: Image.Image | np.ndarray) -> np.ndarray:
    """Copy an image into an array in strips, since Pillow's own conversion holds two more copies of it."""
    if isinstance(image, np.ndarray):
        return image
    pixels = np.empty((image.height, image.width, 3), np.uint8)
    rows = max(1, STRIP_PIXELS // image.width)
    for top in range(0, image.height, rows):
        bottom = min(top + rows, image.height)
        pixels[top:bottom] = np.asarray(image.crop((0, top, image.width, bottom)))
    return pixels


def _as_rgb(image: Image.Image) -> Image.Image:
    image.load()
    if image.mode == "CMYK" and image.info.get("icc_profile"):
        image = _apply_cmyk_profile(image)
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    if image.mode != "RGB":
        image = image.convert("RGB")
    return image


def _load_without_mapping(image: Image.Image) -> None:
    # Given a file name, Pillow maps an uncompressed TIFF into memory, and scrambles one that is rotated.
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        filename, image.filename = image.filename, ""
        try:
            image.load()
        finally:
            image.filename = filename


def _apply_cmyk_profile(image: Image.Image) -> Image.Image:
    from PIL import ImageCms

    try:
        source = io.BytesIO(image.info["icc_profile"])
        target = ImageCms.createProfile("sRGB")
        return ImageCms.profileToProfile(image, source, target, outputMode="RGB") or image
    except ImageCms.PyCMSError as error:
        raise ZooError(f"the CMYK colour profile is damaged ({error}).") from None


def _page_of_array(array: np.ndarray) -> Page:
    bands = array.shape[2] if array.ndim == 3 else 1
    has_bands_last = bands in (1, 3, 4) or 4 < bands <= min(MAX_ARRAY_BANDS, *array.shape[:2])
    if array.ndim not in (2, 3) or not has_bands_last:
        raise ZooError(f"an image array must be [height, width] or [height, width, bands], not {array.shape}.")
    check_size(*array.shape[:2])
    if array.dtype.kind not in "uif":
        raise ZooError(f"an image array must hold integers or floats, not {array.dtype}.")
    if bands == 4 and opaque_share(array[..., 3]) <= 0.5:  # near-infrared, or the like
        return Page(array[..., :3], bands=bands)
    return page_of(array)
