"""What the network should say about a batch of crops, and how much each cell counts."""

from collections.abc import Sequence

import numpy as np
import torch

from aerofield.boxes import Floats, Ints, long_sides, sizes
from aerofield.datasets.labels import Flag
from aerofield.fields.layout import FieldLayout, SizeBand
from aerofield.fields.painting import strokes
from aerofield.net.losses import Target
from aerofield.training.sampling import Crop
from aerofield.training.shards import Objects

MIN_LENGTH = 9
"""Shorter objects are neither taught nor held against the network."""
MIN_VOTER_HEIGHT = 0.15
TYPICAL_CELLS = 24
CROWD = 4


def class_weights(counts: Floats) -> Floats:
    return np.clip((np.median(counts[counts > 0]) / np.maximum(counts, 1)) ** 0.2, 0.55, 1.5)


def make_target(
    crops: Sequence[Crop], layout: FieldLayout, band: SizeBand, weights: Floats
) -> Target:
    side = len(crops[0].rgb) // band.stride
    shape, classes = (side, side), len(layout.classes)
    objects = Objects.join([crop.objects for crop in crops])
    images = np.repeat(np.arange(len(crops)), [len(crop.objects) for crop in crops])
    size = sizes(objects.boxes)
    is_vague = (objects.flags == Flag.CUT) | (long_sides(objects.boxes) < MIN_LENGTH)
    is_taught = band.holds(size) & ~is_vague
    # Just outside a band the network cannot tell which side of the limit an object is on.
    is_excused = (band.holds(size * 1.15) | band.holds(size / 1.15)) & ~is_taught

    def cell_numbers(image: Ints, rows: Ints, cols: Ints) -> Ints:
        return (image * side + rows) * side + cols

    labelled = np.array([crop.labelled * weights for crop in crops], np.float32)
    centre_weights = np.repeat(labelled, side * side, axis=0)
    excused = strokes(objects.boxes[is_excused], band.stride, shape)
    cells = cell_numbers(images[is_excused][excused.objects], excused.rows, excused.cols)
    centre_weights[cells, objects.class_ids[is_excused][excused.objects]] = 0

    objects, images, size = objects[is_taught], images[is_taught], size[is_taught]
    class_ids, planes = objects.class_ids, images * classes + objects.class_ids
    area = np.pi / 4 * (size / band.stride) ** 2
    has_heading = objects.flags != Flag.NO_HEADING
    importance = weights[class_ids] * np.where(has_heading, 1, 0.7)
    painted = strokes(objects.boxes, band.stride, shape)
    peaks = painted.strongest(planes, shape)
    cells = cell_numbers(images[peaks.objects], peaks.rows, peaks.cols)
    centres = np.zeros_like(centre_weights)
    centres[cells, class_ids[peaks.objects]] = peaks.heights(layout.alpha)
    evened = importance * np.clip((TYPICAL_CELLS / area) ** 0.5, 0.3, 1.5)
    centre_weights[cells, class_ids[peaks.objects]] = evened[peaks.objects]

    voters = painted.strongest(images * classes + layout.groups[class_ids], shape)
    voters = voters[voters.heights(layout.alpha) >= MIN_VOTER_HEIGHT]
    owner = voters.objects
    damping = np.minimum(1, CROWD / np.bincount(planes)[planes]) ** 0.4
    # The Center Field's mean height inside an ellipse is near 0.37.
    share = (importance * damping / np.maximum(0.37 * area, 2))[owner] * voters.heights(
        layout.alpha
    )
    # Crowds of small objects, whose fronts are often a guess, would drown out a plane's.
    legibility = np.clip(size / 16, 0.6, 4) * damping * has_heading * layout.has_front[class_ids]
    return Target(
        torch.from_numpy(centres),
        torch.from_numpy(centre_weights),
        torch.from_numpy(cell_numbers(images[owner], voters.rows, voters.cols)),
        torch.from_numpy(class_ids[owner]),
        torch.from_numpy(layout.vote_channels(class_ids[owner])),
        torch.from_numpy(voters.votes(objects.boxes, band.stride)).float(),
        torch.from_numpy(share).float(),
        torch.from_numpy(share * legibility[owner]).float(),
    )
