"""Finding peaks and their regions by steepest ascent on the Center Field.

This is a watershed whose reach is bounded. scikit-image's floods without limit, so its result
would depend on where a scene is divided.
"""

import numpy as np

from aerofield.boxes import Floats, Ints
from aerofield.rfa.votes import REGION_FLOOR
from aerofield.tiling.mosaic import ROW, Cells

SHALLOW_DIP = 0.8
"""A climb crosses a dip that stays above this fraction of its height: noise, not a gap."""
AROUND = [down * ROW + across for down in (-1, 0, 1) for across in (-1, 0, 1) if down or across]


def climb(cells: Cells, longest_climb: int, widest_dip: int) -> tuple[Ints, Ints]:
    """Return the cells that belong to a region, and for each of them the region's peak.

    A region is the cells that climb to a peak from ``REGION_FLOOR`` of its height, and those
    a step below them, without which a car has fewer cells than an ellipse has unknowns.
    No cell more than ``longest_climb + widest_dip`` from a peak has any effect on it.
    """
    keys, heights = cells.keys(), cells.values
    # Ranks break ties by place, so that a plateau has one top.
    by_rank = np.argsort(heights, kind="stable")
    ranks = np.argsort(by_rank)
    around = np.stack([_neighbours(keys, step) for step in AROUND])
    uphill = by_rank[np.maximum(ranks, ranks[around].max(axis=0))]
    steps = (uphill != np.arange(len(keys))).astype(np.int64)

    tops = np.flatnonzero(steps == 0)
    beyond, steps[tops] = _cross_dips(tops, around, heights, ranks, widest_dip)
    uphill[tops] = by_rank[beyond]

    peaks = uphill
    while steps[peaks].any():
        steps, peaks = steps + steps[peaks], peaks[peaks]
    is_member = (steps <= longest_climb) & (heights[uphill] >= REGION_FLOOR * heights[peaks])
    return np.flatnonzero(is_member), peaks[is_member]


def _neighbours(keys: Ints, step: int) -> Ints:
    """Return the cell whose key is ``step`` more than each one's; itself where there is none."""
    places = np.minimum(np.searchsorted(keys, keys + step), len(keys) - 1)
    return np.where(keys[places] == keys + step, places, np.arange(len(keys)))


def _cross_dips(
    tops: Ints, around: Ints, heights: Floats, ranks: Ints, widest: int
) -> tuple[Ints, Ints]:
    """Return the rank of each top's nearest higher cell, and its distance, breadth first.

    A true peak finds none, and has its own rank at no distance.
    """
    count = len(heights)
    found, distances = ranks[tops], np.zeros(len(tops), np.int64)
    # One number for each pair of a search and a cell.
    front = behind = np.arange(len(tops)) * count + tops
    for distance in range(1, widest + 1):
        searches, cells = np.divmod(front, count)
        ahead = around[:, cells]
        is_shallow = heights[ahead] >= SHALLOW_DIP * heights[tops[searches]]
        reached = np.sort((searches * count + ahead)[is_shallow])
        reached = reached[np.diff(reached, prepend=-1) != 0]
        reached = reached[~np.isin(reached, np.concatenate([front, behind]), kind="sort")]
        searches, cells = np.divmod(reached, count)
        np.maximum.at(found, searches, ranks[cells])
        distances[(found > ranks[tops]) & (distances == 0)] = distance
        front, behind = reached[distances[searches] == 0], front
    return found, distances
