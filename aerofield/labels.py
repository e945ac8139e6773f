"""Labelled objects, whatever format they came from."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum, StrEnum
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from aerofield.boxes import Bools, Floats, Ints, Table


class Flag(IntEnum):
    """The last column of a label. Scoring ignores every object whose flag is not ORDINARY."""

    ORDINARY = 0
    DIFFICULT = 1
    CUT = 2
    NO_HEADING = 3


class Metric(StrEnum):
    """The benchmark by whose rules a data set is scored."""

    DOTA = "DOTA"
    VOC2007 = "VOC2007"
    VOC2010 = "VOC2010+"
    COCO = "COCO"


@dataclass(frozen=True)
class Labels(Table):
    quads: Floats
    """(n, 4, 2) in the scene's own pixels."""
    names: NDArray[np.str_]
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
        quads = np.array(corners, float).reshape(-1, 4, 2)
        return cls(
            quads, np.array(names, str), np.array(flags, np.int64), np.zeros(len(quads), bool)
        )


@dataclass(frozen=True)
class CocoLabels(Labels):
    areas: Floats
    """In square pixels, as stated: usually the outline's, which is less than the box's."""
    is_crowd: Bools


@dataclass(frozen=True)
class LabelledScene:
    image: Path
    labels: Labels
    gsd: float | None = None
    """The pixel size that the label file states."""
    labelled_classes: frozenset[str] | None = None
    """The classes that were looked for, if not all: the rest are unknown here, not absent."""
    upright: bool = False
    """The boxes are bounds along the image's axes, and say nothing of an object's angle."""
    faults: Counter[str] = field(default_factory=Counter)
    """Labels that were left out or repaired, by cause. Those of no scene count with the first."""
    area: Any = None
    """The polygons, in the scene's pixels, within which it is labelled; None if it all is."""
    metric: Metric = Metric.DOTA
    points: bool = False
    """The labels are points: each quad is one point four times, and has no size or angle."""
    pixel_axes: Floats | None = None
    """(2, 2): a pixel rightwards and one downwards, as columns in metres; None if unknown."""

    def covers(self, quads: Floats) -> Bools:
        """Whether each centre lies in ``area``, which must be set."""
        import shapely  # training from shards does without it

        shapely.prepare(self.area)
        return np.asarray(shapely.intersects_xy(self.area, quads.mean(axis=1)))


def upright_corners(left: float, top: float, right: float, bottom: float) -> list[float]:
    return [left, top, right, top, right, bottom, left, bottom]


def upright_quads(bounds: Floats | Ints) -> Floats:
    """(n, 4) of left, top, right, bottom to (n, 4, 2)."""
    return np.stack(upright_corners(*bounds.T), axis=1).reshape(-1, 4, 2).astype(float)


def bounds_of(quads: Floats) -> Floats:
    """(n, 4, 2) to (n, 4) of left, top, right, bottom."""
    return np.hstack([quads.min(axis=1), quads.max(axis=1)])
