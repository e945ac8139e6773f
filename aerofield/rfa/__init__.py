"""The Region Fitting Algorithm (RFA), which decodes fields into objects, and the choice of fitter.

The default fitter, ``votes``, averages the Edge Field. The paper's own, in ``rfa.paper``, fit the
Center Field's shape, and are imported only when chosen. See docs/method.md.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from aerofield.boxes import Bools
from aerofield.errors import OptionError
from aerofield.fields.layout import FieldLayout
from aerofield.rfa.ellipses import Ellipses
from aerofield.rfa.votes import REACH, fit_votes
from aerofield.tiling.mosaic import ROW, Cells

SWITCHES = {
    "votes": ("best-class",),
    "ellipse": ("ransac", "resize", "restraint", "best-class"),
    "min-area": ("resize", "restraint", "best-class"),
}
"""The switches that each fitter takes (the paper's Table 2)."""

Fitter = Callable[[Cells, int, Bools], Ellipses]
"""Maps one stride's mosaic, a cell's side in pixels, and which cells may be peaks, to objects."""


@dataclass(frozen=True)
class Rfa:
    """A fitter and its switches, as ``SWITCHES`` names them."""

    fitter: str
    switches: tuple[str, ...] = ()

    def __str__(self) -> str:
        return ",".join([self.fitter, *self.switches])


def parse_rfa(text: str, layout: FieldLayout | None = None) -> Rfa:
    """Read a fitter and its switches; given a layout, check that they can decode its fields.

    >>> str(parse_rfa("ellipse, resize, ransac"))
    'ellipse,ransac,resize'
    """
    fitter, *switches = (word.strip() for word in str(text).lower().split(","))
    if fitter not in SWITCHES:
        raise OptionError(f"rfa {text!r} must start with a fitter: one of {', '.join(SWITCHES)}")
    known = SWITCHES[fitter]
    for switch in switches:
        if switch not in known:
            raise OptionError(f"rfa {fitter} has no switch {switch!r}: it takes {', '.join(known)}")
    if fitter == "votes" and layout is not None and not layout.has_edges:
        raise OptionError("rfa votes needs an Edge Field, and this model has none: use ellipse")
    return Rfa(fitter, tuple(switch for switch in known if switch in switches))


def make_fitter(rfa: Rfa, layout: FieldLayout, stride: int, sharpening: float = 1.0) -> Fitter:
    """Return the chosen fitter for the field at ``stride``. ``sharpening`` is the model's."""
    fit: Fitter = fit_votes
    if rfa.fitter != "votes":
        from aerofield.rfa.paper.center_fitter import CenterFitter

        fit = CenterFitter(rfa.fitter, rfa.switches, layout, stride, sharpening)
    return partial(_fit_best_classes, fit) if "best-class" in rfa.switches else fit


def reach(rfa: Rfa, stride: int) -> int:
    """Return the distance from a peak, in pixels, beyond which no cell affects its object."""
    if rfa.fitter == "votes":
        return stride * REACH
    from aerofield.rfa.paper.center_fitter import center_reach

    return stride * center_reach(stride)


def _fit_best_classes(
    fit: Fitter, mosaic: Cells, pixels_per_cell: int, may_peak: Bools
) -> Ellipses:
    """Fit only the cells that are the highest of all classes at their place."""
    places = mosaic.keys() % ROW**2
    order = np.argsort(-mosaic.values, kind="stable")
    best = np.sort(order[np.unique(places[order], return_index=True)[1]])
    return fit(mosaic.take(best), pixels_per_cell, may_peak[best])
