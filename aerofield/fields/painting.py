"""Painting boxes into Center, Edge and Direction Fields."""

from dataclasses import dataclass

import numpy as np

from aerofield.boxes import ANGLE, LENGTH, WIDTH, Floats, Ints, Table, ranks, to_box_frame
from aerofield.fields.layout import encode_votes


@dataclass(frozen=True)
class Strokes(Table):
    """The cells under objects' ellipses, a row for each pair of an object and a cell."""

    objects: Ints
    rows: Ints
    cols: Ints
    distances: Floats
    """The squared elliptical distance of Eq. 4; if lifted, less that of the innermost cell."""

    def heights(self, alpha: float) -> Floats:
        """Return the Center Field's value (n,) at each cell (Eq. 3)."""
        return np.exp(-alpha * np.maximum(self.distances, 0))

    def strongest(self, planes: Ints, shape: tuple[int, int]) -> "Strokes":
        """Keep one stroke per cell of each plane; ``planes`` gives each object's plane."""
        cells = (planes[self.objects] * shape[0] + self.rows) * shape[1] + self.cols
        order = np.argsort(self.distances, kind="stable")
        return self[order[np.unique(cells[order], return_index=True)[1]]]

    def votes(self, boxes: Floats, stride: int) -> Floats:
        """Return what each cell (n, 11) should vote about its object's box."""
        x, y = (self.cols + 0.5) * stride, (self.rows + 0.5) * stride
        return encode_votes(boxes[self.objects], x, y, stride)


def strokes(boxes: Floats, stride: int, shape: tuple[int, int], lift: bool) -> Strokes:
    """Find the cells, on a grid of ``shape``, that lie inside each box's ellipse.

    ``lift`` makes every object peak at 1. Without an Edge Field, that would bend its size.
    """
    ellipses = boxes / [stride, stride, 2 * stride, 2 * stride, 1]
    # Narrower than a cell, an ellipse could fall between cells and leave no trace.
    ellipses[:, LENGTH : WIDTH + 1] = np.maximum(ellipses[:, LENGTH : WIDTH + 1], 1)
    a, b, angle = ellipses[:, LENGTH], ellipses[:, WIDTH], ellipses[:, ANGLE]
    cos, sin = np.cos(angle), np.sin(angle)
    reach = np.stack([np.hypot(a * cos, b * sin), np.hypot(a * sin, b * cos)], axis=1)
    low, high = (
        np.clip(np.round(ellipses[:, :2] + side), 0, shape[::-1]).astype(np.int64)
        for side in (-reach, reach)
    )
    extent = high - low
    objects, place = ranks(extent.prod(axis=1))
    rows, cols = np.divmod(place, extent[objects, 0])
    rows, cols = rows + low[objects, 1], cols + low[objects, 0]
    distances = _distances(ellipses[objects], rows, cols)
    left, top = np.floor(ellipses[:, :2] - 0.5).astype(np.int64).T
    around = [_distances(ellipses, top + dy, left + dx) for dy in (0, 1) for dx in (0, 1)]
    # The small remainder lets the nearer of two objects win a cell that is innermost to both.
    lifted = distances - 0.999 * lift * np.min(around, axis=0)[objects]
    return Strokes(objects, rows, cols, lifted)[distances <= 1]


def _distances(ellipses: Floats, rows: Ints, cols: Ints) -> Floats:
    along, across = to_box_frame(ellipses, cols + 0.5, rows + 0.5)
    return (along / ellipses[:, LENGTH]) ** 2 + (across / ellipses[:, WIDTH]) ** 2
