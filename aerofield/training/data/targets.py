"""Target assignment: the fields that a batch of crops should give, and each cell's loss weight."""

from collections.abc import Sequence

import numpy as np
import torch

from aerofield.boxes import LENGTH, WIDTH, Bools, Floats, Ints, long_sides, sizes
from aerofield.fields.layout import FieldLayout, SizeRange
from aerofield.fields.painting import Strokes, strokes
from aerofield.labels import Flag
from aerofield.net.losses import Target
from aerofield.training.data.sampling import KNOWN_STRIDE, Crop
from aerofield.training.data.shards import Annotations

MIN_LENGTH = 7
"""In pixels. Shorter objects are ignored: neither positives nor background."""
IGNORED_MARGIN = 1.15
"""Objects within this factor outside a stride's size range are ignored there: the network cannot
tell which side of the limit they are on."""
VOTING_MARGIN = 1.8
"""Within this factor outside it objects still vote, so that a stray peak gives the right box."""
OUT_OF_RANGE_WEIGHT = 0.3
"""The weight of those votes."""
MIN_VOTER_HEIGHT = 0.15
"""Cells lower in the Center Field than this hardly count in a scan, and get no box loss."""
MEAN_HEIGHT = 0.37
"""The Center Field's mean over an ellipse. Dividing by it gives each object's votes a sum of 1."""
TYPICAL_CELLS, AREA_WEIGHT_RANGE = 24, (0.3, 1.5)
"""An object that covers more cells than this gets less weight in each, so it does not dominate."""
VOTING_CROWD, CENTRE_CROWD, CROWD_POWER = 8, 40, 0.4
"""Past so many objects of a class in one crop, their weight falls with this power of the count."""
RARITY_POWER, CLASS_WEIGHT_RANGE = 0.2, (0.9, 1.5)
"""Class weights are mild, since the sampler balances the classes already."""
ENVELOPE_CORE_WEIGHT = 2
"""Only the core of an upright label is painted, and that is much smaller than its object."""
NO_HEADING_WEIGHT = 0.9
"""Labels flagged as having no heading were made from outlines, and fit a little less well."""
LEGIBLE_SIZE, LEGIBILITY_RANGE = 16, (0.6, 4)
"""The Direction loss grows with size in pixels, or small objects, whose fronts are often a guess,
would drown out a plane's."""


def class_weights(counts: Floats) -> Floats:
    """Turn each class's count of objects into its loss weight, greater for a rare one."""
    rarity = np.median(counts[counts > 0]) / np.maximum(counts, 1)
    return np.clip(rarity**RARITY_POWER, *CLASS_WEIGHT_RANGE)


def _damping(counts: Floats, crowd: int) -> Floats:
    return (crowd / np.maximum(counts, crowd)) ** CROWD_POWER


def make_target(
    crops: Sequence[Crop], layout: FieldLayout, band: SizeRange, weights: Floats, aspects: Floats
) -> Target:
    """Paint the target of some crops at one stride.

    ``weights`` and ``aspects`` are per class: its loss weight, and its usual length over width.
    """
    painter = _Painter(crops, layout, band, weights, aspects)
    step = band.stride // KNOWN_STRIDE
    is_known = np.array([crop.is_known[step // 2 :: step, step // 2 :: step] for crop in crops])
    per_crop = (np.array([crop.labelled for crop in crops]) * weights).astype(np.float32)
    background = (is_known[..., None] * per_crop[:, None, None]).reshape(-1, len(weights))
    centres, centre_weights = painter.centres(background)
    cells, class_ids, votes, edge_weights, direction_weights, is_envelope = painter.votes()
    places = centres, centre_weights, cells, class_ids, layout.vote_channels(class_ids)
    values = (part.astype(np.float32) for part in (votes, edge_weights, direction_weights))
    return Target._make(map(torch.from_numpy, (*places, *values, is_envelope)))


def inside_envelopes(envelopes: Floats, aspects: Floats) -> tuple[Floats, Floats]:
    """Estimate each object's size from its envelope, and find the part that it surely covers.

    An ellipse of a given aspect ratio fits an envelope in two ways, along either diagonal. The
    ellipse of the returned box lies inside both. Returns sizes (n,) and boxes (n, 5).

    >>> size, core = inside_envelopes(np.array([[0.0, 0, 40, 10, 0]]), np.array([4.0]))
    >>> size.tolist(), core.tolist()
    ([20.0], [[0.0, 0.0, 40.0, 10.0, 0.0]])
    """
    sides = envelopes[:, LENGTH : WIDTH + 1]
    areas = np.minimum((sides**2).sum(axis=1) / (aspects + 1 / aspects), sides.prod(axis=1))
    correlations = np.sqrt(1 - (areas / sides.prod(axis=1)) ** 2)
    cores = envelopes.copy()
    cores[:, LENGTH : WIDTH + 1] *= np.sqrt(1 - correlations)[:, None]
    return np.sqrt(areas), cores


class _Painter:
    """All the objects of a batch, at one stride."""

    def __init__(
        self,
        crops: Sequence[Crop],
        layout: FieldLayout,
        band: SizeRange,
        weights: Floats,
        aspects: Floats,
    ) -> None:
        self.layout, self.band, self.side = layout, band, len(crops[0].rgb) // band.stride
        self.objects = objects = Annotations.concat([crop.objects for crop in crops])
        self.images = np.repeat(np.arange(len(crops)), [len(crop.objects) for crop in crops])
        is_upright = np.array([crop.is_upright for crop in crops])[self.images]
        self.is_envelope = is_upright & ~layout.is_round[objects.class_ids] & layout.has_edges
        self.size, self.cores = sizes(objects.boxes), objects.boxes.copy()
        self.size[self.is_envelope], self.cores[self.is_envelope] = inside_envelopes(
            objects.boxes[self.is_envelope], aspects[objects.class_ids[self.is_envelope]]
        )
        self.area = np.pi / 4 * (sizes(self.cores) / band.stride) ** 2
        self.is_clear = (objects.flags != Flag.CUT) & (long_sides(objects.boxes) >= MIN_LENGTH)
        trust = np.where(objects.flags == Flag.NO_HEADING, NO_HEADING_WEIGHT, 1)
        self.importance = weights[objects.class_ids] * trust

    def _in_range(self, margin: float) -> Bools:
        low, high = self.band.min_size / margin, (self.band.max_size or np.inf) * margin
        return (self.size >= low) & (self.size < high)

    def _paint(self, boxes: Floats, chosen: Bools, planes: Ints) -> tuple[Strokes, Ints, Ints]:
        """The chosen objects' strokes, with each one's object and its cell in the batch."""
        shape = self.side, self.side
        planes = (self.images * len(self.layout.classes) + planes)[chosen]
        painted = strokes(boxes[chosen], self.band.stride, shape, self.layout.has_edges)
        painted = painted.strongest(planes, shape)
        owners = np.flatnonzero(chosen)[painted.objects]
        return (
            painted,
            owners,
            (self.images[owners] * self.side + painted.rows) * self.side + painted.cols,
        )

    def centres(self, weights: Floats) -> tuple[Floats, Floats]:
        """Return the Center Fields and their weights, both (cells, classes).

        ``weights`` are those of the background, and are painted over.
        """
        class_ids, is_positive = self.objects.class_ids, self._in_range(1) & self.is_clear
        is_ignored = self._in_range(IGNORED_MARGIN) & ~is_positive
        is_ignored |= self._in_range(VOTING_MARGIN) & self.is_envelope
        _, owners, cells = self._paint(self.objects.boxes, is_ignored, class_ids)
        weights[cells, class_ids[owners]] = 0
        painted, owners, cells = self._paint(self.cores, is_positive, class_ids)
        heights = np.zeros_like(weights)
        heights[cells, class_ids[owners]] = painted.heights(self.layout.alpha)
        balanced = self.importance * np.clip((TYPICAL_CELLS / self.area) ** 0.5, *AREA_WEIGHT_RANGE)
        balanced[self.is_envelope] *= ENVELOPE_CORE_WEIGHT
        weights[cells, class_ids[owners]] = balanced[owners]
        # A car park's whole field is damped, background too, or it would drown out a lone bridge.
        per_crop = weights.reshape(-1, self.side**2, weights.shape[1])
        counts = np.zeros_like(per_crop[:, 0])
        np.add.at(counts, (self.images[is_positive], class_ids[is_positive]), 1)
        per_crop *= _damping(counts, CENTRE_CROWD)[:, None]
        return heights, weights

    def votes(self) -> tuple[Ints, Ints, Floats, Floats, Floats, Bools]:
        """Return each voter's cell, class, votes, Edge and Direction weights, and is_envelope."""
        class_ids, is_voting = self.objects.class_ids, self._in_range(VOTING_MARGIN) & self.is_clear
        painted, owners, cells = self._paint(self.cores, is_voting, self.layout.groups[class_ids])
        heights = painted.heights(self.layout.alpha)
        strong = heights >= (MIN_VOTER_HEIGHT if self.layout.has_edges else 0)
        crowds = self.images * len(self.layout.classes) + class_ids
        damping = _damping(np.bincount(crowds, is_voting)[crowds], VOTING_CROWD)
        each = self.importance * damping * np.where(self._in_range(1), 1, OUT_OF_RANGE_WEIGHT)
        edge_weights = (each / np.maximum(MEAN_HEIGHT * self.area, 2))[owners] * heights
        legibility = np.clip(self.size / LEGIBLE_SIZE, *LEGIBILITY_RANGE) * damping
        # Nothing but its front tells which way a square object lies.
        legibility *= 1 + (self.size / long_sides(self.objects.boxes)) ** 4
        legibility *= self.objects.has_heading & self.layout.has_front[class_ids]
        owners, edge_weights = owners[strong], edge_weights[strong]
        votes = painted[strong].votes(self.objects.boxes[is_voting], self.band.stride)
        votes = votes[:, self.layout.votes]
        front_weights = edge_weights * legibility[owners]
        places = cells[strong], class_ids[owners]
        return *places, votes, edge_weights, front_weights, self.is_envelope[owners]
