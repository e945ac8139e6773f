"""The minimum-area box around a region: the paper's alternative to fitting an ellipse."""

import numpy as np
import shapely

from aerofield.boxes import Bools, Floats
from aerofield.rfa.paper.samples import Samples
from aerofield.rfa.votes import REGION_FLOOR

BORDER = 0.7
"""How much wider a region is than the centres of its cells, in steps between them."""


def min_area_boxes(
    samples: Samples, is_upright: Bools, alpha: float, restrained: bool, spacing: float
) -> Floats:
    """Return each region's box (n, 5) in cells from its peak, grown out to the object's edge.

    ``samples`` lie ``spacing`` cells apart, and none is below ``REGION_FLOOR``. A restrained box
    is centred on its peak.
    """
    angles = np.where(is_upright, 0, _envelope_angles(samples))
    turns = np.exp(1j * angles)
    turned = (samples.x + 1j * samples.y) * turns.conj()[samples.objects]
    places = np.stack([turned.real, turned.imag])
    low = np.minimum.reduceat(places, samples.starts, axis=1)
    high = np.maximum.reduceat(places, samples.starts, axis=1)
    along, across = (low + high) / 2
    centres = np.zeros_like(turns) if restrained else (along + 1j * across) * turns
    # By Eq. 3 the field falls to REGION_FLOOR this far out, as a fraction of the ellipse.
    fraction = np.sqrt(min(-np.log(REGION_FLOOR) / alpha, 1))
    sides = (high - low + BORDER * spacing) / fraction
    return np.column_stack([centres.real, centres.imag, *sides, angles])


def _envelope_angles(samples: Samples) -> Floats:
    """Return the angle (n,) of a side of each region's minimum rotated rectangle."""
    # A line is far quicker to make than a multipoint, but needs two points: each is given twice.
    points = np.repeat(np.column_stack([samples.x, samples.y]), 2, axis=0)
    lines = shapely.linestrings(points, indices=np.repeat(samples.objects, 2))
    # An envelope is a point or a line where its region is.
    corners, owners = shapely.get_coordinates(shapely.oriented_envelope(lines), return_index=True)
    first = np.searchsorted(owners, np.arange(len(lines)))
    last = np.searchsorted(owners, np.arange(len(lines)), side="right") - 1
    dx, dy = (corners[np.minimum(first + 1, last)] - corners[first]).T
    return np.asarray(np.arctan2(dy, dx))
