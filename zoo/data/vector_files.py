"""Shapefiles and GeoPackages, through GDAL."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import shapely

from ..errors import first_line, require
from ..text_files import UnreadableError
from .features import Feature, Layer, checked_geometry, class_names
from .file_search import find_ignoring_case
from .layers import read_layers
from .record_builder import RecordBuilder
from .records import Dataset
from .source import Source

# GDAL detects a format by its content, and some formats are lists of other files and addresses to open.
MAGIC_BYTES = {".shp": b"\0\0\x27\x0a", ".gpkg": b"SQLite format 3\0"}
SHAPEFILE_PARTS = (".shx", ".dbf")


def detect_shapefiles(source: Source) -> list[Path]:
    """Return the .shp files."""
    return source.with_suffix(".shp")


def detect_geopackages(source: Source) -> list[Path]:
    """Return the .gpkg files."""
    return source.with_suffix(".gpkg")


def read(files: list[Path], source: Source) -> Dataset:
    """Read every layer that has geometries."""
    require(f"{files[0]}: reading it", "geo", "pyogrio", "rasterio")
    from pyogrio.errors import DataLayerError, DataSourceError

    builder = RecordBuilder()
    layers = []
    for file in files:
        try:
            _check_file(file)
            with warnings.catch_warnings(action="ignore"):  # about curves and heights, which are flattened
                layers += list(_read_layers(file, builder))
        except UnreadableError as error:
            builder.add_fault(file, "", error.cause, "image skipped")
        except (DataSourceError, DataLayerError, UnicodeError) as error:
            builder.add_fault(file, "", f"it is damaged ({first_line(error)})", "image skipped")
    return read_layers(layers, source.search, builder)


def _check_file(file: Path) -> None:
    suffix = file.suffix.lower()
    with file.open("rb") as stream:
        if stream.read(len(MAGIC_BYTES[suffix])) != MAGIC_BYTES[suffix]:
            raise UnreadableError(file, f"its content is not that of a {suffix} file")
    required_parts = SHAPEFILE_PARTS if suffix == ".shp" else ()
    for part in map(file.with_suffix, required_parts):
        if not find_ignoring_case(part):
            raise UnreadableError(file, f"{part.name} is missing (copy all of a shapefile's files)")


def _read_layers(file: Path, builder: RecordBuilder) -> Iterator[Layer]:
    import pyogrio

    names = [name for name, geometry_type in pyogrio.list_layers(file).tolist() if geometry_type]
    has_several_layers = len(names) > 1
    for name in names:
        description, _, encoded, columns = pyogrio.raw.read(file, name, force_2d=True)
        fields = dict(zip(description["fields"], columns, strict=True))
        rows = [{key: values[row] for key, values in fields.items()} for row in range(len(encoded))]
        classes = class_names(rows)
        geometries = shapely.from_wkb(encoded, "fix")
        features = []
        for number, (geometry, label) in enumerate(zip(geometries, classes, strict=True), 1):
            place = f"layer {name}, feature {number}" if has_several_layers else f"feature {number}"
            try:
                features.append(Feature(place, label, checked_geometry(geometry)))
            except ValueError as error:
                builder.add_fault(file, place, error, "object skipped")
        yield Layer(file, name if has_several_layers else file.stem, features, description["crs"])
