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
    """Angle from the middle of the back edge to the middle of the front edge (Eq. 10, 11)."""
    front = quads[:, 0] + quads[:, 1] - quads[:, 2] - quads[:, 3]
    return np.arctan2(front[:, 1], front[:, 0])


def from_quads(quads: Floats) -> Floats:
    """Fit a box to each quad. Drawn quads are seldom true rectangles, so sides are averaged."""
    corners = quads[..., 0] + 1j * quads[..., 1]
    p0, p1, p2, p3 = corners.T
    along, across = (p0 + p1 - p2 - p3) / 2, (p1 + p2 - p0 - p3) / 2
    # Squared, a quarter turn becomes a sign: both pairs of sides vote, the longer one louder.
    angle = snap_angle(np.angle(along**2 - across**2) / 2, np.angle(along), np.pi)
    unturn = np.exp(-1j * angle)
    centre = corners.mean(axis=1)
    length, width = np.abs((along * unturn).real), np.abs((across * unturn).imag)
    return np.stack([centre.real, centre.imag, length, width, angle], axis=1)


def snap_angle(angle: Floats, towards: Floats, period: float) -> Floats:
    """Add to ``angle`` the multiple of ``period`` that brings it nearest to ``towards``."""
    return angle + period * np.round((towards - angle) / period)


def to_box_frame(boxes: Floats, x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Each point's distance from its box's centre, along the box and across it."""
    dx, dy = x - boxes[:, X], y - boxes[:, Y]
    cos, sin = np.cos(boxes[:, ANGLE]), np.sin(boxes[:, ANGLE])
    return cos * dx + sin * dy, cos * dy - sin * dx


def from_box_frame(boxes: Floats, along: Floats, across: Floats) -> Floats:
    """The points (n, 2) that lie so far from their boxes' centres."""
    offsets = (along + 1j * across) * np.exp(1j * boxes[:, ANGLE])
    return boxes[:, :2] + np.column_stack([offsets.real, offsets.imag])


def long_sides(boxes: Floats) -> Floats:
    return np.maximum(boxes[:, LENGTH], boxes[:, WIDTH])


def sizes(boxes: Floats) -> Floats:
    """The side of the square that has each box's area."""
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
    """Arrays of equal length, indexed and joined together."""

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def __getitem__(self, rows: Ints | Bools | slice) -> Self:
        return type(self)(*(getattr(self, column.name)[rows] for column in fields(self)))

    @classmethod
    def concat(cls, tables: Sequence[Self]) -> Self:
        columns = ([getattr(table, column.name) for table in tables] for column in fields(cls))
        return cls(*map(np.concatenate, columns))


@dataclass(frozen=True)
class Detections(Table):
    boxes: Floats
    class_ids: Ints
    scores: Floats
    heading_conf: Floats
    """NaN for a class with no front."""

    @classmethod
    def none(cls) -> Self:
        return cls(np.empty((0, 5)), np.empty(0, np.int64), np.empty(0), np.empty(0))
