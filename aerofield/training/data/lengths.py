"""Learning from labels how long, in metres, the objects of each class can be."""

from collections import defaultdict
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
"""With n independent labels, both limits move out by a factor of 1 + this / sqrt(n)."""


def with_length_ranges(
    layout: FieldLayout, scenes: Sequence[LabelledScene], gsds: Sequence[float | None]
) -> FieldLayout:
    """Give each class the range of lengths that its labels suggest.

    ``gsds`` holds each scene's pixel size in metres. A class with no box of known size keeps the
    range that it has.
    """
    by_class: dict[str, list[Floats]] = defaultdict(list)
    for scene, gsd in zip(scenes, gsds, strict=True):
        if gsd and not scene.points:
            labels = scene.labels[scene.labels.flags == Flag.ORDINARY]
            metres = long_sides(from_quads(labels.quads)) * gsd
            for name in np.unique(labels.names).tolist():
                by_class[name].append(metres[labels.names == name])
    classes = tuple(
        replace(kind, length_range_m=length_range(by_class[kind.name]))
        if kind.name in by_class
        else kind
        for kind in layout.classes
    )
    return replace(layout, classes=classes)


def length_range(by_scene: Sequence[Floats]) -> tuple[float, float]:
    """Return limits that hold nearly all of a class, from its lengths (n,) in each of some scenes.

    >>> length_range([np.full(81, 10.0)] * 4)
    (5.0, 20.0)
    """
    lengths = np.concatenate(by_scene)
    limits = np.quantile(lengths, QUANTILES)
    limits *= (limits / np.median(lengths)) ** SPREAD_POWERS
    # The objects of one scene are alike, such as a marina's yachts, so they count for less.
    independent = sum(np.sqrt(len(own)) for own in by_scene)
    slack = 1 + SAMPLE_SLACK / np.sqrt(independent)
    return float(f"{limits[0] / slack:.3g}"), float(f"{limits[1] * slack:.3g}")
