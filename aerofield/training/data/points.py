"""Point labels as boxes: a square of one nominal size round each point.

The Center Field then has a Gaussian peak at each point, as a heatmap detector's does, and the votes
give the offset to it. Nothing else in training needs to know that there was no box.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from aerofield.labels import LabelledScene, upright_quads
from aerofield.metrics.centres import default_distance

MIN_SIDE_PIXELS = 8
"""A smaller peak would fall between the cells of the field."""
MAX_SIDE_PIXELS, MAX_SIDE_METRES = 24, 5
"""Sparse points say nothing of their objects' size, so a side is limited to the larger of these.
The second lets very fine imagery be reduced, as far as 5 cm."""


def with_nominal_boxes(scenes: Sequence[LabelledScene]) -> list[LabelledScene]:
    """Put a square round each point, as wide as the median gap between neighbouring points."""
    pixel_sizes = list(map(_pixel_size, scenes))
    pixel = float(np.median(pixel_sizes))
    is_in_metres = all(scene.pixel_axes is not None for scene in scenes)
    largest = max(MAX_SIDE_PIXELS * pixel, MAX_SIDE_METRES if is_in_metres else 0)
    side = np.clip(2 * default_distance(scenes), MIN_SIDE_PIXELS * pixel, largest)

    def with_squares(scene: LabelledScene, pixel_size: float) -> LabelledScene:
        centres, half = scene.labels.centres, side / pixel_size / 2
        quads = upright_quads(np.hstack([centres - half, centres + half]))
        return replace(scene, labels=replace(scene.labels, quads=quads))

    return list(map(with_squares, scenes, pixel_sizes))


def _pixel_size(scene: LabelledScene) -> float:
    """In metres; 1 where it is unknown, since lengths are then in pixels."""
    return 1.0 if scene.pixel_axes is None else float(abs(np.linalg.det(scene.pixel_axes)) ** 0.5)
