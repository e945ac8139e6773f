"""Climbing to the Center Field's peaks, and growing a region from each."""

import numpy as np

from aerofield.boxes import Ints
from aerofield.rfa.ellipses import Ellipses, separation
from aerofield.tiling.mosaic import ROW, Cells

CLIMB_DOUBLINGS = 3
REACH = 2**CLIMB_DOUBLINGS + 1
"""No cell further than this from a peak, in cells, has any effect on its object."""
REGION_FLOOR = 0.3
"""Growth stops at this share of the peak."""
SAME_OBJECT = 0.5
"""Voted centres agree when they are nearer than this share of the box."""
FOOTHILL = 0.65
"""A cell lower than this share of its neighbour is no peak, whatever it votes for."""


def grow_regions(cells: Cells, voted: Ellipses) -> tuple[Ints, Ints]:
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
    """Each cell's highest neighbour of the same object; itself if it is a peak.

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
            climbs = heights[low] < FOOTHILL * heights[high]
            climbs[~climbs] = separation(voted, high[~climbs], low[~climbs]) < SAME_OBJECT
            climbs &= heights[high] >= heights[uphill[low]]
            uphill[low[climbs]] = high[climbs]
    return uphill
