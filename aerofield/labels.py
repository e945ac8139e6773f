"""Ground truth: labelled objects and their scenes, whatever format they came from."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum, StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from aerofield.boxes import Bools, Floats, Ints, Table

if TYPE_CHECKING:
    import shapely


class Flag(IntEnum):
    """How a label is used: the last column of a DOTA line. Only ORDINARY ones are scored."""

    ORDINARY = 0
    DIFFICULT = 1
    CUT = 2
    NO_HEADING = 3


class Metric(StrEnum):
    """The rules by which predictions are matched and scored: a benchmark's, or by centres."""

    DOTA = "DOTA"
    VOC2007 = "VOC2007"
    VOC2010 = "VOC2010+"
    COCO = "COCO"
    CENTRE = "centre"
    DISTANCE = "distance"

    @property
    def is_by_iou(self) -> bool:
        """Whether it matches boxes by their overlap, and gives AP."""
        return self not in (Metric.CENTRE, Metric.DISTANCE)


@dataclass(frozen=True)
class Labels(Table):
    """The labelled objects of one scene, a row each."""

    quads: Floats
    """(n, 4, 2) in the scene's own pixels."""
    names: NDArray[np.str_]
    """Each one's class."""
    flags: Ints
    has_heading: Bools
    """Whether the first two corners are the front. If not, no heading is taught or scored."""

    @property
    def centres(self) -> Floats:
        """(n, 2) in the scene's own pixels."""
        return self.quads.mean(axis=1)

    @classmethod
    def without_heading(
        cls, corners: Sequence[Sequence[float]], names: Sequence[str], flags: Sequence[int]
    ) -> Self:
        """Make labels from rows of x1, y1, ... x4, y4 whose order says nothing of a front."""
        quads = np.array(corners, float).reshape(-1, 4, 2)
        return cls(
            quads, np.array(names, str), np.array(flags, np.int64), np.zeros(len(quads), bool)
        )


@dataclass(frozen=True)
class CocoLabels(Labels):
    """Labels with what COCO's metric needs to know of them."""

    bounds: Floats
    """(n, 4) of left, top, right, bottom: the stated boxes, which the metric matches."""
    areas: Floats
    """In square pixels, as stated: usually the outline's, which is less than the box's."""
    is_crowd: Bools


@dataclass(frozen=True)
class LabelledScene:
    """An image, its labels, and what is known about how it was labelled."""

    image: Path
    labels: Labels
    gsd: float | None = None
    """The pixel size in metres that the label file states."""
    labelled_classes: frozenset[str] | None = None
    """The classes that were looked for, if not all: the rest are unknown here, not absent."""
    upright: bool = False
    """The boxes are bounds along the image's axes, and say nothing of an object's angle."""
    faults: Counter[str] = field(default_factory=Counter)
    """Labels that were left out or repaired, by cause. Those of no scene count with the first."""
    area: "shapely.Geometry | None" = None
    """The polygons, in the scene's pixels, within which it is labelled; None if it all is."""
    metric: Metric = Metric.DOTA
    points: bool = False
    """The labels are points: each quad is one point four times, and has no size or angle."""
    pixel_axes: Floats | None = None
    """(2, 2): a pixel rightwards and one downwards, as columns in metres; None if unknown."""
    unnamed: bool = False
    """The labels name no class, so their one class is called after their file."""

    def covers(self, quads: Floats) -> Bools:
        """Say whether the centre of each quad (n, 4, 2) lies in ``area``, which must be set."""
        import shapely  # training from shards does without it

        shapely.prepare(self.area)
        return np.asarray(shapely.intersects_xy(self.area, quads.mean(axis=1)))


def upright_corners(left: float, top: float, right: float, bottom: float) -> list[float]:
    """Return x1, y1, ... x4, y4 of an upright box, clockwise from its top left."""
    return [left, top, right, top, right, bottom, left, bottom]


def upright_quads(bounds: Floats | Ints) -> Floats:
    """Turn bounds (n, 4) of left, top, right, bottom into quads (n, 4, 2)."""
    return np.stack(upright_corners(*bounds.T), axis=1).reshape(-1, 4, 2).astype(float)


def bounds_of(quads: Floats) -> Floats:
    """Turn quads (n, 4, 2) into bounds (n, 4) of left, top, right, bottom."""
    return np.hstack([quads.min(axis=1), quads.max(axis=1)])


def are_points(quads: Floats) -> Bools:
    """Say which quads (n, 4, 2) are one point four times."""
    return np.asarray((quads == quads[:, :1]).all(axis=(1, 2)))
