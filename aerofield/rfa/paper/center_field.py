"""Preparing a mosaic's Center Field for the search. Cells stay in key order."""

import numpy as np

from aerofield.boxes import Floats, Ints
from aerofield.tiling.mosaic import ROW, Cells

ENLARGING_REACH = 3
"""In cells: two for the cubic, and one for a peak that lies beside the cell that owns it."""


def neighbours(keys: Ints, step: int) -> Ints:
    """The cell whose key is ``step`` more than each one's; itself where that one is not alive."""
    places = np.minimum(np.searchsorted(keys, keys + step), len(keys) - 1)
    return np.where(keys[places] == keys + step, places, np.arange(len(keys)))


def best_classes(cells: Cells) -> Ints:
    """The cells that are the highest of all classes at their place."""
    places = cells.keys() % ROW**2
    order = np.argsort(-cells.values, kind="stable")
    return np.sort(order[np.unique(places[order], return_index=True)[1]])


def unsharpened(cells: Cells, sharpening: float) -> Cells:
    """The field in the shape that it was trained to have, before its logits were multiplied."""
    if sharpening == 1:
        return cells
    heights = cells.values.astype(np.float64).clip(0, 1)
    odds_for, odds_against = heights ** (1 / sharpening), (1 - heights) ** (1 / sharpening)
    return cells._replace(values=odds_for / (odds_for + odds_against))


def enlarged(cells: Cells) -> tuple[Cells, Ints]:
    """The field at twice the resolution, and the old cell that each new one comes from.

    Cell (r, c) becomes (2r, 2c). Those between are cubic, since linear ones would widen a car.
    """
    across, first_parents = _doubled(cells, "cols", 1)
    both, parents = _doubled(across, "rows", ROW)
    return both, first_parents[parents]


def _doubled(cells: Cells, axis: str, step: int) -> tuple[Cells, Ints]:
    keys, heights = cells.keys(), cells.values
    each = np.arange(len(keys))

    def heights_at(steps: int) -> Floats:
        others = neighbours(keys, steps * step)
        return np.where(others == each, 0, heights[others])

    far_before, before, after, far_after = map(heights_at, (-2, -1, 1, 2))
    earlier = (9 * (heights + before) - far_before - after) / 16
    later = (9 * (heights + after) - far_after - before) / 16
    # A new cell comes from the higher of the two that it lies between.
    values = np.stack([earlier * (heights > before), heights, later * (heights >= after)])
    sides, parents = np.nonzero(values > 0)
    places = {axis: 2 * getattr(cells, axis)[parents] + sides - 1}
    doubled = cells.take(parents)._replace(values=values[sides, parents], **places)
    order = np.argsort(doubled.keys(), kind="stable")
    return doubled.take(order), parents[order]
