"""Which parts of a huge raster hold nothing, learnt without decoding them."""

from typing import Any
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray
from rasterio.io import DatasetReader

from aerofield.tiling.gdal import is_remote, open_raster, reading
from aerofield.tiling.source import Source

MIN_PIXELS = 200_000_000
BLANK_COMPRESSION = 30
"""A block of one value shrinks by more than this, however it is compressed."""


def occupied_blocks(source: Source) -> NDArray[np.int64] | None:
    """Rectangles (n, 4) outside which all is no-data or black; None if that is not known."""
    if np.prod(source.shape) < MIN_PIXELS or source.is_striped:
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
    """Blocks that were never written are vacant, and so are all copies of a blank one."""
    height, width = source.block_shape
    rows, cols = -(-dataset.height // height), -(-dataset.width // width)
    is_interleaved = dataset.profile.get("interleave") == "pixel"
    occupied = np.zeros((rows, cols), bool)
    most = height * width * np.dtype(source.dtype).itemsize * dataset.count // BLANK_COMPRESSION
    verdicts: dict[bytes, bool] = {}

    def tag(item: str, band: int, row: int, col: int) -> int:
        return int(dataset.get_tag_item(f"BLOCK_{item}_{col}_{row}", "TIFF", bidx=band) or 0)

    with open(source.path, "rb", buffering=0) as file:
        for band in source.bands.indexes[: 1 if is_interleaved else None]:
            for row, col in np.argwhere(~occupied).tolist():
                size = tag("SIZE", band, row, col)
                if 0 < size <= most:
                    file.seek(tag("OFFSET", band, row, col))
                    if (packed := file.read(size)) not in verdicts and len(verdicts) < 256:
                        window = dataset.block_window(band, row, col)
                        if (window.height, window.width) == source.block_shape:
                            verdicts[packed] = _is_blank(dataset, source, band, window)
                    size *= not verdicts.get(packed, False)
                occupied[row, col] = size > 0
    if occupied.all():
        return None
    corners = np.argwhere(occupied)[:, ::-1] * [width, height]
    return np.column_stack(
        [corners, np.minimum(corners + np.array([width, height]), dataset.shape[::-1])]
    )


def _is_blank(dataset: DatasetReader, source: Source, band: int, window: Any) -> bool:
    is_interleaved = dataset.profile.get("interleave") == "pixel"
    values = dataset.read(source.bands.indexes if is_interleaved else band, window=window)
    return bool(np.all((values == (source.nodata or 0)) | (values != values)))
