"""The cells of many regions in one table, as the points that a shape is fitted to."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from aerofield.boxes import Bools, Floats, Ints, Table


@dataclass(frozen=True)
class Samples(Table):
    """One row for each cell of each region, sorted by object."""

    objects: Ints
    """Each cell's object: ascending from 0, with none left out."""
    x: Floats
    y: Floats
    """From the object's peak, in the network's cells."""
    heights: Floats
    """The Center Field as a fraction of the peak's, so that a faint object is no smaller."""

    @cached_property
    def starts(self) -> Ints:
        """Each object's first row."""
        return np.flatnonzero(np.diff(self.objects, prepend=-1))

    @property
    def counts(self) -> Ints:
        """Each object's number of rows."""
        return np.diff(self.starts, append=len(self))

    def squared_distances(self, alpha: float) -> Floats:
        """Invert Eq. 3: return each cell's squared distance from the centre, in semi-axes."""
        return -np.log(self.heights) / alpha

    def sums(self, values: Floats) -> Floats:
        """Sum values (..., samples) by object, to (..., objects)."""
        return np.add.reduceat(values, self.starts, axis=-1)

    def of_objects(self, chosen: Bools) -> Self:
        """Return the rows of the chosen objects, which are numbered anew."""
        kept = self[chosen[self.objects]]
        return replace(kept, objects=(np.cumsum(chosen) - 1)[kept.objects])
