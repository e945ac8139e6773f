"""Learning from labels how long, in metres, the objects of each class can be."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from aerofield.boxes import Floats, from_quads, long_sides
from aerofield.fields.layout import FieldLayout
from aerofield.labels import Flag, LabelledScene

QUANTILES = (0.01, 0.999)
"""Labels beyond these are taken for mistakes. Long objects are rarer, and matter more."""
SPREAD_POWERS = (0.2, 0.5)
"""Each limit moves out by this power of its ratio to the median: a varied class may vary more."""
SAMPLE_SLACK = 6
"""With n labels, both limits move out by a factor of 1 + this / sqrt(n)."""


def with_length_ranges(
    layout: FieldLayout, scenes: Sequence[LabelledScene], gsds: Sequence[float | None]
) -> FieldLayout:
    """Give each class the range of lengths that its labels suggest.

    ``gsds`` holds each scene's pixel size in metres. A class with no box of known size keeps the
    range that it has.
    """
    names, metres = [np.empty(0, str)], [np.empty(0)]
    for scene, gsd in zip(scenes, gsds, strict=True):
        if gsd and not scene.points:
            whole = scene.labels[scene.labels.flags != Flag.CUT]
            names.append(whole.names)
            metres.append(long_sides(from_quads(whole.quads)) * gsd)
    all_names, all_metres = np.concatenate(names), np.concatenate(metres)
    classes = []
    for kind in layout.classes:
        own = all_metres[all_names == kind.name]
        classes.append(replace(kind, length_range_m=length_range(own)) if len(own) else kind)
    return replace(layout, classes=tuple(classes))


def length_range(lengths: Floats) -> tuple[float, float]:
    """Return limits that hold nearly all of a class, from a sample (n,) of its lengths.

    >>> length_range(np.full(36, 10.0))
    (5.0, 20.0)
    """
    limits = np.quantile(lengths, QUANTILES)
    limits *= (limits / np.median(lengths)) ** SPREAD_POWERS
    slack = 1 + SAMPLE_SLACK / np.sqrt(len(lengths))
    return float(f"{limits[0] / slack:.3g}"), float(f"{limits[1] * slack:.3g}")
