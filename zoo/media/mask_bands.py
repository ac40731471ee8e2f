"""GDAL's mask band, which marks the valid pixels, inside a TIFF or in a `.msk` file beside an image."""

import io
import math
import os
import warnings
from pathlib import Path

import numpy as np

from ..errors import require

MaskSource = Path | bytes


def mask_file_of(path: Path) -> Path | None:
    """Return the `.msk` file that lies beside an image."""
    candidates = (path.with_name(path.name + suffix) for suffix in (".msk", ".MSK"))
    return next((file for file in candidates if os.path.isfile(file)), None)  # noqa: PTH113, for too long a name


def read_mask(source: MaskSource, rows: slice, columns: slice, step: int = 1) -> np.ndarray:
    """Return bool [rows, columns], true where there is data.

    Args:
        source: A TIFF with an internal mask, or a `.msk` file.
        rows: The window's rows, with a start and a stop.
        columns: Its columns.
        step: The stride along both axes.
    """
    require("reading its mask band", "geo", "rasterio")
    import rasterio
    from rasterio.windows import Window

    window = Window.from_slices(rows, columns)
    shape = math.ceil(window.height / step), math.ceil(window.width / step)
    is_sidecar = isinstance(source, Path) and source.suffix.lower() == ".msk"
    dataset = io.BytesIO(source) if isinstance(source, bytes) else source.absolute()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        # Other files beside it could be of any of GDAL's formats, and some of those name addresses to open.
        with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR"), rasterio.open(dataset, driver="GTiff") as file:
            read = file.read if is_sidecar else file.read_masks
            return read(1, window=window, out_shape=shape) > 0
