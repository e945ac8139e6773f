"""The pixel grid on which a layer is rendered, and its blocks. It needs no QGIS."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Tuple

import numpy as np

Bounds = Tuple[float, float, float, float]
"""Left, bottom, right and top, in map units."""

BLOCK = 1024
"""The side of what is rendered at once, in pixels: 4 MB, and a size that any WMS allows."""
LEVEL_TOLERANCE = 1.05
"""A zoom level this near to the wanted size will do: the next has four times the tiles."""
ROUNDING = 1e-3
"""The share of a pixel that is put down to floating-point error."""


class Window(NamedTuple):
    """A rectangle of a grid's pixels, counted from its top left corner."""

    column: int
    row: int
    width: int
    height: int


@dataclass(frozen=True)
class Grid:
    """North-up square pixels. ``left``, ``top`` and ``pixel_size`` are in map units."""

    left: float
    top: float
    pixel_size: float
    width: int
    height: int

    @classmethod
    def over(cls, bounds: Bounds, pixel_size: float) -> Grid:
        """Fit whole pixels inside ``bounds``, from its top left corner, as tile services do."""
        left, bottom, right, top = bounds
        width = math.floor((right - left) / pixel_size + ROUNDING)
        height = math.floor((top - bottom) / pixel_size + ROUNDING)
        return cls(left, top, pixel_size, width, height)

    def window(self, bounds: Bounds, margin: int = 0) -> Window:
        """Return the pixels within ``margin`` pixels of ``bounds``. It may be empty."""
        left, bottom, right, top = bounds
        column = max(math.floor((left - self.left) / self.pixel_size) - margin, 0)
        row = max(math.floor((self.top - top) / self.pixel_size) - margin, 0)
        end_column = min(math.ceil((right - self.left) / self.pixel_size) + margin, self.width)
        end_row = min(math.ceil((self.top - bottom) / self.pixel_size) + margin, self.height)
        return Window(column, row, max(end_column - column, 0), max(end_row - row, 0))

    def bounds(self, window: Window) -> Bounds:
        """Return a window's place on the map."""
        left = self.left + window.column * self.pixel_size
        top = self.top - window.row * self.pixel_size
        right, bottom = left + window.width * self.pixel_size, top - window.height * self.pixel_size
        return left, bottom, right, top

    def cropped(self, areas: Sequence[Bounds], margin: int) -> Grid:
        """Return the part of this grid around all of ``areas``, with ``margin`` pixels more."""
        lefts, bottoms, rights, tops = zip(*areas)
        window = self.window((min(lefts), min(bottoms), max(rights), max(tops)), margin)
        left, _, _, top = self.bounds(window)
        return Grid(left, top, self.pixel_size, window.width, window.height)

    def blocks(self, areas: Sequence[Bounds], margin: int) -> list[Window]:
        """List, row by row, the blocks that have a pixel within ``margin`` pixels of an area."""
        wanted = np.zeros((math.ceil(self.height / BLOCK), math.ceil(self.width / BLOCK)), bool)
        for area in areas:
            column, row, width, height = self.window(area, margin)
            if width and height:
                rows = slice(row // BLOCK, math.ceil((row + height) / BLOCK))
                wanted[rows, column // BLOCK : math.ceil((column + width) / BLOCK)] = True
        return [
            Window(column, row, min(BLOCK, self.width - column), min(BLOCK, self.height - row))
            for row, column in (np.argwhere(wanted) * BLOCK).tolist()
        ]


def choose_pixel_size(levels: Sequence[float], finest: float, coarsest: float) -> float:
    """Choose the pixel size to render at, for a model that takes ``finest`` to ``coarsest``.

    ``levels`` are the sizes that the layer has, in the same unit. One of them is always chosen, so
    that nothing is resampled twice, and coarse imagery is not passed off as fine.

    >>> choose_pixel_size([0.15, 0.3, 0.6], 0.2, 0.4)
    0.3
    >>> choose_pixel_size([10, 20], 0.2, 0.4)
    10
    >>> choose_pixel_size([], 0.25, 1.0)
    0.5
    """
    if not levels:
        return math.sqrt(finest * coarsest)
    fine_enough = [level for level in levels if level <= coarsest * LEVEL_TOLERANCE]
    return max(fine_enough, default=min(levels))
