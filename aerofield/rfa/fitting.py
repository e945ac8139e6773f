"""From one stride's mosaic to the ellipses of its objects."""

from collections.abc import Callable

from aerofield.boxes import Bools
from aerofield.rfa.ellipses import Ellipses
from aerofield.rfa.regions import grow_regions
from aerofield.tiling.mosaic import Cells

Fitter = Callable[[Cells, int, Bools], Ellipses]
"""Takes a mosaic, the pixels in a cell's side, and which cells may be peaks."""


def fit_votes(mosaic: Cells, pixels_per_cell: int, may_peak: Bools) -> Ellipses:
    """Fit each region's ellipse and direction as the mean of its cells' votes (Eq. 9)."""
    voted = Ellipses.voted_by(mosaic, pixels_per_cell)
    members, peaks = grow_regions(mosaic, voted)
    members, peaks = members[may_peak[peaks]], peaks[may_peak[peaks]]
    return voted.pooled(members, peaks, voted.scores[members] ** 2)
