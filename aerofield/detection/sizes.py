"""Using a scene's scale to rule out objects of a size that their class cannot have."""

from collections.abc import Iterable

import numpy as np

from aerofield.boxes import Bools
from aerofield.fields.layout import FieldLayout
from aerofield.models.spec import ModelSpec
from aerofield.rfa.ellipses import Ellipses

CONFIDENT = 0.5
MIN_EVIDENCE = 10
"""Fewer confident candidates than this say nothing about a scene's pixel size."""


def is_plausible(candidates: Ellipses, layout: FieldLayout, gsd: float | None) -> Bools:
    """Whether each candidate's length is in its class's range, at ``gsd`` metres a pixel.

    Every length is plausible where the pixel size, or the class's range, is unknown.
    """
    if gsd is None:
        return np.ones(len(candidates), bool)
    ranges = np.array([kind.length_range_m or (0, np.inf) for kind in layout.classes])
    shortest, longest = ranges[candidates.class_ids].T
    metres = candidates.lengths * gsd
    return np.asarray((metres >= shortest) & (metres <= longest))


def scale_looks_wrong(candidates: Iterable[Ellipses], spec: ModelSpec, gsd: float | None) -> bool:
    """Whether most of a canvas's confident candidates have an impossible length."""
    if gsd is None or not any(kind.length_range_m for kind in spec.layout.classes):
        return False
    calibration, total, impossible = spec.score_calibration, 0, 0
    for part in candidates:
        confident = part[calibration.apply(part.scores, part.class_ids) >= CONFIDENT]
        total += len(confident)
        impossible += int(np.count_nonzero(~is_plausible(confident, spec.layout, gsd)))
    return total >= MIN_EVIDENCE and impossible > total / 2
