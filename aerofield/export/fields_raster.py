"""The whole mosaic as a Cloud Optimized GeoTIFF."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
from affine import Affine
from numpy.typing import NDArray
from rasterio._err import CPLE_BaseError
from rasterio.control import GroundControlPoint
from rasterio.windows import Window

from aerofield.errors import error_summary
from aerofield.fields.layout import FRONT, FieldLayout
from aerofield.files import atomic_write
from aerofield.geo.georeference import apply, as_matrix
from aerofield.parallel import usable_cores
from aerofield.tiling.canvas import Canvas
from aerofield.tiling.grid import PixelBounds
from aerofield.tiling.mosaic import Cells
from aerofield.tiling.raster.gdal import block_cache

BLOCK = 256
BLOCKS_AT_ONCE = 8
DIRECTION_BANDS = ("direction_east", "direction_north")

CellsIn = Callable[[PixelBounds], Iterable[tuple[int, Cells]]]
"""Gives at least the live cells in a span of the canvas, with the pixels in a cell's side."""


def write_fields(path: Path, canvas: Canvas, layout: FieldLayout, cells_in: CellsIn) -> None:
    stride, names = min(layout.strides), [*layout.names, *DIRECTION_BANDS]
    extent = PixelBounds.of((-(-canvas.shape[0] // stride), -(-canvas.shape[1] // stride)))
    profile = {
        "width": extent.right, "height": extent.bottom, "count": len(names), "dtype": "float32",
        "tiled": True, "blockxsize": BLOCK, "blockysize": BLOCK, "interleave": "band",
        "sparse_ok": True, "compress": "zstd", "zstd_level": 1, "bigtiff": "IF_SAFER",
    }  # fmt: skip
    with atomic_write(path) as draft, block_cache():
        plain = draft.with_name(f"plain-{draft.name}")
        try:
            with rasterio.open(plain, "w", "GTiff", **profile, **_place(canvas, stride)) as raster:
                raster.descriptions = names
                for sheet in extent.blocks(BLOCK * BLOCKS_AT_ONCE):
                    _write_sheet(raster, sheet.clipped(extent), canvas, layout, cells_in)
            rasterio.shutil.copy(
                plain, draft, driver="COG", compress="DEFLATE", level=1, blocksize=BLOCK,
                overview_resampling="NEAREST", bigtiff="IF_SAFER", num_threads=usable_cores(),
            )  # fmt: skip
        except CPLE_BaseError as error:
            raise OSError(error_summary(error)) from error


def _place(canvas: Canvas, stride: int) -> dict[str, Any]:
    if canvas.anchor.is_affine:
        to_map = as_matrix(canvas.anchor.transform) @ as_matrix(canvas.to_anchor)
        return {"crs": canvas.crs, "transform": Affine(*(to_map[:2] * [stride, stride, 1]).ravel())}
    rows, cols = np.meshgrid(*(np.linspace(0, side, 5) for side in canvas.shape))
    pixels = np.column_stack([cols.ravel(), rows.ravel()])
    points = np.column_stack([pixels[:, ::-1] / stride, canvas.to_map(pixels)]).tolist()
    return {"crs": canvas.crs, "gcps": [GroundControlPoint(*point) for point in points]}


def _write_sheet(
    raster: Any, sheet: PixelBounds, canvas: Canvas, layout: FieldLayout, cells_in: CellsIn
) -> None:
    stride = min(layout.strides)
    span = sheet.scaled(stride)
    near = [(side, cells.take(cells.inside(span, side))) for side, cells in cells_in(span)]
    for block in sheet.blocks(BLOCK):
        bands = _paint(near, block.scaled(stride), layout)
        bands[-2:] = _to_compass(bands[-2:], canvas, block.scaled(stride))
        rows, cols = block.clipped(sheet).shape
        for number in np.flatnonzero(bands.any(axis=(1, 2))).tolist():
            window = Window(block.left, block.top, cols, rows)
            raster.write(bands[number, :rows, :cols], number + 1, window=window)


def _paint(
    near: list[tuple[int, Cells]], span: PixelBounds, layout: FieldLayout
) -> NDArray[np.float32]:
    """Each class's highest value at any stride; and the direction that the highest front gives."""
    bands = np.zeros((len(layout.classes) + 2, BLOCK, BLOCK), np.float32)
    best = np.zeros((BLOCK, BLOCK), np.float32)
    for side, cells in near:
        cells = cells.take(cells.inside(span, side))
        cells = cells.take(np.argsort(cells.values))
        count = span.shape[0] // side
        # Views in which one index pair is all the fine cells under a coarse one.
        squares = (count, BLOCK // count, count, BLOCK // count)
        planes, highest = bands.reshape(-1, *squares), best.reshape(squares)
        rows, cols = cells.rows - span.top // side, cells.cols - span.left // side
        heights = cells.values[:, None, None]
        planes[cells.channels, rows, :, cols] = np.maximum(
            planes[cells.channels, rows, :, cols], heights
        )
        fronted = layout.has_front[cells.channels]
        rows, cols, heights = rows[fronted], cols[fronted], heights[fronted]
        wins = heights > highest[rows, :, cols]
        for plane, part in zip(planes[-2:], cells.votes[fronted, FRONT].T, strict=True):
            plane[rows, :, cols] = np.where(wins, part[:, None, None], plane[rows, :, cols])
        highest[rows, :, cols] = np.maximum(highest[rows, :, cols], heights)
    return bands


def _to_compass(directions: NDArray[np.float32], canvas: Canvas, span: PixelBounds) -> Any:
    middle = apply(canvas.to_anchor, span.outline().mean(axis=0))
    axes = canvas.anchor.pixel_axes(middle) @ as_matrix(canvas.to_anchor)[:2, :2]
    turned = np.einsum("ij,jrc->irc", (axes / np.abs(axes).max()).astype(np.float32), directions)
    return turned / np.maximum(np.hypot(*turned), 1e-9)
