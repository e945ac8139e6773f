"""Where a scene's patches lie, and which labels each one gets."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import shapely

from aerofield.errors import OptionError, option
from aerofield.labels import Flag, Labels
from aerofield.tiling.grid import PixelBounds, Shape

SHEET = 2304
"""Patches are read in squares of about this side, so that what they share is decoded once."""
MIN_SIZE, MAX_SIZE = 32, 8192
SLACK = 0.5
"""An object that overhangs a patch by fewer pixels is whole."""


@dataclass(frozen=True)
class PatchGrid:
    """Square patches of ``size`` pixels, of which neighbours share at least ``overlap``."""

    size: int = 416
    overlap: int = 64

    def __post_init__(self) -> None:
        if not MIN_SIZE <= self.size <= MAX_SIZE:
            raise OptionError(f"{option('tile')} takes a side from {MIN_SIZE} to {MAX_SIZE} pixels")
        if not 0 <= self.overlap < self.size:
            raise OptionError(
                f"{option('overlap')} takes from 0 to {self.size - 1} pixels, less than a side"
            )

    def starts(self, length: int) -> list[int]:
        """List the first pixel of each patch along a side of ``length`` pixels.

        The last patch moves back inside, so only a scene smaller than a patch is padded.

        >>> [PatchGrid().starts(length) for length in (100, 416, 768, 800)]
        [[0], [0], [0, 352], [0, 352, 384]]
        """
        last = max(length - self.size, 0)
        return [*range(0, last, self.size - self.overlap), last]

    def sheets(self, shape: Shape) -> Iterator[list[PixelBounds]]:
        """Yield the patches of a scene of (rows, columns), in groups of neighbours."""
        count = max(1, (SHEET - self.overlap) // (self.size - self.overlap))
        rows, cols = (
            [starts[first : first + count] for first in range(0, len(starts), count)]
            for starts in map(self.starts, shape)
        )
        for tops in rows:
            for lefts in cols:
                yield [PixelBounds(x, y, x + self.size, y + self.size) for y in tops for x in lefts]


class LabelCutter:
    """Finds which of one scene's labels lie in each of its patches."""

    def __init__(self, labels: Labels, shape: Shape) -> None:
        self._labels = labels
        self._tree = shapely.STRtree(shapely.polygons(labels.quads))
        # What the scene's own edge cuts, the label's flag already tells.
        self._shown = labels.quads.clip(0, shape[::-1])

    def within(self, patch: PixelBounds) -> Labels:
        """Return the labels that touch a patch, in its pixels, with those that it cuts flagged.

        Corners keep their order, and may lie outside the patch.
        """
        inner = shapely.box(*patch).buffer(-SLACK)
        rows = np.sort(self._tree.query(inner, predicate="intersects"))
        labels, shown = self._labels[rows], self._shown[rows]
        is_cut = ((shown + SLACK < patch[:2]) | (shown - SLACK > patch[2:])).any(axis=(1, 2))
        flags = np.where(is_cut, Flag.CUT, labels.flags)
        return replace(labels, quads=labels.quads - patch[:2], flags=flags)
