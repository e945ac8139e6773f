"""Oriented boxes, as whole arrays.

A box is a row ``x, y, length, width, angle`` in pixels. Pixel (0, 0) is the top-left corner of
the first pixel and y runs down. ``angle`` is in radians from +x towards +y; it points at the
front, and ``length`` runs along it.

A quad is four corners in DOTA's order: front left, front right, back right, back left.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Ints = NDArray[np.integer]
Bools = NDArray[np.bool_]
Shapes = NDArray[np.object_]
"""Shapely's geometries."""

X, Y, LENGTH, WIDTH, ANGLE = range(5)
"""The columns of an array of boxes."""


def to_quads(boxes: Floats) -> Floats:
    """Turn boxes (n, 5) into quads (n, 4, 2).

    >>> to_quads(np.array([[10.0, 5, 4, 2, 0]]))[0].tolist()
    [[12.0, 4.0], [12.0, 6.0], [8.0, 6.0], [8.0, 4.0]]
    >>> to_quads(np.empty((0, 5))).shape
    (0, 4, 2)
    """
    along = boxes[:, LENGTH, None] * [0.5, 0.5, -0.5, -0.5]
    across = boxes[:, WIDTH, None] * [-0.5, 0.5, 0.5, -0.5]
    corners = (along + 1j * across) * np.exp(1j * boxes[:, ANGLE, None])
    return np.stack([corners.real, corners.imag], axis=-1) + boxes[:, None, :2]


def front_angles(quads: Floats) -> Floats:
    """Return each quad's angle (n,), from its back edge's middle to its front's (Eq. 10, 11)."""
    front = quads[:, 0] + quads[:, 1] - quads[:, 2] - quads[:, 3]
    return np.arctan2(front[:, 1], front[:, 0])


def from_quads(quads: Floats) -> Floats:
    """Fit a box (n, 5) to each quad (n, 4, 2).

    Drawn quads are seldom true rectangles, so opposite sides are averaged.
    """
    corners = quads[..., 0] + 1j * quads[..., 1]
    p0, p1, p2, p3 = corners.T
    along, across = (p0 + p1 - p2 - p3) / 2, (p1 + p2 - p0 - p3) / 2
    # Squaring turns a quarter turn into a sign, so both pairs of sides count, each by its length.
    angle = snap_angle(np.angle(along**2 - across**2) / 2, np.angle(along), np.pi)
    unturn = np.exp(-1j * angle)
    centre = corners.mean(axis=1)
    length, width = np.abs((along * unturn).real), np.abs((across * unturn).imag)
    return np.stack([centre.real, centre.imag, length, width, angle], axis=1)


def snap_angle(angle: Floats, towards: Floats, period: float) -> Floats:
    """Add to ``angle`` the multiple of ``period`` that brings it nearest to ``towards``."""
    return angle + period * np.round((towards - angle) / period)


def to_box_frame(boxes: Floats, x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Return each point's offsets (n,) from its box's centre, along the box and across it."""
    dx, dy = x - boxes[:, X], y - boxes[:, Y]
    cos, sin = np.cos(boxes[:, ANGLE]), np.sin(boxes[:, ANGLE])
    return cos * dx + sin * dy, cos * dy - sin * dx


def from_box_frame(boxes: Floats, along: Floats, across: Floats) -> Floats:
    """Return the points (n, 2) at these offsets from their boxes: the inverse of `to_box_frame`."""
    offsets = (along + 1j * across) * np.exp(1j * boxes[:, ANGLE])
    return boxes[:, :2] + np.column_stack([offsets.real, offsets.imag])


def long_sides(boxes: Floats) -> Floats:
    """Return each box's longer side (n,)."""
    return np.maximum(boxes[:, LENGTH], boxes[:, WIDTH])


def sizes(boxes: Floats) -> Floats:
    """Return each box's size (n,): the side of the square that has its area."""
    return np.sqrt(boxes[:, LENGTH] * boxes[:, WIDTH])


def ranks(counts: Ints) -> tuple[Ints, Ints]:
    """Enumerate groups of the given sizes: each member's group, and its place in the group.

    >>> [part.tolist() for part in ranks(np.array([2, 0, 1]))]
    [[0, 0, 2], [0, 1, 0]]
    """
    group = np.repeat(np.arange(len(counts)), counts)
    return group, np.arange(len(group)) - (np.cumsum(counts) - counts)[group]


@dataclass(frozen=True)
class Table:
    """A base for dataclasses of equally long arrays, which are indexed and joined as rows."""

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def __getitem__(self, rows: Ints | Bools | slice) -> Self:
        return type(self)(*(getattr(self, column.name)[rows] for column in fields(self)))

    @classmethod
    def concat(cls, tables: Sequence[Self]) -> Self:
        """Join one or more tables, end to end."""
        columns = ([getattr(table, column.name) for table in tables] for column in fields(cls))
        return cls(*map(np.concatenate, columns))


@dataclass(frozen=True)
class Detections(Table):
    """Detected objects, a row each."""

    boxes: Floats
    """(n, 5)"""
    class_ids: Ints
    scores: Floats
    """From 0 to 1."""
    heading_conf: Floats
    """The confidence, from 0 to 1, that the box is not back to front; NaN if it has no front."""

    @classmethod
    def none(cls) -> Self:
        """Return a table with no rows."""
        return cls(np.empty((0, 5)), np.empty(0, np.int64), np.empty(0), np.empty(0))
