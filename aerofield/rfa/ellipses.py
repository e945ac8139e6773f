"""Detections as ellipses, in a form that can be averaged, and the distances between them."""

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
SQUARE_WEIGHT, ASPECT_WEIGHT, AXIS_WEIGHT = 0.5, 2.0, 0.3
"""How far each vote is trusted for a box's angle. The aspect vote is the most exact, but vanishes
for a square, where the other two decide."""
AXIS_WEIGHT_IN_HEADING = 0.7
"""The axis vote's say in which side is the front, against the front vote's 1. It keeps an object
whose front is unclear from being turned sideways."""
SIDE_BY_SIDE = 12 / 8
"""The Bhattacharyya distance of two equal boxes that touch: the formula has a factor 1/8, and a
box's variance is a twelfth of its side squared."""


@dataclass(frozen=True)
class Ellipses(Table):
    """A table of n detections, each as the votes that describe its ellipse and direction."""

    votes: Floats
    """(n, 11), as in ``fields.layout``, but with the centre for the offset, and all in pixels."""
    class_ids: Ints
    """(n,)"""
    scores: Floats
    """(n,), from 0 to 1 and not yet calibrated."""

    @classmethod
    def none(cls) -> Self:
        """Return an empty table."""
        return cls(np.empty((0, VOTE_CHANNELS)), np.empty(0, np.int64), np.empty(0))

    @classmethod
    def voted_by(cls, cells: Cells, pixels_per_cell: int) -> Self:
        """Decode the ellipse that each cell votes for, scored by the cell's Center Field."""
        votes = cells.votes.clip(-MAX_LOG, MAX_LOG).astype(np.float64)
        centres = np.column_stack([cells.cols, cells.rows]) + 0.5
        offsets = votes[:, OFFSET] * np.exp(votes[:, LOG_SIZE, None])
        votes[:, OFFSET] = (centres + offsets) * pixels_per_cell
        votes[:, LOG_SIZE] += np.log(pixels_per_cell)
        return cls(votes, cells.channels.astype(np.int64), cells.values.astype(np.float64))

    @classmethod
    def of_boxes(cls, boxes: Floats, class_ids: Ints, scores: Floats) -> Self:
        """Encode boxes (n, 5) in pixels, whose angles point to their fronts."""
        votes = encode_votes(boxes, boxes[:, 0], boxes[:, 1], stride=1)
        votes[:, OFFSET] = boxes[:, :2]
        return cls(votes, class_ids.astype(np.int64), scores.astype(np.float64))

    @classmethod
    def inside(cls, boxes: Floats, fronts: Floats, class_ids: Ints, scores: Floats) -> Self:
        """Encode boxes (n, 5) in pixels, whose fronts are the vectors ``fronts`` (n, 2)."""
        found = cls.of_boxes(boxes, class_ids, scores)
        found.votes[:, FRONT] = fronts
        # A square's ellipse is a circle: only a front can tell its angle.
        x, y = fronts.T
        found.votes[:, SQUARE] = 0
        found.votes[:, AXIS] = np.column_stack([x * x - y * y, 2 * x * y])
        return found

    @cached_property
    def covariances(self) -> Floats:
        """The entries xx, xy, yy (3, n) of the matrices whose eigenvalues are the sides squared."""
        cos, sin = self.votes[:, LOG_ASPECT].T
        log_aspect = np.sqrt(cos * cos + sin * sin) + 1e-9
        area = np.exp(2 * self.votes[:, LOG_SIZE])
        even, odd = area * np.cosh(log_aspect), area * np.sinh(log_aspect) / log_aspect
        return np.stack([even + odd * cos, odd * sin, even - odd * cos])

    @property
    def lengths(self) -> Floats:
        """The longer sides (n,), in pixels."""
        return np.exp(self.votes[:, LOG_SIZE] + np.hypot(*self.votes[:, LOG_ASPECT].T) / 2)

    def pooled(self, members: Ints, leaders: Ints, weights: Floats) -> Self:
        """Average groups of ellipses, and give each group its leader's class and score.

        The three arguments are (m,): row ``members[i]`` counts ``weights[i]`` in the group of
        row ``leaders[i]``. The result is in the order of the leaders' rows.
        """
        chosen, groups = np.unique(leaders, return_inverse=True)
        sums = [np.bincount(groups, column * weights) for column in self.votes[members].T]
        means = np.column_stack(sums) / np.bincount(groups, weights)[:, None]
        return type(self)(means, self.class_ids[chosen], self.scores[chosen])

    def to_detections(self, layout: FieldLayout) -> Detections:
        """Decode the votes into oriented boxes in pixels, with a confidence in each heading.

        The box's angle is found first, up to a quarter turn. Of the four turns, an object with a
        front takes the one that its direction votes favour; any other takes its longer side.
        """
        aspect, square, front, axis = map(self._complex, (LOG_ASPECT, SQUARE, FRONT, AXIS))
        has_front = layout.has_front[self.class_ids]
        # At four times the angle the votes can be summed. Each is as long as it is confident.
        quadrupled = SQUARE_WEIGHT * square + ASPECT_WEIGHT * aspect**2
        quadrupled += has_front * AXIS_WEIGHT * axis**2
        angle = np.where(layout.is_round[self.class_ids], 0, np.angle(quadrupled) / 4)

        turns = angle[:, None] + np.arange(4) * np.pi / 2
        unturn = np.exp(-1j * turns)
        facing = (front[:, None] * unturn).real
        log_aspect = (aspect[:, None] * unturn**2).real
        along_axis = (axis[:, None] * unturn**2).real
        as_heading = facing + AXIS_WEIGHT_IN_HEADING * along_axis
        as_long_side = log_aspect * [1, 1, 0, 0]
        support = np.where(has_front[:, None], as_heading, as_long_side)
        best = np.arange(len(self)), support.argmax(axis=1)

        sides = np.exp(self.votes[:, LOG_SIZE, None] + log_aspect[best][:, None] * [0.5, -0.5])
        boxes = np.column_stack([self.votes[:, OFFSET], sides, turns[best]])
        heading_conf = np.where(has_front, ((1 + facing[best]) / 2).clip(0, 1), np.nan)
        return Detections(boxes, self.class_ids, self.scores.clip(0, 1), heading_conf)

    def _complex(self, channels: slice) -> NDArray[np.complexfloating]:
        real, imaginary = self.votes[:, channels].T
        return real + 1j * imaginary


def separation(ellipses: Ellipses, first: Ints, second: Ints) -> Floats:
    """Return the Mahalanobis distance (m,) between the centres of rows ``first`` and ``second``.

    It is measured in the sides of ``first``'s boxes, so it is 1 for two that stand side by side.
    """
    return np.sqrt(_squared_distance(ellipses, first, second, ellipses.covariances[:, first]))


def bhattacharyya(ellipses: Ellipses, first: Ints, second: Ints) -> Floats:
    """Return the Bhattacharyya distance (m,) between the Gaussians of two lists of rows.

    It is 0 for the same box, 0.38 when one is shifted by half, and 1.5 when they are side by side.
    """
    mean = (ellipses.covariances[:, first] + ellipses.covariances[:, second]) / 2
    log_sizes = ellipses.votes[first, LOG_SIZE] + ellipses.votes[second, LOG_SIZE]
    apart = _squared_distance(ellipses, first, second, mean) * SIDE_BY_SIDE
    return apart + np.log(_determinant(mean)) / 2 - log_sizes


def _determinant(covariances: Floats) -> Floats:
    return np.maximum(covariances[0] * covariances[2] - covariances[1] ** 2, 1e-30)


def _squared_distance(ellipses: Ellipses, first: Ints, second: Ints, covariances: Floats) -> Floats:
    dx, dy = (ellipses.votes[second, axis] - ellipses.votes[first, axis] for axis in (0, 1))
    xx, xy, yy = covariances
    return np.abs(yy * dx * dx - 2 * xy * dx * dy + xx * dy * dy) / _determinant(covariances)
