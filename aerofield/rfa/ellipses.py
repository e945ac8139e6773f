"""Ellipses in a form that can be averaged, and the boxes that they stand for."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from aerofield.boxes import Detections, Floats, Ints, Table
from aerofield.fields.layout import (
    AXIS,
    FRONT,
    LOG_ASPECT,
    LOG_SIZE,
    OFFSET,
    SQUARE,
    VOTE_CHANNELS,
    FieldLayout,
    encode_votes,
)
from aerofield.tiling.mosaic import Cells

MAX_LOG = 8.0
"""Keeps a wild vote from overflowing."""


@dataclass(frozen=True)
class Ellipses(Table):
    votes: Floats
    """As in the field layout, but with the centre itself for the offset, and sizes in pixels."""
    class_ids: Ints
    scores: Floats

    @classmethod
    def none(cls) -> Self:
        return cls(np.empty((0, VOTE_CHANNELS)), np.empty(0, np.int64), np.empty(0))

    @classmethod
    def voted_by(cls, cells: Cells, pixels_per_cell: int) -> Self:
        votes = cells.votes.clip(-MAX_LOG, MAX_LOG).astype(np.float64)
        middles = np.column_stack([cells.cols, cells.rows]) + 0.5
        offsets = votes[:, OFFSET] * np.exp(votes[:, LOG_SIZE, None])
        votes[:, OFFSET] = (middles + offsets) * pixels_per_cell
        votes[:, LOG_SIZE] += np.log(pixels_per_cell)
        return cls(votes, cells.channels.astype(np.int64), cells.values.astype(np.float64))

    @classmethod
    def of_boxes(cls, boxes: Floats, class_ids: Ints, scores: Floats) -> Self:
        votes = encode_votes(boxes, boxes[:, 0], boxes[:, 1], stride=1)
        votes[:, OFFSET] = boxes[:, :2]
        return cls(votes, class_ids.astype(np.int64), scores.astype(np.float64))

    @classmethod
    def inside(cls, boxes: Floats, fronts: Floats, class_ids: Ints, scores: Floats) -> Self:
        """The ellipses in boxes whose fronts are known only from ``fronts`` (n, 2)."""
        found = cls.of_boxes(boxes, class_ids, scores)
        found.votes[:, FRONT] = fronts
        # A square's ellipse is a circle: only a front can tell its angle.
        x, y = fronts.T
        found.votes[:, SQUARE] = 0
        found.votes[:, AXIS] = np.column_stack([x * x - y * y, 2 * x * y])
        return found

    @cached_property
    def covariances(self) -> Floats:
        """Rows xx, xy, yy of the matrices whose eigenvalues are the sides squared."""
        cos, sin = self.votes[:, LOG_ASPECT].T
        stretch = np.sqrt(cos * cos + sin * sin) + 1e-9
        area = np.exp(2 * self.votes[:, LOG_SIZE])
        even, odd = area * np.cosh(stretch), area * np.sinh(stretch) / stretch
        return np.stack([even + odd * cos, odd * sin, even - odd * cos])

    @property
    def lengths(self) -> Floats:
        return np.exp(self.votes[:, LOG_SIZE] + np.hypot(*self.votes[:, LOG_ASPECT].T) / 2)

    def pooled(self, members: Ints, leaders: Ints, weights: Floats) -> Self:
        """One ellipse a leader, with its score: the weighted mean of its members' votes."""
        chosen, groups = np.unique(leaders, return_inverse=True)
        sums = [np.bincount(groups, column * weights) for column in self.votes[members].T]
        means = np.column_stack(sums) / np.bincount(groups, weights)[:, None]
        return type(self)(means, self.class_ids[chosen], self.scores[chosen])

    def to_detections(self, layout: FieldLayout) -> Detections:
        stretch, square, front, keel = map(self._complex, (LOG_ASPECT, SQUARE, FRONT, AXIS))
        has_front = layout.has_front[self.class_ids]
        # Each vote knows the angle up to a quarter turn, and is as long as it is sure.
        angle = np.angle(0.5 * square + 2 * stretch**2 + has_front * 0.3 * keel**2) / 4
        angle *= ~layout.is_round[self.class_ids]
        turns = angle[:, None] + np.arange(4) * np.pi / 2
        unturn = np.exp(-1j * turns)
        facing, lengthwise = (front[:, None] * unturn).real, (stretch[:, None] * unturn**2).real
        along_keel = (keel[:, None] * unturn**2).real
        merit = np.where(has_front[:, None], facing + 0.7 * along_keel, lengthwise * [1, 1, 0, 0])
        best = np.arange(len(self)), merit.argmax(axis=1)
        sides = np.exp(self.votes[:, LOG_SIZE, None] + lengthwise[best][:, None] * [0.5, -0.5])
        boxes = np.column_stack([self.votes[:, OFFSET], sides, turns[best]])
        sureness = np.where(has_front, ((1 + facing[best]) / 2).clip(0, 1), np.nan)
        return Detections(boxes, self.class_ids, self.scores.clip(0, 1), sureness)

    def _complex(self, channels: slice) -> NDArray[np.complexfloating]:
        real, imaginary = self.votes[:, channels].T
        return real + 1j * imaginary


def separation(ellipses: Ellipses, these: Ints, those: Ints) -> Floats:
    """How far those centres are from these, as a share of these boxes: 1 when side by side."""
    return np.sqrt(_squared_distance(ellipses, these, those, ellipses.covariances[:, these]))


def bhattacharyya(ellipses: Ellipses, these: Ints, those: Ints) -> Floats:
    """Bhattacharyya distance: 0 for the same box, 0.38 when half aside, 1.5 when side by side."""
    mean = (ellipses.covariances[:, these] + ellipses.covariances[:, those]) / 2
    log_sizes = ellipses.votes[these, LOG_SIZE] + ellipses.votes[those, LOG_SIZE]
    # A box's variance is a twelfth of its side squared.
    apart = _squared_distance(ellipses, these, those, mean) * 12 / 8
    return apart + np.log(_determinant(mean)) / 2 - log_sizes


def _determinant(spreads: Floats) -> Floats:
    return np.maximum(spreads[0] * spreads[2] - spreads[1] ** 2, 1e-30)


def _squared_distance(ellipses: Ellipses, these: Ints, those: Ints, spreads: Floats) -> Floats:
    dx, dy = (ellipses.votes[those, axis] - ellipses.votes[these, axis] for axis in (0, 1))
    xx, xy, yy = spreads
    return np.abs(yy * dx * dx - 2 * xy * dx * dy + xx * dy * dy) / _determinant(spreads)
