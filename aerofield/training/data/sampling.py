"""Sampling training crops, with class balancing and geometric augmentation."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from aerofield.boxes import ANGLE, LENGTH, WIDTH, Bools, Floats, Ints, long_sides, sizes
from aerofield.labels import Flag
from aerofield.models.spec import ModelSpec
from aerofield.tiling.grid import PixelBounds
from aerofield.tiling.warp import warp
from aerofield.training.data.augment import augment_colour
from aerofield.training.data.degrade import degrade
from aerofield.training.data.shards import BLOCK, REDUCTIONS, Annotations, Shards
from aerofield.training.recipe import Recipe

COARSE_PROBABILITY, COARSE_ZOOM = 0.12, (0.17, 0.45)
"""How often a crop is reduced as a scan's coarse passes are, and its magnification then."""
UNTURNED_PROBABILITY = 0.3
"""How often a crop gets only a quarter turn: much that is built lies along the image's axes."""
CRISP_ZOOM = (0.75, 1.3)
"""An unturned crop within these is not resampled at all, just as a scan's tiles are not."""
SCENE_BALANCE = 0.8
"""A block's odds as background fall with this power of its scene's size, so that small scenes,
such as tiles of empty land, get more than their area's worth."""
CLASS_BALANCE = 0.25
"""A class is drawn in proportion to this power of its count."""
MIN_SUBJECT_LENGTH = 10.5
"""In pixels. The object that a crop is made for, its subject, is not reduced below this."""
NO_HEADING_TRUST = 0.4
"""How often a label with no heading is the subject of a crop, against an ordinary one."""
LENGTH_BIAS = (0.7, 3)
"""The limits of how much more often a class's long objects are drawn: they are rare, and hard."""
KNOWN_STRIDE = 4
MIN_KEEP_PROBABILITY, KEEP_SLOPE = 0.1, 1.1
"""Unknown ground costs as much to train on as any, so a crop is kept with a probability that rises
with the fraction of it that is labelled imagery."""


@dataclass(frozen=True)
class Crop:
    """An augmented square of imagery (side, side, 3), with its objects in its own pixels."""

    rgb: NDArray[np.uint8]
    objects: Annotations
    labelled: Bools
    """(classes,): whether every object of the class is labelled."""
    is_known: Bools
    """At every KNOWN_STRIDE pixels: whether the labels there are complete."""
    is_upright: bool = False
    """Whether the labels were drawn along the scene's axes, whatever way the objects lie."""


class CropSampler:
    """Draws random crops from shards, most of them around an object.

    Attributes:
        subjects: The objects that a crop may be made for; ``scenes`` has each one's scene.
        cumulative_odds: The cumulative probabilities with which they are drawn.
        class_counts: The number of objects of each class, the less trusted counting for less.
    """

    def __init__(self, shards: Shards, spec: ModelSpec, recipe: Recipe) -> None:
        self.shards, self.recipe, layout = shards, recipe, spec.layout
        self.is_round, self.is_point = layout.is_round, layout.is_point
        self.coarse_probability = COARSE_PROBABILITY if len(spec.passes) > 1 else 0
        self.places = np.array(
            [
                (scene, col * BLOCK, row * BLOCK)
                for scene, blocks in enumerate(shards.blocks)
                for reduction, row, col in blocks
                if reduction == 1
            ]
        )
        place_odds = np.bincount(self.places[:, 0])[self.places[:, 0]] ** -SCENE_BALANCE
        self.place_odds = np.cumsum(place_odds / place_odds.sum())
        objects = [scene.objects for scene in shards.scenes]
        everything = Annotations.concat(objects)
        scenes = np.repeat(np.arange(len(objects)), list(map(len, objects)))
        is_subject = everything.flags != Flag.CUT
        self.subjects, self.scenes = everything[is_subject], scenes[is_subject]
        class_ids = self.subjects.class_ids
        trust = np.where(self.subjects.flags == Flag.NO_HEADING, NO_HEADING_TRUST, 1.0)
        self.class_counts = np.bincount(class_ids, trust, len(layout.classes)).astype(float)
        self.emphasis = np.array([recipe.emphasis.get(name, 1) for name in layout.names])
        lengths = long_sides(self.subjects.boxes)
        typical = _class_medians(lengths, class_ids, len(layout.classes))
        bias = np.sqrt(lengths / typical[class_ids]).clip(*LENGTH_BIAS)
        self.cumulative_odds = subject_odds(self.scenes, class_ids, trust, self.emphasis, bias)
        is_oriented = ~np.array([scene.is_upright for scene in shards.scenes])[self.scenes]
        aspects = (lengths / sizes(self.subjects.boxes))[is_oriented] ** 2
        self.aspects = _class_medians(aspects, class_ids[is_oriented], len(layout.classes))
        """Each class's typical length over width, from its oriented labels."""

    def draw(self, rng: np.random.Generator, size: int) -> Crop:
        """Draw a crop of ``size`` pixels, randomly zoomed, rotated, flipped and recoloured."""
        scene, centre, zoom = self._choose(rng, size)
        truth, turn = self.shards.scenes[scene], rng.uniform(0, 2 * np.pi)
        # An upright box cannot turn with its image, unless it is an oriented object's envelope.
        stays_upright = truth.is_upright and self.is_round[truth.objects.class_ids].any()
        if rng.random() < UNTURNED_PROBABILITY or stays_upright or not self.recipe.turns:
            turn = rng.integers(4) * (np.pi / 2 if self.recipe.turns else 0)
            is_near_one = CRISP_ZOOM[0] < zoom < CRISP_ZOOM[1]
            if is_near_one and (not stays_upright or rng.random() < UNTURNED_PROBABILITY):
                centre, zoom = np.round(centre), 1.0
        rotation = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
        linear = zoom * rotation * [rng.choice([-1, 1]), 1]
        rgb = self._cut(scene, centre, linear, zoom, size)
        is_known = _inside([(ring - centre) @ linear.T + size / 2 for ring in truth.rings], size)
        useful = np.mean((rgb[::16, ::16, 1] > 0) & is_known[::4, ::4])
        if rng.random() > MIN_KEEP_PROBABILITY + KEEP_SLOPE * useful:
            return self.draw(rng, size)
        objects = self._move(truth.objects, centre, linear, zoom, size)
        shorter = np.quantile(long_sides(objects.boxes), 0.3) if len(objects) else np.inf
        rgb = augment_colour(degrade(rgb, float(shorter), rng), rng)
        return Crop(rgb, objects, truth.labelled, is_known, truth.is_upright)

    def _choose(self, rng: np.random.Generator, size: int) -> tuple[int, Floats, float]:
        """Pick a scene, the point at the crop's middle, and the magnification."""
        zooms = COARSE_ZOOM if rng.random() < self.coarse_probability else self.recipe.zoom
        zoom = _log_uniform(rng, *zooms)
        if rng.random() < self.recipe.background_share:
            scene, *corner = self.places[np.searchsorted(self.place_odds[:-1], rng.random())]
            return scene, corner + rng.uniform(0, BLOCK, 2), zoom
        subject = np.searchsorted(self.cumulative_odds[:-1], rng.random())
        box = self.subjects.boxes[subject]
        length = max(box[LENGTH], box[WIDTH])
        if length * zoom < MIN_SUBJECT_LENGTH:
            least = min(MIN_SUBJECT_LENGTH / length, 0.9)
            zoom = _log_uniform(rng, least, max(self.recipe.zoom[1], least))
        # A subject too large for the crop is reduced to fit, and then placed mostly inside it.
        if length * zoom > size * rng.uniform(0.8, 1.3):
            zoom = size * _log_uniform(rng, 0.17, 0.9) / length
        slack = max(0.45 * size - 0.3 * length * zoom, 0.15 * size) / zoom
        return self.scenes[subject], box[:2] + rng.uniform(-0.8, 0.8, 2) * slack, zoom

    def _cut(
        self, scene: int, centre: Floats, linear: Floats, zoom: float, size: int
    ) -> NDArray[np.uint8]:
        """Resample a crop. ``linear`` (2, 2) takes offsets from ``centre`` to the crop's."""
        reduction = max(r for r in REDUCTIONS if r == 1 or r * zoom <= 1.2)
        to_sheet = np.linalg.inv(linear) / reduction
        middle, reach = centre / reduction, np.abs(to_sheet).sum(axis=1) * size / 2 + 1
        span = PixelBounds.around(np.array([middle - reach, middle + reach]))
        sheet = self.shards.read(scene, span, reduction)
        corner = middle - span[:2] - to_sheet @ np.full(2, size / 2)
        return warp(sheet, np.column_stack([to_sheet, corner]), (size, size))

    def _move(
        self, objects: Annotations, centre: Floats, linear: Floats, zoom: float, size: int
    ) -> Annotations:
        """Move the objects that may touch a crop into its pixels."""
        offsets = (objects.boxes[:, :2] - centre) @ linear.T
        near = np.abs(offsets).max(axis=1) < (size + long_sides(objects.boxes) * zoom) / 2
        objects = objects[near]
        angles = objects.boxes[:, ANGLE]
        dx, dy = linear @ np.stack([np.cos(angles), np.sin(angles)])
        angles = np.arctan2(dy, dx)
        is_round = self.is_round[objects.class_ids]
        angles[is_round] = np.round(angles[is_round] / (np.pi / 2)) * (np.pi / 2)
        # A point's square has one size at any zoom, so the network need not guess it.
        scales = np.where(self.is_point[objects.class_ids], 1, zoom)
        sides = objects.boxes[:, LENGTH : WIDTH + 1] * scales[:, None]
        boxes = np.column_stack([offsets[near] + size / 2, sides, angles])
        return replace(objects, boxes=boxes)


def subject_odds(
    scenes: Ints, class_ids: Ints, trust: Floats, emphasis: Floats, bias: Floats | float = 1.0
) -> Floats:
    """Return the cumulative probabilities (n,) with which to draw each of n objects.

    Rare classes are oversampled, and crowds undersampled: a hundred boats in one marina teach less
    than a hundred boats in a hundred. ``emphasis`` is per class; the other arguments are (n,).
    """
    crowd = np.unique(scenes * len(emphasis) + class_ids, return_inverse=True)[1]
    odds = bias * trust / np.sqrt(np.maximum(np.bincount(crowd, trust)[crowd], 1))
    counts, totals = (np.bincount(class_ids, part)[class_ids] for part in (trust, odds))
    odds *= counts**CLASS_BALANCE / totals * emphasis[class_ids]
    return np.cumsum(odds / odds.sum())


def _class_medians(values: Floats, class_ids: Ints, classes: int) -> Floats:
    """The median of each class's values; 1 for a class with none."""
    groups = (values[class_ids == number] for number in range(classes))
    return np.array([np.median(group) if len(group) else 1.0 for group in groups])


def _inside(rings: list[Floats], size: int) -> Bools:
    """Rasterise rings at KNOWN_STRIDE; with none, everything is inside."""
    mask = np.full((size // KNOWN_STRIDE,) * 2, not rings, np.uint8)
    if rings:
        cv2.fillPoly(
            mask, [(ring / KNOWN_STRIDE - 0.5).round().astype(np.int32) for ring in rings], 1
        )
    return mask > 0


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))
