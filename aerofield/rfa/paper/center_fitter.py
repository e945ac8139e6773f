"""The paper's RFA from end to end: upsample, find the regions, and fit a shape to each."""

import math
from dataclasses import dataclass

import numpy as np

from aerofield.boxes import Bools, Floats
from aerofield.fields.layout import FRONT, FieldLayout
from aerofield.rfa.ellipses import Ellipses
from aerofield.rfa.paper.center_field import UPSAMPLING_REACH, unsharpen, upsample
from aerofield.rfa.paper.climbing import climb
from aerofield.rfa.paper.ellipse_fit import fit_ellipses
from aerofield.rfa.paper.min_area import min_area_boxes
from aerofield.rfa.paper.ransac import inliers
from aerofield.rfa.paper.samples import Samples
from aerofield.rfa.votes import REGION_FLOOR
from aerofield.tiling.mosaic import Cells

LONGEST_CLIMB, WIDEST_DIP = 128, 32
"""In pixels. The region of an object of 320 px ends 111 px from its centre."""


def center_reach(stride: int) -> int:
    """Return the distance from a peak, in cells, beyond which no cell affects its object."""
    return sum(_limits(stride)) + UPSAMPLING_REACH


def _limits(stride: int) -> tuple[int, int]:
    return math.ceil(LONGEST_CLIMB / stride), math.ceil(WIDEST_DIP / stride)


@dataclass(frozen=True)
class CenterFitter:
    """A ``Fitter`` for the field at one stride: ``ellipse`` or ``min-area``, with its switches."""

    fitter: str
    switches: tuple[str, ...]
    layout: FieldLayout
    stride: int
    sharpening: float = 1.0

    def __call__(self, mosaic: Cells, pixels_per_cell: int, may_peak: Bools) -> Ellipses:
        """Return an ellipse, in pixels, for each peak among the cells that ``may_peak``."""
        field = unsharpen(mosaic, self.sharpening)
        may_peak = may_peak & (field.values >= np.exp(-self.layout.alpha))
        if not may_peak.any():
            return Ellipses.none()
        field = field._replace(votes=_unit(field.votes[:, FRONT]))
        zoom = 2 if "resize" in self.switches else 1
        field, parents = upsample(field) if zoom == 2 else (field, np.arange(len(may_peak)))

        members, peaks = climb(field, *(zoom * limit for limit in _limits(self.stride)))
        kept = np.flatnonzero(may_peak[parents[peaks]])
        if not len(kept):
            return Ellipses.none()
        kept = kept[np.argsort(peaks[kept], kind="stable")]
        peaks, objects = np.unique(peaks[kept], return_inverse=True)
        cells, tops = field.take(members[kept]), field.take(peaks)
        samples = Samples(
            objects,
            (cells.cols - tops.cols[objects]) / zoom,
            (cells.rows - tops.rows[objects]) / zoom,
            cells.values.astype(np.float64) / tops.values[objects],
        )

        is_inner = samples.heights >= REGION_FLOOR
        boxes = self._boxes(samples, is_inner, self.layout.is_round[tops.channels], 1 / zoom)
        boxes[:, :2] += np.column_stack([tops.cols, tops.rows]) / zoom + 0.5
        # No ellipse is painted with a semi-axis under a cell.
        boxes[:, 2:4] = np.maximum(boxes[:, 2:4], 2)
        boxes[:, :4] *= pixels_per_cell
        # Eq. 9, short of its last division: the mean's length says how well the cells agree.
        fronts = samples.sums(cells.votes.T * is_inner) / samples.sums(is_inner * 1.0)
        return Ellipses.inside(boxes, fronts.T, tops.channels, mosaic.values[parents[peaks]])

    def _boxes(
        self, samples: Samples, is_inner: Bools, is_upright: Bools, spacing: float
    ) -> Floats:
        alpha, restrained = self.layout.alpha, "restraint" in self.switches
        if self.fitter == "min-area":
            return min_area_boxes(samples[is_inner], is_upright, alpha, restrained, spacing)
        if "ransac" in self.switches:
            samples = samples[inliers(samples, is_upright, alpha)]
        return fit_ellipses(samples, is_upright, alpha, restrained)


def _unit(vectors: Floats) -> Floats:
    """Normalise vectors (n, 2) to unit length (Eq. 8)."""
    return vectors / np.maximum(np.hypot(*vectors.T), 1e-9)[:, None]
