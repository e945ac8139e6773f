"""Peaks and their regions, from the Center Field's heights alone."""

import numpy as np

from aerofield.boxes import Floats, Ints
from aerofield.rfa.paper.center_field import neighbours
from aerofield.rfa.votes import REGION_FLOOR
from aerofield.tiling.mosaic import ROW, Cells

SHALLOW_DIP = 0.8
"""A climb crosses a dip that stays above this share of its height: noise, not a gap."""
AROUND = [down * ROW + across for down in (-1, 0, 1) for across in (-1, 0, 1) if down or across]


def climb(cells: Cells, longest_climb: int, widest_dip: int) -> tuple[Ints, Ints]:
    """Return the cells that belong to a region, and for each of them the region's peak.

    A region is the cells that climb to a peak from ``REGION_FLOOR`` of its height, and those
    a step below them, without which a car has fewer cells than an ellipse has unknowns.
    No cell more than ``longest_climb + widest_dip`` from a peak has any effect on it.
    """
    keys, heights = cells.keys(), cells.values
    # Standings break ties by place, so that a plateau has one top.
    by_standing = np.argsort(heights, kind="stable")
    standings = np.argsort(by_standing)
    around = np.stack([neighbours(keys, step) for step in AROUND])
    uphill = by_standing[np.maximum(standings, standings[around].max(axis=0))]
    steps = (uphill != np.arange(len(keys))).astype(np.int64)

    tops = np.flatnonzero(steps == 0)
    beyond, steps[tops] = _cross_dips(tops, around, heights, standings, widest_dip)
    uphill[tops] = by_standing[beyond]

    peaks = uphill
    while steps[peaks].any():
        steps, peaks = steps + steps[peaks], peaks[peaks]
    is_member = (steps <= longest_climb) & (heights[uphill] >= REGION_FLOOR * heights[peaks])
    return np.flatnonzero(is_member), peaks[is_member]


def _cross_dips(
    tops: Ints, around: Ints, heights: Floats, standings: Ints, widest: int
) -> tuple[Ints, Ints]:
    """Search breadth first from each top: the standing of the nearest higher cell, and how far.

    A true peak finds none, and has its own standing at no distance.
    """
    count = len(heights)
    found, distances = standings[tops], np.zeros(len(tops), np.int64)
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
        np.maximum.at(found, searches, standings[cells])
        distances[(found > standings[tops]) & (distances == 0)] = distance
        front, behind = reached[distances[searches] == 0], front
    return found, distances
