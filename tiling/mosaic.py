"""Spray painting: blending the tiles' fields into one sparse mosaic.

A field is nearly all zeros, so only the cells above a floor are kept.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from aerofield.tiling.grid import PixelBounds, TileGrid


class Cells(NamedTuple):
    """A sparse field in coordinate (COO) form: a row for each cell that is not zero."""

    channels: NDArray[np.integer]
    """(n,): the field's channel, as the model's layout numbers them."""
    rows: NDArray[np.integer]
    """(n,): in cells, each a stride of pixels on a side."""
    cols: NDArray[np.integer]
    values: NDArray[np.floating]
    """(n,): the field's height, from 0 to 1."""
    votes: NDArray[np.floating]
    """(n, k): what the cell predicts about its object, averaged where tiles overlap."""

    def take(self, which: NDArray[Any] | slice) -> "Cells":
        """Select cells by index, mask or slice."""
        return Cells._make(column[which] for column in self)

    def keys(self) -> NDArray[np.int64]:
        """Return each cell's sort key. A neighbour's is ``key + down * ROW + across``."""
        return self.channels.astype(np.int64) * ROW**2 + (self.rows + 1) * ROW + self.cols + 1

    def inside(self, span: PixelBounds, stride: int) -> NDArray[np.bool_]:
        """Tell which cells start within ``span``, where a cell is ``stride`` pixels wide."""
        x, y = self.cols * stride, self.rows * stride
        return (x >= span.left) & (x < span.right) & (y >= span.top) & (y < span.bottom)

    @staticmethod
    def concat(parts: Sequence["Cells"]) -> "Cells":
        """Join several fields end to end, without adding up cells that repeat."""
        return Cells(*map(np.concatenate, zip(*parts, strict=True)))


ROW = 1 << 25
"""More than the cells in any row or column, so that keys never collide."""


def feather(cells: Cells, tile: PixelBounds, grid: TileGrid, stride: int) -> Cells:
    """Move a tile's cells to their place in the mosaic, fading them towards its neighbours."""
    if not len(cells.rows):
        return cells
    down, across = grid.weights(0, tile.top, stride), grid.weights(1, tile.left, stride)
    return cells._replace(
        rows=cells.rows + tile.top // stride,
        cols=cells.cols + tile.left // stride,
        values=cells.values * down[cells.rows] * across[cells.cols],
    )


def spray(tile_fields: Sequence[Cells]) -> Cells:
    """Add feathered fields up, in key order. Votes are averaged, weighted by their values."""
    cells = Cells.concat(tile_fields)
    keys = cells.keys()
    order = np.argsort(keys, kind="stable")
    is_first = np.diff(keys[order], prepend=-1) != 0
    mosaic, repeats = cells.take(order[is_first]), cells.take(order[~is_first])
    places = np.cumsum(is_first)[~is_first] - 1
    # As corrections to the first tile's cells, so that only the cells under a seam cost anything.
    np.add.at(mosaic.values, places, repeats.values)
    weights = repeats.values / mosaic.values[places]
    np.add.at(mosaic.votes, places, (repeats.votes - mosaic.votes[places]) * weights[:, None])
    return mosaic
