"""Spray painting: the tiles' fields, blended where they overlap.

A field is nearly all zeros, so only its live cells are kept. A live cell has a strength in some
plane, and a vector that says more about it.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from aerofield.tiling.grid import PixelBounds, TileGrid


class Cells(NamedTuple):
    channels: NDArray[np.integer]
    rows: NDArray[np.integer]
    cols: NDArray[np.integer]
    values: NDArray[np.floating]
    votes: NDArray[np.floating]

    def take(self, which: NDArray[Any] | slice) -> "Cells":
        return Cells._make(column[which] for column in self)

    def keys(self) -> NDArray[np.int64]:
        """One sortable number a cell. A neighbour's is ``key + row_step * ROW + col_step``."""
        return self.channels.astype(np.int64) * ROW**2 + (self.rows + 1) * ROW + self.cols + 1

    def inside(self, span: PixelBounds, stride: int) -> NDArray[np.bool_]:
        x, y = self.cols * stride, self.rows * stride
        return (x >= span.left) & (x < span.right) & (y >= span.top) & (y < span.bottom)

    @staticmethod
    def concat(parts: Sequence["Cells"]) -> "Cells":
        return Cells(*map(np.concatenate, zip(*parts, strict=True)))


ROW = 1 << 25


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


def spray(patches: Sequence[Cells]) -> Cells:
    """Add feathered patches up, in key order. Each vector counts as much as its strength."""
    cells = Cells.concat(patches)
    keys = cells.keys()
    order = np.argsort(keys, kind="stable")
    is_first = np.diff(keys[order], prepend=-1) != 0
    mosaic, repeats = cells.take(order[is_first]), cells.take(order[~is_first])
    places = np.cumsum(is_first)[~is_first] - 1
    # As corrections to the first coat, so that only the cells under a seam cost anything.
    np.add.at(mosaic.values, places, repeats.values)
    shares = repeats.values / mosaic.values[places]
    np.add.at(mosaic.votes, places, (repeats.votes - mosaic.votes[places]) * shares[:, None])
    return mosaic
