"""A JPEG-tiled GeoTIFF's blocks through libjpeg-turbo, four times as fast as rasterio's libjpeg.

OpenCV has the same decoder, but returns a damaged block as if it were sound.
"""

import math
import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio.io import DatasetReader

from aerofield.tiling.cache import LRUCache
from aerofield.tiling.grid import PixelBounds
from aerofield.tiling.raster.gdal import block_place

try:
    import simplejpeg
except ImportError:  # it has no wheel for every Python, and GDAL can do the work
    simplejpeg = None

CACHE_BYTES = 32 << 20
INDEXED_ROWS = 64
START_OF_IMAGE = b"\xff\xd8"


class JpegTiles:
    """Decodes the tiles of one file. ``borrow`` calls a function with an open dataset of it."""

    def __init__(self, path: str, borrow: Callable[[Callable[[DatasetReader], Any]], Any]) -> None:
        self._path, self._borrow = path, borrow
        self._blocks: LRUCache[NDArray[np.uint8]] = LRUCache(CACHE_BYTES, lambda rgb: rgb.nbytes)
        self._places: LRUCache[list[tuple[int, int]]] = LRUCache(INDEXED_ROWS)
        self._side, tables = borrow(_header)
        # Both are JPEG streams: drop the end marker of one and the start marker of the other.
        self._start = bytes.fromhex(tables)[:-2] if tables else START_OF_IMAGE

    def read(self, span: PixelBounds) -> NDArray[np.uint8] | None:
        """Return RGB (3, rows, cols); None if a block is absent or odd, for GDAL to judge."""
        blocks = span.blocks(self._side)
        try:
            if blocks == [span]:
                sampled = self._blocks.peek(span)
                return (self._decode(span) if sampled is None else sampled).transpose(2, 0, 1)
            rgb = np.empty((*span.shape, 3), np.uint8)
            for block in blocks:
                shared = block.clipped(span)
                pixels = self._blocks.get(block, partial(self._decode, block))
                rgb[shared.within(span)] = pixels[shared.within(block)]
        except (ValueError, KeyError, OSError):
            return None
        return rgb.transpose(2, 0, 1)

    def _decode(self, block: PixelBounds) -> NDArray[np.uint8]:
        side, row = self._side, block.top // self._side
        places = self._places.get(row, lambda: self._borrow(partial(_row_of_places, row)))
        offset, size = places[block.left // side]
        with open(self._path, "rb", buffering=0) as file:
            if offset + size > os.fstat(file.fileno()).st_size:
                raise ValueError("the block lies beyond the file's end")
            file.seek(offset)
            stream = self._start + file.read(size).removeprefix(START_OF_IMAGE)
        # Checked first, since a damaged header can ask for 12 GB.
        if simplejpeg.decode_jpeg_header(stream)[:2] != (side, side):
            raise ValueError("the block is not the size of a tile")
        return np.asarray(simplejpeg.decode_jpeg(stream, fastupsample=True, strict=True))


def _header(dataset: DatasetReader) -> tuple[int, str | None]:
    return dataset.block_shapes[0][0], dataset.get_tag_item("JPEGTABLES", "TIFF", bidx=1)


def _row_of_places(row: int, dataset: DatasetReader) -> list[tuple[int, int]]:
    across = math.ceil(dataset.width / dataset.block_shapes[0][1])
    return [block_place(dataset, 1, row, col) for col in range(across)]
