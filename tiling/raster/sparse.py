"""Which parts of a huge raster hold nothing, learnt without decoding them."""

import math
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray
from rasterio.io import DatasetReader

from aerofield.tiling.raster.gdal import block_place, is_remote, open_raster, reading
from aerofield.tiling.raster.source import Source

MIN_PIXELS = 200_000_000
COMMONEST_SIZES = 4
BLANK_COMPRESSION = 30
"""A block of one value shrinks by more than this, however it is compressed."""


def occupied_blocks(source: Source) -> NDArray[np.int64] | None:
    """Return rectangles of pixels (n, 4) outside which all is no-data or black; None if unknown."""
    if np.prod(source.shape) < MIN_PIXELS or source.is_striped or isinstance(source.nodata, tuple):
        return None
    with reading(source.path), open_raster(source.path) as dataset:
        if dataset.driver == "VRT":
            return _vrt_sources(dataset)
        if dataset.driver == "GTiff" and not is_remote(source.path):
            return _tiff_blocks(dataset, source)
    return None


def _vrt_sources(dataset: DatasetReader) -> NDArray[np.int64] | None:
    root = ElementTree.fromstring(dataset.tags(ns="xml:VRT")["xml:VRT"])
    parts = [part for part in root.iterfind("VRTRasterBand/*") if part.tag.endswith("Source")]
    places = [part.find("DstRect") for part in parts]
    if root.get("subClass") or not places or None in places:
        return None
    keys = ("xOff", "yOff", "xSize", "ySize")
    rects = np.array([[float(p.attrib[key]) for key in keys] for p in places if p is not None])
    spans = np.column_stack([np.floor(rects[:, :2]), np.ceil(rects[:, :2] + rects[:, 2:])])
    spans = np.unique(spans.clip(0, dataset.shape[::-1] * 2).astype(np.int64), axis=0)
    return spans[(spans[:, 2:] > spans[:, :2]).all(axis=1)]


def _tiff_blocks(dataset: DatasetReader, source: Source) -> NDArray[np.int64] | None:
    is_interleaved = dataset.profile.get("interleave") == "pixel"
    indexes = list(source.bands.indexes)
    groups = [indexes] if is_interleaved else [[band] for band in indexes]
    vacant = np.logical_and.reduce([_vacant(dataset, source, bands) for bands in groups])
    if not vacant.any():
        return None
    size = np.array(source.block_shape[::-1])
    corners = np.argwhere(~vacant)[:, ::-1] * size
    return np.column_stack([corners, np.minimum(corners + size, source.shape[::-1])])


def _vacant(dataset: DatasetReader, source: Source, bands: list[int]) -> NDArray[np.bool_]:
    """Blocks that were never written, and all copies of a blank one."""
    grid = [
        math.ceil(side / block)
        for side, block in zip(source.shape, source.block_shape, strict=True)
    ]
    places = [block_place(dataset, bands[0], row, col) for row, col in np.ndindex(*grid)]
    offsets, sizes = np.array(places).T.reshape(2, *grid)
    vacant = sizes == 0
    plain = np.prod(source.block_shape) * np.dtype(source.dtype).itemsize * dataset.count
    small, counts = np.unique(
        sizes[~vacant & (sizes < plain / BLANK_COMPRESSION)], return_counts=True
    )
    fill = source.nodata if isinstance(source.nodata, float) else 0
    with open(source.path, "rb", buffering=0) as file:

        def packed(row: int, col: int) -> bytes:
            file.seek(offsets[row, col])
            return file.read(sizes[row, col])

        for size in small[np.argsort(-counts)[:COMMONEST_SIZES]]:
            alike = np.argwhere(sizes == size).tolist()
            values = dataset.read(bands, window=dataset.block_window(bands[0], *alike[0]))
            is_whole = values.shape[1:] == source.block_shape
            if is_whole and np.all((values == fill) | (values != values)):
                blank = packed(*alike[0])
                for row, col in alike:
                    vacant[row, col] = packed(row, col) == blank
    return vacant
