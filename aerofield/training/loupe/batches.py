"""The close-ups for each step of a loupe's training, and what it should say of them."""

from dataclasses import dataclass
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

LABEL_SHARE = 0.4
"""Of close-ups, those made around a label. The rest are around what the FieldNet saw."""
OVERLAPS = (0.15, 0.35)
"""A box with less than the first IoU is no sighting of a label; with the second it surely is."""
COARSER_SHARE = 0.25
CENTRE_WEIGHT = 4.0
CELLS = (chips.SIDE // chips.STRIDE) ** 2


@dataclass
class LoupeBatches(Batches):
    suspects: Proposals

    @cached_property
    def _suspect_odds(self) -> Floats:
        found, emphasis = self.suspects, self.sampler.emphasis
        return subject_odds(found.scenes, found.class_ids, np.sqrt(found.scores), emphasis)

    def __getitem__(self, step: int) -> LocalBatch:
        rng = np.random.default_rng([self.recipe.seed, step, self.places.start])
        scenes, boxes = self._guesses(rng)
        frames = chips.frames_around(boxes)
        frames[:, ANGLE] += np.pi * rng.integers(2, size=len(frames))
        frames[:, WIDTH] *= rng.choice([-1, 1], len(frames))
        # A coarse pass finds some objects that are too small for its pixels.
        reductions = chips.reductions_for(frames)
        reductions <<= (rng.random(len(frames)) < COARSER_SHARE) & (sizes(boxes) > 30)
        reads = (partial(self.sampler.shards.read, scene) for scene in scenes)
        pictures = chips.extract_chips(reads, frames, reductions.clip(max=chips.REDUCTIONS[-1]))
        tiles = np.stack([chips.normalize_contrast(augment_colour(rgb, rng)) for rgb in pictures])
        return [(torch.from_numpy(tiles), [self._target(scenes, boxes, frames)])]

    def _guesses(self, rng: np.random.Generator) -> tuple[Ints, Floats]:
        """Scenes and boxes, each somewhat off, as they are in imagery that was not trained on."""
        sampler, count = self.sampler, len(self.places)
        labelled = int(LABEL_SHARE * count) if len(self.suspects) else count
        labels = np.searchsorted(sampler.cumulative_odds[:-1], rng.random(labelled))
        seen = np.searchsorted(self._suspect_odds[:-1], rng.random(count - len(labels)))
        chosen = sampler.subjects[labels], self.suspects[seen]
        boxes = np.concatenate([part.boxes for part in chosen])
        class_ids = np.concatenate([part.class_ids for part in chosen])
        slip = np.where(np.arange(count) < len(labels), rng.uniform(0.4, 1.4, count), 0.35)
        errors = rng.normal(0, [0.09, 0.11, 0.18, 0.18, 0.15], (count, 5)) * slip[:, None]
        along, across = (errors[:, :2] * boxes[:, LENGTH : WIDTH + 1]).T
        squareness = sizes(boxes) / long_sides(boxes)
        is_any_way = sampler.is_round[class_ids] | (rng.random(count) < 0.15 * squareness**6)
        turns = np.where(is_any_way, rng.uniform(0, np.pi, count), errors[:, ANGLE] * squareness**2)
        boxes[:, :2] = from_box_frame(boxes, along, across)
        boxes[:, LENGTH : WIDTH + 1] *= np.exp(errors[:, LENGTH : WIDTH + 1])
        boxes[:, ANGLE] += turns
        return np.concatenate([sampler.scenes[labels], self.suspects.scenes[seen]]), boxes

    def _target(self, scenes: Ints, boxes: Floats, frames: Floats) -> Target:
        layout, truths = self.spec.layout, [self.sampler.shards.truths[scene] for scene in scenes]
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
        edge_weights = ~is_envelope * heights * np.where(labels.flags == Flag.NO_HEADING, 0.4, 1)
        is_fronted = labels.has_heading & layout.has_front[labels.class_ids]
        votes = encode_votes(seen, middle, middle, chips.STRIDE)
        places = cells[voters], labels.class_ids, layout.vote_channels(labels.class_ids)
        values = (part.astype(np.float32) for part in (votes, edge_weights, heights * is_fronted))
        return Target._make(
            map(torch.from_numpy, (centres, weights, *places, *values, is_envelope))
        )


def _near(objects: Annotations, box: Floats) -> Annotations:
    """Those that might overlap it enough."""
    reach = max(box[LENGTH], box[WIDTH])
    objects = objects[np.flatnonzero(np.abs(objects.boxes[:, 0] - box[0]) < reach)]
    ratios = objects.boxes[:, LENGTH] * objects.boxes[:, WIDTH] / (box[LENGTH] * box[WIDTH])
    apart = np.hypot(*(objects.boxes[:, :2] - box[:2]).T)
    is_near = apart < 0.4 * np.maximum(long_sides(objects.boxes), reach)
    return objects[is_near & (ratios > OVERLAPS[0]) & (ratios < 1 / OVERLAPS[0])]


def _ious(these: Floats, those: Floats) -> Floats:
    one, other = (shapely.polygons(to_quads(boxes)) for boxes in (these, those))
    shared = shapely.area(shapely.intersection(one, other))
    return np.asarray(shared / (sizes(these) ** 2 + sizes(those) ** 2 - shared))


def _best(ious: Floats, cells: Ints, groups: Ints, may_vote: Bools) -> Ints:
    """The label that each close-up's votes in each group are about."""
    order = np.argsort(-ious, kind="stable")
    order = order[may_vote[order]]
    return order[np.unique(np.stack([cells, groups])[:, order], axis=1, return_index=True)[1]]
