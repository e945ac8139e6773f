"""The chips for each step of a loupe's training, and their targets."""

from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import shapely
import torch

from aerofield.boxes import (
    ANGLE,
    LENGTH,
    WIDTH,
    Bools,
    Floats,
    Ints,
    from_box_frame,
    long_sides,
    sizes,
    snap_angle,
    to_quads,
)
from aerofield.detection import chips
from aerofield.fields.layout import encode_votes
from aerofield.labels import Flag
from aerofield.net.losses import Target
from aerofield.training.data.augment import augment_colour
from aerofield.training.data.batches import Batches, LocalBatch
from aerofield.training.data.sampling import subject_odds
from aerofield.training.data.shards import Annotations
from aerofield.training.loupe.mining import Proposals

LABEL_FRACTION = 0.4
"""Of chips, those made around a label. The rest are around the FieldNet's detections."""
OVERLAPS = (0.15, 0.35)
"""A box with less than the first IoU with a label is a negative; with the second, a positive."""
COARSER_PROBABILITY, MIN_COARSER_SIZE = 0.25, 30
"""Some objects over this size in pixels are read at half resolution, as by a coarse pass."""
CENTRE_WEIGHT = 4.0
"""A chip has one scored cell, where a crop's object has several."""
NO_HEADING_WEIGHT = 0.4
"""For the boxes of labels that were made from outlines, which fit less well."""
JITTER_STD = (0.09, 0.11, 0.18, 0.18, 0.15)
"""Along and across as fractions of the sides, the sides' logarithms, and the angle in radians."""
LABEL_JITTER, PROPOSAL_JITTER = (0.4, 1.4), 0.35
"""Multiples of that. A proposal has errors of its own already."""
LOST_ANGLE_PROBABILITY = 0.15
"""How often a square box gets any angle, as the FieldNet may give it."""
CELLS = (chips.SIDE // chips.STRIDE) ** 2


@dataclass
class LoupeBatches(Batches):
    """Batches of chips around jittered labels and ``proposals``, which hold hard negatives."""

    proposals: Proposals = field(kw_only=True)

    @cached_property
    def _proposal_odds(self) -> Floats:
        found, emphasis = self.proposals, self.sampler.emphasis
        return subject_odds(found.scenes, found.class_ids, np.sqrt(found.scores), emphasis)

    def __getitem__(self, step: int) -> LocalBatch:
        rng = np.random.default_rng([self.recipe.seed, step, self.places.start])
        scenes, boxes = self._draw_boxes(rng)
        frames = chips.frames_around(boxes)
        frames[:, ANGLE] += np.pi * rng.integers(2, size=len(frames))
        frames[:, WIDTH] *= rng.choice([-1, 1], len(frames))
        reductions = chips.reductions_for(frames)
        is_coarser = rng.random(len(frames)) < COARSER_PROBABILITY
        reductions[is_coarser & (sizes(boxes) > MIN_COARSER_SIZE)] *= 2
        reads = (partial(self.sampler.shards.read, scene) for scene in scenes)
        pictures = chips.extract_chips(reads, frames, reductions.clip(max=chips.REDUCTIONS[-1]))
        tiles = np.stack([chips.normalize_contrast(augment_colour(rgb, rng)) for rgb in pictures])
        return [(torch.from_numpy(tiles), [self._target(scenes, boxes, frames)])]

    def _draw_boxes(self, rng: np.random.Generator) -> tuple[Ints, Floats]:
        """Draw scenes (n,) and boxes (n, 5), each somewhat off, as they are in new imagery."""
        sampler, count = self.sampler, len(self.places)
        labelled = int(LABEL_FRACTION * count) if len(self.proposals) else count
        labels = np.searchsorted(sampler.cumulative_odds[:-1], rng.random(labelled))
        seen = np.searchsorted(self._proposal_odds[:-1], rng.random(count - len(labels)))
        chosen = sampler.subjects[labels], self.proposals[seen]
        boxes = np.concatenate([part.boxes for part in chosen])
        class_ids = np.concatenate([part.class_ids for part in chosen])
        is_label = np.arange(count) < len(labels)
        jitter = np.where(is_label, rng.uniform(*LABEL_JITTER, count), PROPOSAL_JITTER)
        errors = rng.normal(0, JITTER_STD, (count, 5)) * jitter[:, None]
        along, across = (errors[:, :2] * boxes[:, LENGTH : WIDTH + 1]).T
        squareness = sizes(boxes) / long_sides(boxes)
        is_any_way = rng.random(count) < LOST_ANGLE_PROBABILITY * squareness**6
        is_any_way |= sampler.is_round[class_ids]
        turns = np.where(is_any_way, rng.uniform(0, np.pi, count), errors[:, ANGLE] * squareness**2)
        boxes[:, :2] = from_box_frame(boxes, along, across)
        boxes[:, LENGTH : WIDTH + 1] *= np.exp(errors[:, LENGTH : WIDTH + 1])
        boxes[:, ANGLE] += turns
        return np.concatenate([sampler.scenes[labels], self.proposals.scenes[seen]]), boxes

    def _target(self, scenes: Ints, boxes: Floats, frames: Floats) -> Target:
        """The target of each chip's middle cell, from the labels that overlap its box."""
        layout, truths = self.spec.layout, [self.sampler.shards.scenes[scene] for scene in scenes]
        near = [_near(truth.objects, box) for truth, box in zip(truths, boxes, strict=True)]
        labels, owners = Annotations.concat(near), np.repeat(range(len(near)), list(map(len, near)))
        is_round = layout.is_round[labels.class_ids]
        labels.boxes[is_round, ANGLE] = snap_angle(
            frames[owners, ANGLE], labels.boxes[:, ANGLE], np.pi / 2
        )[is_round]
        ious = _ious(labels.boxes, boxes[owners])
        heights = np.interp(ious, OVERLAPS, [0, 1])
        is_cut, cells = labels.flags == Flag.CUT, owners * CELLS + CELLS // 2

        centres, weights = np.zeros((2, len(boxes) * CELLS, len(layout.classes)), np.float32)
        weights[CELLS // 2 :: CELLS] = CENTRE_WEIGHT * np.array(
            [t.labelled & t.is_known_at(box[:2]) for t, box in zip(truths, boxes, strict=True)]
        )
        np.maximum.at(centres, (cells, labels.class_ids), heights * ~is_cut)
        weights[cells[is_cut], labels.class_ids[is_cut]] = 0

        voters = _best(ious, cells, layout.groups[labels.class_ids], ~is_cut & (heights > 0))
        labels, heights = labels[voters], heights[voters]
        seen = chips.to_chip(labels.boxes, frames[owners[voters]])
        middle = np.full(len(seen), chips.SIDE / 2)
        is_upright = np.array([truth.is_upright for truth in truths])[owners[voters]]
        is_envelope = is_upright & ~layout.is_round[labels.class_ids]
        # A chip is squeezed along its own axes, so it cannot be held to an envelope.
        trust = np.where(labels.flags == Flag.NO_HEADING, NO_HEADING_WEIGHT, 1)
        edge_weights = np.where(is_envelope, 0, heights * trust)
        is_fronted = labels.has_heading & layout.has_front[labels.class_ids]
        votes = encode_votes(seen, middle, middle, chips.STRIDE)
        places = cells[voters], labels.class_ids, layout.vote_channels(labels.class_ids)
        values = (part.astype(np.float32) for part in (votes, edge_weights, heights * is_fronted))
        return Target._make(
            map(torch.from_numpy, (centres, weights, *places, *values, is_envelope))
        )


def _near(objects: Annotations, box: Floats) -> Annotations:
    """Select the objects that might overlap a box enough, by cheap tests."""
    reach = max(box[LENGTH], box[WIDTH])
    objects = objects[np.flatnonzero(np.abs(objects.boxes[:, 0] - box[0]) < reach)]
    ratios = objects.boxes[:, LENGTH] * objects.boxes[:, WIDTH] / (box[LENGTH] * box[WIDTH])
    apart = np.hypot(*(objects.boxes[:, :2] - box[:2]).T)
    is_near = apart < 0.4 * np.maximum(long_sides(objects.boxes), reach)
    return objects[is_near & (ratios > OVERLAPS[0]) & (ratios < 1 / OVERLAPS[0])]


def _ious(first: Floats, second: Floats) -> Floats:
    """The IoU of each pair of boxes."""
    one, other = (shapely.polygons(to_quads(boxes)) for boxes in (first, second))
    shared = shapely.area(shapely.intersection(one, other))
    return np.asarray(shared / (sizes(first) ** 2 + sizes(second) ** 2 - shared))


def _best(ious: Floats, cells: Ints, groups: Ints, may_vote: Bools) -> Ints:
    """The label that each chip's votes in each group are about."""
    order = np.argsort(-ious, kind="stable")
    order = order[may_vote[order]]
    return order[np.unique(np.stack([cells, groups])[:, order], axis=1, return_index=True)[1]]
