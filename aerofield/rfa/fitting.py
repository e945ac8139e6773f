"""From one stride's mosaic to the ellipses of its objects."""

from collections.abc import Callable
from functools import partial

from aerofield.boxes import Bools
from aerofield.fields.layout import FieldLayout
from aerofield.rfa.choice import Rfa
from aerofield.rfa.ellipses import Ellipses
from aerofield.rfa.paper.center_field import best_classes
from aerofield.rfa.paper.center_fitter import CenterFitter, center_reach
from aerofield.rfa.votes import REACH, grow_regions
from aerofield.tiling.mosaic import Cells

Fitter = Callable[[Cells, int, Bools], Ellipses]
"""Takes a mosaic, the pixels in a cell's side, and which cells may be peaks."""


def make_fitter(rfa: Rfa, layout: FieldLayout, stride: int, sharpening: float = 1.0) -> Fitter:
    fit: Fitter = fit_votes
    if rfa.fitter != "votes":
        fit = CenterFitter(rfa, layout, stride, sharpening)
    return partial(_fit_best_classes, fit) if "best-class" in rfa.switches else fit


def reach(rfa: Rfa, stride: int) -> int:
    """No cell further than this from a peak, in pixels, has any effect on its object."""
    return stride * (REACH if rfa.fitter == "votes" else center_reach(stride))


def _fit_best_classes(
    fit: Fitter, mosaic: Cells, pixels_per_cell: int, may_peak: Bools
) -> Ellipses:
    best = best_classes(mosaic)
    return fit(mosaic.take(best), pixels_per_cell, may_peak[best])


def fit_votes(mosaic: Cells, pixels_per_cell: int, may_peak: Bools) -> Ellipses:
    """Fit each region's ellipse and direction as the mean of its cells' votes (Eq. 9)."""
    voted = Ellipses.voted_by(mosaic, pixels_per_cell)
    members, peaks = grow_regions(mosaic, voted)
    members, peaks = members[may_peak[peaks]], peaks[may_peak[peaks]]
    return voted.pooled(members, peaks, voted.scores[members] ** 2)
