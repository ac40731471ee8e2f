"""An image's affine transform and coordinate reference system (CRS), as GDAL reads them through rasterio."""

import re
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import ZooError, first_line, installed, require
from ..files import PathLike
from .image_files import SIDEWAYS_ORIENTATIONS, opened
from .image_parts import ImagePart

LON_LAT = "OGC:CRS84"  # GeoJSON's own CRS
UNKNOWN_CRS = 'LOCAL_CS["Unknown",UNIT["unknown",1],AXIS["Easting",EAST],AXIS["Northing",NORTH]]'
MAX_DISTORTION = 0.01  # up to which a projection's metres are trusted. UTM's is 0.1%, Web Mercator's far more.
EARTH_RADII = (6.33e6, 6.43e6)  # in metres; every ellipsoid and sphere of the Earth's lies between
# GDAL's driver for each of Pillow's formats. No other may try, since some open the files and addresses that they list.
DRIVERS = {"TIFF": "GTiff", "JPEG": "JPEG", "MPO": "JPEG", "PNG": "PNG", "GIF": "GIF", "BMP": "BMP", "PPM": "PNM"}
DRIVERS |= {"JPEG2000": "JP2OpenJPEG", "WEBP": "WEBP"}

URN = re.compile(r"urn:(?:x-)?ogc:def:crs[:,][\w.:,-]+", re.IGNORECASE)
OGC_ADDRESS = re.compile(r"https?://(?:www\.)?opengis\.net/def/crs/(\w+)/[\d.]+/(\w+)", re.IGNORECASE)
AUTHORITY_CODE = re.compile(r"(\w+):(?:[\d.]*:)?(\w+)(?:\+(?:(\w+):)?(\w+))?")
# PROJ opens the grids and lists that a definition names. Without a path, it looks only among its own.
PATH_IN_CRS = re.compile(
    r"""(?:grids|init|file|model)\s*=\s*(?:"[^=]*|[^\s"]*)[/\\]|PARAMETERFILE\s*[\[(][^\])]*[/\\]""", re.IGNORECASE
)


class Georeference(NamedTuple):
    matrix: np.ndarray  # [2, 3], from a pixel's x, y and 1 to CRS coordinates
    crs: Any  # rasterio's, or None where nothing names one

    @property
    def is_on_earth(self) -> bool:
        """Return whether the CRS can be projected to longitude and latitude on the Earth."""
        ellipsoid = _ellipsoid_of(self.crs)
        return ellipsoid is not None and EARTH_RADII[0] < ellipsoid[0] < EARTH_RADII[1]

    def to_map(self, points: np.ndarray, crs: Any = None) -> np.ndarray:
        """Convert x and y [P, 2] from pixels to `crs`, by default the image's CRS."""
        linear, offset = self.matrix[:, :2], self.matrix[:, 2]
        return _reproject(points @ linear.T + offset, self.crs, crs)

    def to_pixels(self, points: np.ndarray, crs: Any = None) -> np.ndarray:
        """Convert x and y [P, 2] to pixels from `crs`, by default the image's CRS."""
        linear, offset = self.matrix[:, :2], self.matrix[:, 2]
        return (_reproject(points, crs, self.crs) - offset) @ np.linalg.inv(linear).T

    def metres_at(self, points: np.ndarray, axes: np.ndarray) -> np.ndarray | None:
        """Return the width, height and area on the ground [P, 3] of squares of one pixel at x and y [P, 2].

        `axes` [P, 2, 2] are the unit vectors along each square's width and height.
        """
        ellipsoid = _ellipsoid_of(self.crs)
        if ellipsoid is None:
            return None
        corners = points[:, None] + np.pad(axes, ((0, 0), (1, 0), (0, 0)))  # [P, 3, 2]
        geocentric = _geocentric(self.to_map(corners.reshape(-1, 2)), self.crs, *ellipsoid)
        origin, right, below = geocentric.reshape(-1, 3, 3).swapaxes(0, 1)
        measured = _sides_and_area(right - origin, below - origin)
        if not self.crs.is_projected:
            return measured
        _, metres_per_unit = self.crs.linear_units_factor
        edges = axes @ np.pad(self.matrix[:, :2].T, ((0, 0), (0, 1)))  # [P, 2, 3], with z = 0
        nominal = _sides_and_area(*(edges * metres_per_unit).swapaxes(0, 1))
        is_true_to_scale = np.isclose(nominal[:, :2], measured[:, :2], rtol=MAX_DISTORTION, atol=0).all(1)
        return np.where(is_true_to_scale[:, None], nominal, measured)


def georeference_of(path: PathLike) -> Georeference | None:
    """Return the georeference of an image's displayed pixels, or None if it has none. It needs the `geo` extra."""
    image = Path(path)
    try:
        with opened(image) as file:
            driver = DRIVERS.get("TIFF" if file.tiff else file.image.format)
            is_tagged = bool(file.tiff and file.tiff.is_georeferenced)
            to_stored = _displayed_to_stored(file.size, file.orientation)
    except ZooError:  # a video has no georeference, and a damaged image is reported when it is read
        return None
    stem, suffix = image.stem, image.suffix
    world_file = _sidecar(image, stem, ".wld", f"{suffix}w", f"{suffix[:2]}{suffix[-1:]}w")  # as .tifw or .tfw
    is_georeferenced = bool(is_tagged or world_file)
    if is_georeferenced or _sidecar(image, image.name, ".aux.xml"):
        require(f"{image}: reading its georeference", "geo", "rasterio")
    if driver is None and world_file:
        raise ZooError(f"{image}: GDAL reads no world file for this format. Save the image as TIFF, PNG or JPEG.")
    if driver is None or not installed("rasterio"):
        return None

    transform, crs = _read_with_gdal(image, driver, is_georeferenced)
    if transform is None and world_file:
        raise ZooError(f"{image}: GDAL cannot read {world_file.name}, which must be six lines with a number each.")
    if transform is None:
        return None
    left, top = path.box[:2] if isinstance(path, ImagePart) and path.box else (0, 0)
    part_to_image = [(1, 0, left), (0, 1, top), (0, 0, 1)]
    matrix = np.reshape(transform[:6], (2, 3)) @ to_stored @ part_to_image
    return Georeference(matrix, crs or _crs_in_prj(image))


def parse_crs(text: str) -> Any:
    """Return rasterio's CRS for a URN, an authority's code, WKT or a PROJ string. No file or address is opened.

    Raises:
        ZooError: If the text is none of these, or defines no CRS.
    """
    require("A coordinate reference system", "geo", "rasterio")
    import rasterio
    from rasterio.crs import CRS

    text = str(text).strip()
    refusal = f"the CRS {text[:80]!r} is not a code such as EPSG:32611, nor a WKT or PROJ string"
    if PATH_IN_CRS.search(text):
        raise ZooError(f"the CRS {text[:80]!r} refers to another file, which is not opened.")
    # GDAL's reader of any text would open an unknown one as a file or an address.
    try:
        with rasterio.Env():
            if urn := _as_urn(text):
                return CRS.from_user_input(urn)
            if re.match(r"\w+\s*[\[(]", text):
                return CRS.from_wkt(text)
            if re.match(r"\+\w+=", text):
                return CRS.from_proj4(text)
    except (rasterio.errors.CRSError, ValueError):
        raise ZooError(f"{refusal} that GDAL knows.") from None
    raise ZooError(f"{refusal}.")


def crs_name(crs: Any) -> str:
    """Return text that GDAL and `parse_crs` read as exactly this CRS. None becomes a local one of unknown units."""
    if crs is None:
        return UNKNOWN_CRS
    # By default GDAL also offers a near match, such as one with another shift of the datum.
    if authority := crs.to_authority(confidence_threshold=100):
        return "urn:ogc:def:crs:{}::{}".format(*authority)
    return crs.to_wkt(version="WKT2_2019")


def _as_urn(text: str) -> str | None:
    """Convert an OGC address, or a code such as EPSG:32611 or EPSG:32611+5703, to a URN. Other text gives None."""
    if URN.fullmatch(text):
        return text
    if match := OGC_ADDRESS.fullmatch(text):
        text = f"{match[1]}:{match[2]}"
    match = AUTHORITY_CODE.fullmatch(LON_LAT if text.upper() in ("CRS84", "CRS:84") else text)
    if match is None:
        return None
    authority, code, height_authority, height_code = match.groups()
    horizontal = f"crs:{authority.upper()}::{code}"
    if not height_code:
        return f"urn:ogc:def:{horizontal}"
    vertical = f"crs:{(height_authority or authority).upper()}::{height_code}"
    return f"urn:ogc:def:crs,{horizontal},{vertical}"


def _read_with_gdal(image: Path, driver: str, is_georeferenced: bool) -> tuple[Any, Any]:
    """Return the affine transform and the CRS. Either may be None."""
    import rasterio

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
            with rasterio.open(image.absolute(), driver=driver) as file:
                transform, crs = file.transform, file.crs
                has_control_points = bool(file.gcps[0] or file.rpcs)
    except (rasterio.errors.RasterioError, ValueError) as error:
        if not is_georeferenced:  # such as a slide, in a compression that GDAL lacks
            return None, None
        raise ZooError(f"{image}: its georeference cannot be read: {first_line(error)}") from None
    if not np.isfinite(transform[:6]).all():
        raise ZooError(f"{image}: its georeference holds NaN or infinite values.")
    if transform.is_identity or transform.is_degenerate:
        if has_control_points:
            message = f"{image}: its ground control points are ignored. To use them, warp it first, as with gdalwarp."
            warnings.warn(message, stacklevel=3)
        return None, None
    return transform, crs or None


def _crs_in_prj(image: Path) -> Any:
    """Return the CRS in the `.prj` file beside an image. GDAL's drivers of images do not look for one."""
    prj = _sidecar(image, image.stem, ".prj")
    if prj is None:
        return None
    try:
        return parse_crs(prj.read_text("utf-8-sig", "replace"))
    except (ZooError, OSError) as error:
        raise ZooError(f"{image}: {prj.name} cannot be read: {error}") from None


def _sidecar(image: Path, stem: str, *suffixes: str) -> Path | None:
    """Return the first of an image's sidecar files that exists, with its suffix in lower or upper case."""
    for suffix in suffixes:
        for path in (image.with_name(stem + suffix.lower()), image.with_name(stem + suffix.upper())):
            with suppress(OSError):  # the name may be too long for any file
                if path.is_file():
                    return path
    return None


def _displayed_to_stored(size: tuple[int, int], orientation: int) -> np.ndarray:
    """Return the affine matrix [3, 3] that undoes a rotation tag, since GDAL places the pixels as they are stored."""
    height, width = size
    matrix = np.eye(3)[[1, 0, 2]] if orientation in SIDEWAYS_ORIENTATIONS else np.eye(3)
    if orientation in (2, 3, 7, 8):  # the stored columns are reversed
        matrix[0] = width * matrix[2] - matrix[0]
    if orientation in (3, 4, 6, 7):  # the stored rows are reversed
        matrix[1] = height * matrix[2] - matrix[1]
    return matrix


def _ellipsoid_of(crs: Any) -> tuple[float, float] | None:
    """Return the equatorial radius in metres and the inverse flattening, or None for a local CRS."""
    if crs is None or not (crs.is_projected or crs.is_geographic):
        return None
    match = re.search(r'(?:SPHEROID|ELLIPSOID)\["[^"]*",([^,]+),([^,\]]+)', crs.to_wkt())
    return (float(match[1]), float(match[2])) if match else None


def _geocentric(points: np.ndarray, crs: Any, radius: float, inverse_flattening: float) -> np.ndarray:
    """Return x, y and z [P, 3] in metres from the planet's centre, for points [P, 2] on its ellipsoid."""
    shape = f"+a={radius} +rf={inverse_flattening}" if inverse_flattening else f"+R={radius}"
    longitude, latitude = np.radians(_reproject(points, crs, f"+proj=longlat {shape}")).T
    axis_ratio = 1 - 1 / inverse_flattening if inverse_flattening else 1
    normal = radius / np.hypot(np.cos(latitude), axis_ratio * np.sin(latitude))  # the prime vertical radius
    from_axis = normal * np.cos(latitude)
    height = normal * axis_ratio**2 * np.sin(latitude)
    return np.column_stack([from_axis * np.cos(longitude), from_axis * np.sin(longitude), height])


def _sides_and_area(across: np.ndarray, down: np.ndarray) -> np.ndarray:
    """Return the two sides and the area [P, 3] of parallelograms with these edges [P, 3]."""
    return np.linalg.norm(np.stack([across, down, np.cross(across, down)], 1), axis=2)


def _reproject(points: np.ndarray, source: Any, target: Any) -> np.ndarray:
    """Convert x and y [P, 2] from one CRS to another. If either is None, the points stay as they are."""
    if source is None or target is None:
        return points
    import rasterio
    from rasterio.warp import transform

    source, target = (parse_crs(crs) if isinstance(crs, str) else crs for crs in (source, target))
    # rasterio's own comparison treats a near match as equal. Two local CRSs have no conversion between them.
    are_local = _ellipsoid_of(source) is None and _ellipsoid_of(target) is None
    if are_local or source.to_wkt() == target.to_wkt():
        return points
    try:
        with rasterio.Env():
            return np.column_stack(transform(source, target, points[:, 0], points[:, 1]))
    except Exception as error:  # GDAL's errors share no other public base
        cause = first_line(error)
        if "{" in cause:  # it quotes both in JSON
            cause = "no transformation between them is known"
        raise ZooError(
            f"points cannot be projected from {_display_name(source)} to {_display_name(target)}: {cause}"
        ) from None


def _display_name(crs: Any) -> str:
    return repr(crs.to_wkt().split('"')[1])
