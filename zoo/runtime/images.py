"""Pictures as people have them, turned into upright 8-bit RGB."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, TiffImagePlugin, UnidentifiedImageError

from ..errors import ZooError, first_line
from ..files import PathLike

Picture = PathLike | bytes | Image.Image | np.ndarray

MAX_PIXELS = 175_000_000  # just below where Pillow refuses
STRIP_PIXELS = 4_000_000
DEPTHS = (8, 10, 12, 14, 16)
# For each of Pillow's raw modes of 16-bit colour, the one that reads each value's other byte. N is the machine's order.
OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
OTHER_BYTE = {f"{mode};16{own}": f"{mode};16{other}" for mode in ("RGB", "RGBA") for own, other in OTHER_ORDER.items()}
# What makes a picture upright, for each value of its EXIF orientation tag.
UPRIGHT_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
SIDEWAYS_ORIENTATIONS = (5, 6, 7, 8)
# HEIC is listed so that a folder's iPhone photos are named as unreadable, not passed over.
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".gif", ".avif", ".jp2"}
    | {".ppm", ".pgm", ".heic", ".heif"}
)


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.name.startswith(".") and path.is_file()


def find_pictures(folder: PathLike, skipped: Path | None = None) -> list[Path]:
    """The pictures in a folder and below it, in order of name, without hidden ones or the subfolder `skipped`."""
    root = Path(folder)
    found = []
    for path in root.rglob("*"):
        hidden = any(part.startswith(".") for part in path.relative_to(root).parts)
        if not hidden and is_picture(path):
            found.append(path)
    found.sort()
    if skipped:
        skipped = skipped.resolve()
        if root.resolve() in skipped.parents:
            found = [path for path in found if skipped not in path.resolve().parents]
    if not found:
        raise ZooError(f"{folder}: holds no images.")
    return found


def read_image(picture: Picture) -> np.ndarray:
    """uint8 [height, width, 3], as a viewer would display it. Transparent parts are white."""
    if isinstance(picture, np.ndarray):
        return _from_array(picture)
    if isinstance(picture, Image.Image):
        return _pixels_of(_as_rgb(picture))
    return _pixels_of(read_canvas(picture))


def read_canvas(picture: Picture) -> Image.Image:
    """The same as a Pillow image that is the caller's own."""
    if isinstance(picture, np.ndarray):
        return Image.fromarray(_from_array(picture))
    if isinstance(picture, Image.Image):
        return _as_rgb(picture).copy()
    with _open(picture) as image:
        canvas = _from_deep_colour(image, picture) if _has_deep_colour(image) else _as_rgb(image)
    canvas.info = {}  # its tags and colour profile would be saved with it again
    return canvas


def is_plain_picture(path: Path) -> bool:
    """Whether every tool shows the file's pixels as we read them: an upright JPEG or PNG in RGB or grey."""
    with _open(path) as image:
        is_named_so = (image.format, path.suffix) in (("JPEG", ".jpg"), ("JPEG", ".jpeg"), ("PNG", ".png"))
        return is_named_so and image.mode in ("RGB", "L") and _orientation(image) == 1 and not _has_deep_colour(image)


def displayed_size(path: PathLike) -> tuple[int, int]:
    """(height, width) after the rotation tag, from the header alone."""
    with _open(path) as image:
        # Pillow's TIFF reader has already applied the tag to the size.
        if image.format != "TIFF" and _orientation(image) in SIDEWAYS_ORIENTATIONS:
            return image.width, image.height
        return image.height, image.width


@contextmanager
def _open(source: PathLike | bytes) -> Iterator[Image.Image]:
    path = f"{len(source)} bytes" if isinstance(source, bytes) else source
    try:
        with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source) as image:
            _check_size(image.height, image.width)
            yield image
    except Image.DecompressionBombError:
        raise ZooError(f"{path}: the image is over the limit of {MAX_PIXELS // 10**6} megapixels.") from None
    except UnidentifiedImageError:
        raise ZooError(f"{path}: not an image in a known format. Save it as JPEG or PNG.") from None
    except (OSError, SyntaxError, ValueError) as error:
        cause = getattr(error, "strerror", None) or first_line(error)
        raise ZooError(f"{path}: {cause}") from None


def _header_tags(image: Image.Image) -> Image.Exif:
    """The image keeps them from then on. PNG's own method decodes every pixel to look for later ones."""
    return Image.Image.getexif(image)


def _orientation(image: Image.Image) -> int:
    return _header_tags(image).get(ExifTags.Base.Orientation, 1)


def _check_size(height: int, width: int) -> None:
    if not 0 < height * width <= MAX_PIXELS:
        raise ZooError(f"an image must have from 1 pixel to {MAX_PIXELS // 10**6} megapixels, not {width}×{height}.")


def _pixels_of(image: Image.Image) -> np.ndarray:
    """In strips, since Pillow's own conversion holds two more copies of the picture."""
    pixels = np.empty((image.height, image.width, 3), np.uint8)
    rows = max(1, STRIP_PIXELS // image.width)
    for top in range(0, image.height, rows):
        pixels[top : top + rows] = np.asarray(image.crop((0, top, image.width, min(top + rows, image.height))))
    return pixels


def _as_rgb(image: Image.Image) -> Image.Image:
    _check_size(image.height, image.width)
    image = _load_upright(image)
    if image.mode.startswith("I") or image.mode == "F":  # Pillow's conversion would clip these to white
        values = np.asarray(image)
        if image.mode == "F" or values.min() < 0 or values.max() > 65535:
            raise ZooError("32-bit pixels have no fixed range. Save the image with 8 or 16 bits.")
        return Image.fromarray(_from_array(values.astype(np.uint16)))
    if image.mode == "CMYK" and image.info.get("icc_profile"):
        image = _apply_cmyk_profile(image)
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    if image.mode != "RGB":
        image = image.convert("RGB")
    return image


def _to_8_bits(array: np.ndarray) -> np.ndarray:
    """Cameras store 10, 12 or 14 bits in 16. The depth is taken to be the least that holds the brightest value."""
    has_alpha = array.ndim == 3 and array.shape[2] == 4
    brightest = int((array[..., :3] if has_alpha else array).max())
    depth = next(bits for bits in DEPTHS if brightest < 2**bits)
    reduced = (array >> (depth - 8)).astype(np.uint8)
    if has_alpha:
        reduced[..., 3] = array[..., 3] >> 8
    return reduced


def _raw_mode(tile: Any) -> Any:
    return tile.args[0] if isinstance(tile.args, tuple) and tile.args else tile.args


def _has_deep_colour(image: Image.Image) -> bool:
    """Pillow keeps only the high byte of 16-bit colour."""
    tiles = getattr(image, "tile", None)
    return bool(tiles) and all(str(_raw_mode(tile)) in OTHER_BYTE for tile in tiles or ())


def _from_deep_colour(image: Any, source: PathLike | bytes) -> Image.Image:
    """Decodes the file a second time as if its bytes were in the other order, which gives the low ones."""
    with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source) as again:
        for index, tile in enumerate(again.tile):
            mode = OTHER_BYTE[_raw_mode(tile)]
            again.tile[index] = tile._replace(args=(mode, *tile.args[1:]) if isinstance(tile.args, tuple) else mode)
        low = np.asarray(_load_upright(again))
    high = np.asarray(_load_upright(image)).astype(np.uint16)
    return Image.fromarray(_from_array(high << 8 | low))


def _load_upright(image: Image.Image) -> Image.Image:
    _header_tags(image)  # before the pixels, so that the tags are those that `displayed_size` sees
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        # Given a file name, Pillow maps an uncompressed TIFF into memory, and scrambles one that is turned.
        filename = image.filename
        image.filename = ""
        try:
            image.load()
        finally:
            image.filename = filename
    image.load()
    # ImageOps.exif_transpose also writes the tags again, and fails on any that a camera mistyped.
    transpose = UPRIGHT_TRANSPOSES.get(_orientation(image))
    if transpose is None:
        return image
    return image.transpose(transpose)


def _apply_cmyk_profile(image: Image.Image) -> Image.Image:
    from PIL import ImageCms

    try:
        source = io.BytesIO(image.info["icc_profile"])
        target = ImageCms.createProfile("sRGB")
        return ImageCms.profileToProfile(image, source, target, outputMode="RGB") or image
    except ImageCms.PyCMSError as error:
        raise ZooError(f"the CMYK colour profile is damaged ({error}).") from None


def _from_array(array: np.ndarray) -> np.ndarray:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    is_grey = array.ndim == 2
    is_colour = array.ndim == 3 and array.shape[2] in (3, 4)
    if not is_grey and not is_colour:
        raise ZooError(f"an image array must be [height, width] or [height, width, 1, 3 or 4], not {array.shape}.")
    _check_size(*array.shape[:2])
    if array.dtype == np.uint16:
        array = _to_8_bits(array)
    if array.dtype != np.uint8:
        raise ZooError(f"an image array must be uint8 or uint16, not {array.dtype}, whose range is ambiguous.")
    if is_colour and array.shape[2] == 3:
        return np.ascontiguousarray(array)
    return _pixels_of(_as_rgb(Image.fromarray(array)))
