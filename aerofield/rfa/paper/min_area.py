"""The smallest box around a region: the paper's alternative to fitting an ellipse."""

import numpy as np

from aerofield.boxes import Bools, Floats
from aerofield.rfa.paper.samples import Samples
from aerofield.rfa.votes import REGION_FLOOR

TURNS = np.radians([np.arange(-7, 8) * 6, np.arange(-7, 8) * 0.4])
"""The angles that are tried: all of a quarter turn, and then those near the best."""
BORDER = 0.7
"""How much wider a region is than the middles of its cells, in steps between them."""


def min_area_boxes(
    samples: Samples, is_upright: Bools, alpha: float, restrained: bool, spacing: float
) -> Floats:
    """Boxes (n, 5) in cells from each peak, grown from the region's edge to the object's.

    ``samples`` lie ``spacing`` apart, and none is below ``REGION_FLOOR``. A restrained box is
    centred on its peak.
    """
    points, each = samples.x + 1j * samples.y, np.arange(len(is_upright))
    angles = np.zeros(len(each))
    for turns in TURNS:
        tried = angles + turns[:, None] * ~is_upright
        boxes = np.stack([_boxes_at(angle, points, samples, spacing) for angle in tried])
        best = boxes[(boxes[..., 2] * boxes[..., 3]).argmin(axis=0), each]
        angles = best[:, -1]
    sides = best[:, 2:4] / np.sqrt(min(-np.log(REGION_FLOOR) / alpha, 1))
    return np.column_stack([best[:, :2] * (not restrained), sides, angles])


def _boxes_at(angles: Floats, points: np.ndarray, samples: Samples, spacing: float) -> Floats:
    turns = np.exp(1j * angles)
    turned = points * turns.conj()[samples.objects]
    places = np.stack([turned.real, turned.imag])
    low, high = (end.reduceat(places, samples.starts, axis=1) for end in (np.minimum, np.maximum))
    along, across = (low + high) / 2
    centres = (along + 1j * across) * turns
    return np.column_stack([centres.real, centres.imag, *(high - low + BORDER * spacing), angles])
