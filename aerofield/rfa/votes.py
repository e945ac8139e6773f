"""The default fitter: hill-climb to the Center Field's peaks, and average their cells' votes."""

import numpy as np

from aerofield.boxes import Bools, Ints
from aerofield.rfa.ellipses import Ellipses, separation
from aerofield.tiling.mosaic import ROW, Cells

CLIMB_DOUBLINGS = 3
"""A cell climbs for at most 2 ** this steps, by pointer jumping."""
REACH = 2**CLIMB_DOUBLINGS + 1
"""No cell further than this from a peak, in cells, has any effect on its object."""
REGION_FLOOR = 0.3
"""A region holds the cells down to this fraction of its peak."""
SAME_OBJECT = 0.5
"""Voted centres agree when they are nearer than this fraction of the box."""
MIN_PEAK_RATIO = 0.65
"""A cell lower than this fraction of its neighbour is no peak, whatever it votes for."""


def fit_votes(mosaic: Cells, pixels_per_cell: int, may_peak: Bools) -> Ellipses:
    """Fit each peak's ellipse and direction as the mean of its region's votes (Eq. 9).

    A cell's weight is its Center Field squared, and the object's score is its peak's.
    """
    voted = Ellipses.voted_by(mosaic, pixels_per_cell)
    members, peaks = _grow_regions(mosaic, voted)
    members, peaks = members[may_peak[peaks]], peaks[may_peak[peaks]]
    return voted.pooled(members, peaks, voted.scores[members] ** 2)


def _grow_regions(cells: Cells, voted: Ellipses) -> tuple[Ints, Ints]:
    """Return the cells that belong to a region, and for each of them the region's peak."""
    uphill = _uphill(cells, voted)
    peaks = uphill
    for _ in range(CLIMB_DOUBLINGS):
        peaks = peaks[peaks]
    heights = cells.values
    members = np.flatnonzero((uphill[peaks] == peaks) & (heights >= REGION_FLOOR * heights[peaks]))
    members = members[separation(voted, peaks[members], members) < SAME_OBJECT]
    return members, peaks[members]


def _uphill(cells: Cells, voted: Ellipses) -> Ints:
    """Return each cell's highest neighbour that votes for the same object; itself at a peak.

    Asking for the same object keeps parked cars apart where their Center Fields run together.
    """
    keys, heights = cells.keys(), cells.values
    uphill = np.arange(len(keys))
    for step in (1, ROW - 1, ROW, ROW + 1):
        later = np.minimum(np.searchsorted(keys, keys + step), len(keys) - 1)
        earlier = np.flatnonzero(keys[later] == keys + step)
        later = later[earlier]
        rises = heights[later] > heights[earlier]
        for low, high in ((earlier[rises], later[rises]), (later[~rises], earlier[~rises])):
            climbs = heights[low] < MIN_PEAK_RATIO * heights[high]
            climbs[~climbs] = separation(voted, high[~climbs], low[~climbs]) < SAME_OBJECT
            climbs &= heights[high] >= heights[uphill[low]]
            uphill[low[climbs]] = high[climbs]
    return uphill
