"""The whole mosaic as a Cloud Optimized GeoTIFF."""

import math
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
from affine import Affine
from numpy.typing import NDArray
from rasterio._err import CPLE_BaseError
from rasterio.control import GroundControlPoint
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader
from rasterio.windows import Window

from aerofield.errors import error_summary
from aerofield.export.vectors import require_whole
from aerofield.fields.layout import FRONT, FieldLayout
from aerofield.geo.georeference import apply, as_matrix
from aerofield.geo.vector_paths import writable
from aerofield.parallel import usable_cores
from aerofield.tiling.canvas import Canvas
from aerofield.tiling.grid import PixelBounds
from aerofield.tiling.mosaic import Cells
from aerofield.tiling.raster.gdal import allow_no_georeference, block_cache

BLOCK = 256
BLOCKS_AT_ONCE = 8
DIRECTION_BANDS = ("direction_east", "direction_north")
SOFTWARE = "aerofield fields"
"""The tag by which the scan of a folder knows that this raster is no scene."""

CellsIn = Callable[[PixelBounds], Iterable[tuple[int, Cells]]]
"""Gives at least the live cells in a span of the canvas, with the pixels in a cell's side."""


def write_fields(path: Path, canvas: Canvas, layout: FieldLayout, cells_in: CellsIn) -> None:
    """Write the mosaic at its finest stride, as float32, and read the file back.

    There is a band of the Center Field for each class, then two for the unit vector of the heading.
    """
    stride, names = min(layout.strides), [*layout.names, *DIRECTION_BANDS]
    extent = PixelBounds(0, 0, *(math.ceil(side / stride) for side in canvas.shape[::-1]))
    profile = {
        "width": extent.right, "height": extent.bottom, "count": len(names), "dtype": "float32",
        "tiled": True, "blockxsize": BLOCK, "blockysize": BLOCK, "interleave": "band",
        "sparse_ok": True, "compress": "zstd", "zstd_level": 1, "bigtiff": "IF_SAFER",
    }  # fmt: skip
    with writable(path) as draft, block_cache(), _raster_errors():
        plain, checksums = draft.with_name(f"plain-{draft.name}"), {}
        with rasterio.open(plain, "w", "GTiff", **profile, **_place(canvas, stride)) as raster:
            raster.descriptions = names
            raster.update_tags(TIFFTAG_SOFTWARE=SOFTWARE)
            for sheet in extent.blocks(BLOCK * BLOCKS_AT_ONCE):
                for band, window, values in _blocks(
                    sheet.clipped(extent), canvas, layout, cells_in
                ):
                    raster.write(values, band, window=window)
                    checksums[band, window] = zlib.crc32(values.tobytes())
        rasterio.shutil.copy(
            plain, draft, driver="COG", compress="DEFLATE", level=1, blocksize=BLOCK,
            overview_resampling="NEAREST", bigtiff="IF_SAFER", num_threads=usable_cores(),
        )  # fmt: skip
        plain.unlink()
        # A block that a full disk lost would read as zeros, without an error.
        with rasterio.open(draft) as raster:
            for (band, window), checksum in checksums.items():
                require_whole(zlib.crc32(raster.read(band, window=window).tobytes()) == checksum)
            _require_blocks(raster, draft)


def verify_raster(path: Path) -> None:
    """Raise an ``OSError`` unless every block of a GeoTIFF is there and can be decoded."""
    with _raster_errors(), rasterio.open(path) as raster:
        _require_blocks(raster, path)
        for _, window in raster.block_windows():
            raster.read(window=window)


def _require_blocks(raster: DatasetReader, path: Path) -> None:
    size = path.stat().st_size
    for (row, col), _ in raster.block_windows():
        start, length = (
            int(raster.get_tag_item(f"BLOCK_{item}_{col}_{row}", "TIFF", raster.count) or 0)
            for item in ("OFFSET", "SIZE")
        )
        require_whole(length > 0 and start + length <= size)


@contextmanager
def _raster_errors() -> Iterator[None]:
    try:
        with allow_no_georeference():
            yield
    except (CPLE_BaseError, RasterioError) as error:
        raise OSError(error_summary(error)) from error


def _place(canvas: Canvas, stride: int) -> dict[str, Any]:
    """Return rasterio's keywords that georeference a raster of the canvas's cells."""
    if canvas.anchor.is_affine:
        to_map = as_matrix(canvas.anchor.transform) @ as_matrix(canvas.to_anchor)
        return {"crs": canvas.crs, "transform": Affine(*(to_map[:2] * [stride, stride, 1]).ravel())}
    rows, cols = np.meshgrid(*(np.linspace(0, side, 5) for side in canvas.shape))
    pixels = np.column_stack([cols.ravel(), rows.ravel()])
    points = np.column_stack([pixels[:, ::-1] / stride, canvas.to_map(pixels)]).tolist()
    return {"crs": canvas.crs, "gcps": [GroundControlPoint(*point) for point in points]}


def _blocks(
    sheet: PixelBounds, canvas: Canvas, layout: FieldLayout, cells_in: CellsIn
) -> Iterator[tuple[int, Window, NDArray[np.float32]]]:
    """Yield the band, window and values of each block of a sheet that is not all zeros."""
    stride = min(layout.strides)
    span = sheet.scaled(stride)
    near = [(side, cells.take(cells.inside(span, side))) for side, cells in cells_in(span)]
    for block in sheet.blocks(BLOCK):
        bands = _paint(near, block.scaled(stride), layout)
        bands[-2:] = _to_compass(bands[-2:], canvas, block.scaled(stride))
        rows, cols = block.clipped(sheet).shape
        for number in np.flatnonzero(bands.any(axis=(1, 2))).tolist():
            window = Window(block.left, block.top, cols, rows)
            yield number + 1, window, bands[number, :rows, :cols]


def _paint(
    near: list[tuple[int, Cells]], span: PixelBounds, layout: FieldLayout
) -> NDArray[np.float32]:
    """Return a block's bands: each class's highest value, and the highest cell's direction."""
    bands = np.zeros((len(layout.classes) + 2, BLOCK, BLOCK), np.float32)
    best = np.zeros((BLOCK, BLOCK), np.float32)
    for side, cells in near:
        cells = cells.take(cells.inside(span, side))
        cells = cells.take(np.argsort(cells.values))
        count = span.shape[0] // side
        # Views in which one index pair is all the fine cells under a coarse one.
        squares = (count, BLOCK // count, count, BLOCK // count)
        channels, highest = bands.reshape(-1, *squares), best.reshape(squares)
        rows, cols = cells.rows - span.top // side, cells.cols - span.left // side
        values = cells.values[:, None, None]
        channels[cells.channels, rows, :, cols] = np.maximum(
            channels[cells.channels, rows, :, cols], values
        )
        fronted = layout.has_front[cells.channels]
        rows, cols, values = rows[fronted], cols[fronted], values[fronted]
        wins = values > highest[rows, :, cols]
        for channel, part in zip(channels[-2:], cells.votes[fronted, FRONT].T, strict=True):
            channel[rows, :, cols] = np.where(wins, part[:, None, None], channel[rows, :, cols])
        highest[rows, :, cols] = np.maximum(highest[rows, :, cols], values)
    return bands


def _to_compass(
    directions: NDArray[np.float32], canvas: Canvas, span: PixelBounds
) -> NDArray[np.float32]:
    """Turn (2, rows, cols) vectors in the canvas's pixels into unit vectors east and north."""
    middle = apply(canvas.to_anchor, span.outline().mean(axis=0))
    axes = canvas.anchor.pixel_axes(middle) @ as_matrix(canvas.to_anchor)[:2, :2]
    turned = np.einsum("ij,jrc->irc", (axes / np.abs(axes).max()).astype(np.float32), directions)
    return turned / np.maximum(np.hypot(*turned), 1e-9)
