"""Test-time augmentation (TTA): averaging the fields of a tile's rotations and flips."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from aerofield.fields.layout import AXIS, FRONT, LOG_ASPECT, OFFSET, SQUARE, VOTE_CHANNELS
from aerofield.runtime.base import Runtime, Tile
from aerofield.tiling.mosaic import Cells, spray

FREQUENCIES = ((OFFSET, 1), (LOG_ASPECT, 2), (SQUARE, 4), (FRONT, 1), (AXIS, 2))
"""How many times each vote goes round while its object turns once."""


class View(NamedTuple):
    """One of a square's eight symmetries: a flip top to bottom, or none, then clockwise turns."""

    quarter_turns: int
    is_mirrored: bool

    def of(self, tile: Tile) -> Tile:
        """Return the tile, flipped and rotated."""
        rgb = cv2.flip(tile.rgb, 0) if self.is_mirrored else tile.rgb
        rgb = cv2.rotate(rgb, self.quarter_turns - 1) if self.quarter_turns else rgb
        return tile._replace(rgb=np.asarray(rgb, np.uint8))

    def undo(self, cells: Cells, side: int) -> Cells:
        """Map the cells and votes of a transformed tile, ``side`` cells wide, back again."""
        rows, cols = cells.rows, cells.cols
        for _ in range(self.quarter_turns):
            rows, cols = side - 1 - cols, rows
        rows = side - 1 - rows if self.is_mirrored else rows
        return Cells(
            cells.channels, rows, cols, cells.values, cells.votes @ INVERSE_TRANSFORMS[self]
        )


def _inverse_transform(view: View) -> np.ndarray:
    """Return the matrix (votes, votes) that maps a view's votes back to the tile's own frame."""
    matrix = np.eye(VOTE_CHANNELS, dtype=np.float32)
    mirror = np.diag([1, -1 if view.is_mirrored else 1])
    for channels, frequency in FREQUENCIES:
        turn = np.linalg.matrix_power([[0, -1], [1, 0]], frequency * view.quarter_turns)
        matrix[channels, channels] = turn @ mirror
    return matrix


VIEWS = [View(turns % 4, turns in (1, 3, 4, 6)) for turns in (0, 2, 1, 3, 4, 6, 5, 7)]
"""The least alike come first."""
INVERSE_TRANSFORMS = {view: _inverse_transform(view) for view in VIEWS}


class TTARuntime:
    """Wraps a runtime, and averages its fields over the first ``count`` of ``VIEWS``."""

    def __init__(self, runtime: Runtime, count: int, strides: Sequence[int]) -> None:
        self._runtime, self._views, self._strides = runtime, VIEWS[:count], strides
        self.batch_size = runtime.batch_size

    def predict(self, tiles: Sequence[Tile], floor: float) -> list[list[Cells]]:
        """Return, per tile and stride, the mean of the views' live cells."""
        seen = [self._runtime.predict(list(map(v.of, tiles)), floor) for v in self._views]
        sides = [len(tiles[0].rgb) // stride for stride in self._strides]
        return [
            [
                self._mean([view[n][level] for view in seen], side)
                for level, side in enumerate(sides)
            ]
            for n in range(len(tiles))
        ]

    def _mean(self, seen: list[Cells], side: int) -> Cells:
        total = spray([view.undo(c, side) for view, c in zip(self._views, seen, strict=True)])
        return total._replace(values=total.values / len(seen))
