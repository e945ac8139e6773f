"""What the network should say about a batch of crops, and how much each cell counts."""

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
"""Shorter objects are neither taught nor held against the network."""
EXCUSED_STRETCH = 1.15
"""This near a band's limit, the network cannot tell which side of it an object is on."""
VOTING_STRETCH = 1.8
"""This far outside a band objects still vote, so that a stray peak gives the right box."""
MIN_VOTER_HEIGHT = 0.15
MEAN_HEIGHT = 0.37
TYPICAL_CELLS = 24
VOTING_CROWD, CENTRE_CROWD = 8, 40


def class_weights(counts: Floats) -> Floats:
    return np.clip((np.median(counts[counts > 0]) / np.maximum(counts, 1)) ** 0.2, 0.9, 1.5)


def _damping(counts: Floats, crowd: int) -> Floats:
    return (crowd / np.maximum(counts, crowd)) ** 0.4


def make_target(
    crops: Sequence[Crop], layout: FieldLayout, band: SizeRange, weights: Floats, aspects: Floats
) -> Target:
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
        trust = np.where(objects.flags == Flag.NO_HEADING, 0.9, 1)
        self.importance = weights[objects.class_ids] * trust

    def _near_band(self, stretch: float) -> Bools:
        low, high = self.band.min_size / stretch, (self.band.max_size or np.inf) * stretch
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
        """``weights`` are those of the background, and are painted over."""
        class_ids, is_taught = self.objects.class_ids, self._near_band(1) & self.is_clear
        is_excused = self._near_band(EXCUSED_STRETCH) & ~is_taught
        is_excused |= self._near_band(VOTING_STRETCH) & self.is_envelope
        _, owners, cells = self._paint(self.objects.boxes, is_excused, class_ids)
        weights[cells, class_ids[owners]] = 0
        painted, owners, cells = self._paint(self.cores, is_taught, class_ids)
        heights = np.zeros_like(weights)
        heights[cells, class_ids[owners]] = painted.heights(self.layout.alpha)
        evened = self.importance * np.clip((TYPICAL_CELLS / self.area) ** 0.5, 0.3, 1.5)
        weights[cells, class_ids[owners]] = evened[owners]
        # A car park's whole field is damped, background too, or it would drown out a lone bridge.
        per_crop = weights.reshape(-1, self.side**2, weights.shape[1])
        counts = np.zeros_like(per_crop[:, 0])
        np.add.at(counts, (self.images[is_taught], class_ids[is_taught]), 1)
        per_crop *= _damping(counts, CENTRE_CROWD)[:, None]
        return heights, weights

    def votes(self) -> tuple[Ints, Ints, Floats, Floats, Floats, Bools]:
        class_ids, is_voting = (
            self.objects.class_ids,
            self._near_band(VOTING_STRETCH) & self.is_clear,
        )
        painted, owners, cells = self._paint(self.cores, is_voting, self.layout.groups[class_ids])
        heights = painted.heights(self.layout.alpha)
        strong = heights >= MIN_VOTER_HEIGHT * self.layout.has_edges
        crowds = self.images * len(self.layout.classes) + class_ids
        damping = _damping(np.bincount(crowds, is_voting)[crowds], VOTING_CROWD)
        each = self.importance * damping * np.where(self._near_band(1), 1, 0.3)
        shares = (each / np.maximum(MEAN_HEIGHT * self.area, 2))[owners] * heights
        # Crowds of small objects, whose fronts are often a guess, would drown out a plane's.
        legibility = np.clip(self.size / 16, 0.6, 4) * damping
        # Nothing but its front tells which way a square object lies.
        legibility *= 1 + (self.size / long_sides(self.objects.boxes)) ** 4
        legibility *= self.objects.has_heading & self.layout.has_front[class_ids]
        owners, shares = owners[strong], shares[strong]
        votes = painted[strong].votes(self.objects.boxes[is_voting], self.band.stride)
        votes = votes[:, self.layout.votes]
        fronts = shares * legibility[owners]
        return cells[strong], class_ids[owners], votes, shares, fronts, self.is_envelope[owners]
