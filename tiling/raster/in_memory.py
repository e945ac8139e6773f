"""Arrays and open datasets, as files that every thread and worker can open."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
from affine import Affine
from rasterio.io import DatasetReader

from aerofield.errors import SceneError
from aerofield.tiling.raster.gdal import allow_no_georeference, redact_url

MAX_BANDS = 16


@allow_no_georeference()
def as_path(scene: Any, folder: Path, transform: Affine | None, crs: Any) -> str:
    """Return a path for a scene that is a path, an open rasterio dataset or an array.

    What is not a file is written into ``folder``, which is made. ``transform`` and ``crs``
    place an array.
    """
    if isinstance(scene, np.ndarray):
        folder.mkdir()
        return _write_array(scene, folder / "array", transform, crs)
    if transform is not None:
        raise SceneError("transform is for arrays: a file or a dataset has its own")
    if isinstance(scene, str | os.PathLike):
        return os.fspath(scene)
    if not hasattr(scene, "read_masks") or scene.closed:
        raise SceneError(
            f"Cannot scan {redact_url(repr(scene))}: "
            "give a path, an open rasterio dataset or an array"
        )
    if _is_its_file(scene):
        return str(scene.name)
    folder.mkdir()
    copy = folder / Path(redact_url(scene.name).rstrip(")")).name
    rasterio.shutil.copy(scene, copy, driver="GTiff", tiled=True, bigtiff="IF_SAFER")
    return str(copy)


def _is_its_file(dataset: Any) -> bool:
    """A warped view, an overview or a dataset in memory is not what its name would open."""
    if type(dataset) is not DatasetReader or dataset.name.startswith("/vsimem"):
        return False
    with rasterio.open(dataset.name) as reopened:
        return bool(reopened.meta == dataset.meta)


def _write_array(array: Any, path: Path, transform: Affine | None, crs: Any) -> str:
    bands = array[None] if array.ndim == 2 else array
    if bands.ndim == 3 and bands.shape[0] > MAX_BANDS >= bands.shape[2]:
        bands = bands.transpose(2, 0, 1)
    if bands.ndim != 3 or not bands.size or len(bands) > MAX_BANDS or bands.dtype.kind not in "iuf":
        raise SceneError(
            f"An array of {array.dtype} {array.shape} is no image: "
            "give numbers as (bands, rows, cols) or (rows, cols, bands)"
        )
    if crs is not None and transform is None:
        raise SceneError("An array with a crs needs a transform too")
    count, height, width = bands.shape
    dtype = np.float32 if bands.dtype == np.float16 else bands.dtype
    layout = {"tiled": True, "interleave": "band", "photometric": "MINISBLACK"}
    size = {"width": width, "height": height, "count": count, "dtype": dtype}
    with rasterio.open(path, "w", "GTiff", crs=crs, transform=transform, **size, **layout) as file:
        file.write(np.ma.getdata(bands))
        if np.ma.is_masked(bands):
            file.write_mask(~np.ma.getmaskarray(bands).all(axis=0))
    return str(path)
