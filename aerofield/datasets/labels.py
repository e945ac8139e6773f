"""Labelled objects, whatever format they came from."""

from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from aerofield.boxes import Floats, Ints, Table


class Flag(IntEnum):
    """The last column of a label. Scoring ignores every object whose flag is not ORDINARY."""

    ORDINARY = 0
    DIFFICULT = 1
    CUT = 2
    NO_HEADING = 3


@dataclass(frozen=True)
class Labels(Table):
    quads: Floats
    """(n, 4, 2) in the scene's own pixels."""
    names: NDArray[np.str_]
    flags: Ints


@dataclass(frozen=True)
class LabelledScene:
    image: Path
    labels: Labels
    gsd: float | None = None
    """The pixel size that the label file states."""
    labelled_classes: frozenset[str] | None = None
    """The classes that were looked for, if not all: the rest are unknown here, not absent."""
