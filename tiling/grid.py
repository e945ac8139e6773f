"""Rectangles of pixels, and the grid of overlapping tiles that the network sees."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Shape = tuple[int, int]
"""Rows, columns."""


class PixelBounds(NamedTuple):
    """A rectangle of pixels, without its right and bottom edge.

    Unlike rasterio's ``Window``, it holds two corners, is always whole and can be a key.
    """

    left: int
    top: int
    right: int
    bottom: int

    @property
    def shape(self) -> Shape:
        """Rows and columns."""
        return self.bottom - self.top, self.right - self.left

    @property
    def is_empty(self) -> bool:
        """Whether it holds no pixel."""
        return min(self.shape) <= 0

    def padded(self, margin: int) -> "PixelBounds":
        """Grow it by ``margin`` pixels on every side."""
        return PixelBounds(
            self.left - margin, self.top - margin, self.right + margin, self.bottom + margin
        )

    def scaled(self, factor: int) -> "PixelBounds":
        """Multiply its edges by ``factor``."""
        return PixelBounds(*(edge * factor for edge in self))

    def clipped(self, to: "PixelBounds") -> "PixelBounds":
        """Return its intersection with ``to``, which may be empty."""
        return PixelBounds(*map(max, self[:2], to[:2]), *map(min, self[2:], to[2:]))

    def within(self, outer: "PixelBounds") -> tuple[slice, slice]:
        """Return its row and column slices in an array that holds ``outer``."""
        return (
            slice(self.top - outer.top, self.bottom - outer.top),
            slice(self.left - outer.left, self.right - outer.left),
        )

    def blocks(self, size: int) -> list["PixelBounds"]:
        """List the squares that it touches, on a grid of ``size`` that starts at pixel (0, 0)."""
        return [
            PixelBounds(x, y, x + size, y + size)
            for y in range(self.top // size * size, self.bottom, size)
            for x in range(self.left // size * size, self.right, size)
        ]

    @classmethod
    def of(cls, shape: Shape) -> "PixelBounds":
        """Return the bounds of a whole image."""
        return cls(0, 0, shape[1], shape[0])

    @classmethod
    def around(cls, points: NDArray[np.floating]) -> "PixelBounds":
        """Return the whole pixels that hold these (n, 2) points, give or take rounding error."""
        low, high = np.floor(points.min(axis=0) + 1e-3), np.ceil(points.max(axis=0) - 1e-3)
        return cls(*map(int, low), *map(int, high))

    def outline(self, steps: int = 1) -> NDArray[np.floating]:
        """Return points (4 * steps, 2) around its edge, clockwise from the top left."""
        left, top, right, bottom = self
        corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom)], float)
        if steps == 1:
            return corners
        sides = np.linspace(corners, np.roll(corners, -1, axis=0), steps, endpoint=False, axis=1)
        return sides.reshape(-1, 2)


@dataclass(frozen=True)
class TileGrid:
    """Square tiles over an image, from its top left, all in pixels. The last may hang over."""

    shape: Shape
    size: int = 416
    overlap: int = 16

    @property
    def step(self) -> int:
        """The pixels from one tile's start to the next one's."""
        return self.size - self.overlap

    def count(self, axis: int) -> int:
        """Tiles down (axis 0) or across (axis 1).

        >>> [TileGrid((length, 1)).count(0) for length in (1, 416, 417, 816, 817)]
        [1, 1, 2, 2, 3]
        """
        return max(1, math.ceil((self.shape[axis] - self.overlap) / self.step))

    def tiles(self, span: PixelBounds) -> list[PixelBounds]:
        """List the tiles that touch ``span``, row by row."""
        rows, cols = self._starts(0, span.top, span.bottom), self._starts(1, span.left, span.right)
        return [PixelBounds(x, y, x + self.size, y + self.size) for y in rows for x in cols]

    def _starts(self, axis: int, start: int, stop: int) -> range:
        first = max(0, (start - self.size) // self.step + 1)
        return range(first * self.step, min(stop, self.count(axis) * self.step), self.step)

    def cuts(self, axis: int, tiles: int) -> list[int]:
        """List the pixels at which to divide an axis into parts about ``tiles`` tiles long.

        Each cut halves a tile, so the two sides share only that one.
        """
        inner = range(tiles, self.count(axis) - 1, tiles)
        end = (self.count(axis) - 1) * self.step + self.size
        return [0, *(tile * self.step + self.size // 2 for tile in inner), end]

    def weights(self, axis: int, start: int, stride: int) -> NDArray[np.floating]:
        """Return the blending weights (size // stride,) along the tile that begins at ``start``.

        They fade across the overlap. Over all tiles, a cell's weights sum to 1.
        """
        is_last = start >= (self.count(axis) - 1) * self.step
        return _ramps(self.size // stride, self.overlap / stride, start > 0, not is_last)


@lru_cache(64)
def _ramps(cells: int, overlap: float, rises: bool, falls: bool) -> NDArray[np.floating]:
    middles, far = np.arange(cells, dtype=np.float32) + 0.5, np.full(cells, np.inf, np.float32)
    room = np.minimum(middles if rises else far, middles[::-1] if falls else far)
    depth = np.minimum(room / max(overlap, 1e-3), 1)
    return depth**2 * (3 - 2 * depth)  # smoothstep
