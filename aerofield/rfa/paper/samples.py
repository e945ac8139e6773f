"""The cells of many regions in one table, as the points that a shape is fitted to."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from aerofield.boxes import Bools, Floats, Ints, Table


@dataclass(frozen=True)
class Samples(Table):
    objects: Ints
    """Ascending from 0, with none left out."""
    x: Floats
    y: Floats
    """From the object's peak, in the network's cells."""
    heights: Floats
    """As a share of the peak's, so that an unsure object is no smaller than a sure one."""

    @cached_property
    def starts(self) -> Ints:
        return np.flatnonzero(np.diff(self.objects, prepend=-1))

    @property
    def counts(self) -> Ints:
        return np.diff(self.starts, append=len(self))

    def squared_distances(self, alpha: float) -> Floats:
        """Eq. 3 turned round."""
        return -np.log(self.heights) / alpha

    def sums(self, values: Floats) -> Floats:
        """From (..., samples) to (..., objects)."""
        return np.add.reduceat(values, self.starts, axis=-1)

    def of_objects(self, chosen: Bools) -> Self:
        kept = self[chosen[self.objects]]
        return replace(kept, objects=(np.cumsum(chosen) - 1)[kept.objects])
