"""A spatial split: which ground is labelled, and which part of it is held out for validation."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import shapely

from aerofield.boxes import Floats, Ints, from_quads, long_sides
from aerofield.datasets.areas import within
from aerofield.datasets.images import read_header
from aerofield.geo.crs import WGS84, is_on_earth, reproject, unwrap_longitudes
from aerofield.geo.georeference import Georeference
from aerofield.labels import Flag, LabelledScene
from aerofield.tiling.grid import PixelBounds

MIN_GAP, GAP_IN_LENGTHS = 200, 8
"""In pixels, and in objects' lengths. Whoever labelled both sides of a gap up to twice the greater
of these is taken to have looked in it."""
HELD_OUT_FRACTION = 0.2
MIN_TO_HOLD_OUT = 30
"""With fewer labels, all are needed to learn from, and a score on the rest would say nothing."""
FAR = 1e9
PERIOD = round(1 / HELD_OUT_FRACTION)
LABELS_PER_CELL, MAX_CELLS_ACROSS = 64, 3 * PERIOD
"""Smaller cells would be mostly border, where the model has seen the surroundings."""


def near_labels(scenes: Sequence[LabelledScene]) -> list[LabelledScene]:
    """Limit each scene to the ground near its labels, and drop those that have none.

    People label a part of a scene. What is far from any label is unknown, not empty.
    """
    # A cut label may be another scene's, and then says nothing of where this one was labelled.
    whole = ((scene, scene.labels.quads[scene.labels.flags != Flag.CUT]) for scene in scenes)
    return [within(scene, _around(quads, scene)) for scene, quads in whole if len(quads)]


def _around(quads: Floats, scene: LabelledScene) -> shapely.Geometry:
    length = float(np.median(long_sides(from_quads(quads))))
    gap = max(MIN_GAP, GAP_IN_LENGTHS * length)
    grown = shapely.buffer(shapely.polygons(quads), length + gap, quad_segs=3)
    closed = shapely.union_all(grown).buffer(-gap, quad_segs=3).simplify(length / 10)
    return (closed & shapely.box(*PixelBounds.of(read_header(scene.image).shape))).buffer(0)


def hold_out(scenes: Sequence[LabelledScene]) -> tuple[list[LabelledScene], list[LabelledScene]]:
    """Split the labelled ground for training and validation, by lines on the map.

    With few labels one side is held out. With many, cells all over the ground are, so that each
    town or habitat is both learnt from and validated on. The same lines cut every scene, so ground
    that two scenes share is on one side of them.
    """
    places = [read_header(scene.image).georeference for scene in scenes]
    labels = [scene.labels[scene.labels.flags != Flag.CUT] for scene in scenes]
    if sum(map(len, labels)) < MIN_TO_HOLD_OUT:
        return list(scenes), []
    centres = [_to_world(p, own.centres) for p, own in zip(places, labels, strict=True)]
    class_ids = np.unique(np.concatenate([own.names for own in labels]), return_inverse=True)[1]
    side = _fairest_part(np.concatenate(centres), class_ids)
    train: list[LabelledScene] = []
    val: list[LabelledScene] = []
    for scene, place in zip(scenes, places, strict=True):
        outline = shapely.segmentize(scene.area, 256)
        on_map = shapely.transform(outline, partial(_to_world, place)).buffer(0)
        for part, kept in ((on_map - side, train), (on_map & side, val)):
            if part.area:
                pixels = shapely.transform(part, partial(_to_pixels, place))
                kept.append(within(scene, pixels.buffer(0).simplify(0.5)))
    return train, val


def _fairest_part(centres: Floats, class_ids: Ints) -> shapely.Geometry:
    """Choose the part of the map that comes nearest to holding the same fraction of each class."""

    def unfairness(part: shapely.Geometry) -> float:
        held = np.bincount(class_ids, shapely.contains_xy(part, centres))
        return float(np.square(held / np.bincount(class_ids) - HELD_OUT_FRACTION).sum())

    across = min(math.isqrt(len(centres) // LABELS_PER_CELL) // PERIOD * PERIOD, MAX_CELLS_ACROSS)
    return min(_scattered_cells(centres, across) if across else _sides(centres), key=unfairness)


def _scattered_cells(centres: Floats, across: int) -> list[shapely.Geometry]:
    """Cut the map into cells of equally many labels, and list the ways to take one in PERIOD."""
    columns = np.array_split(centres[np.argsort(centres[:, 0])], across)
    xs = [-FAR, *(column[0, 0] for column in columns[1:]), FAR]
    parts: list[list[shapely.Geometry]] = [[] for _ in range(PERIOD)]
    for col, column in enumerate(columns):
        ys = [-FAR, *np.quantile(column[:, 1], np.arange(1, across) / across), FAR]
        for row in range(across):
            cell = shapely.box(xs[col], ys[row], xs[col + 1], ys[row + 1])
            if cell.area:
                parts[(row + 2 * col) % PERIOD].append(cell)  # a knight's move apart
    return [shapely.union_all(cells) for cells in parts]


def _sides(centres: Floats) -> list[shapely.Geometry]:
    """List the four half-planes that each hold HELD_OUT_FRACTION of the labels."""
    sides = []
    for edge in range(4):  # west, south, east, north
        bounds = [-FAR, -FAR, FAR, FAR]
        quantile = 1 - HELD_OUT_FRACTION if edge < 2 else HELD_OUT_FRACTION
        bounds[edge] = float(np.quantile(centres[:, edge % 2], quantile))
        sides.append(shapely.box(*bounds))
    return sides


def _world(place: Georeference) -> str | None:
    return WGS84 if is_on_earth(place.crs) else place.crs


def _to_world(place: Georeference, pixels: Floats) -> Floats:
    origin, points = (
        reproject(place.to_map(p), place.crs, _world(place)) for p in (np.zeros((1, 2)), pixels)
    )
    return unwrap_longitudes(points, origin[0, 0], _world(place))


def _to_pixels(place: Georeference, points: Floats) -> Floats:
    return place.to_pixels(points, _world(place))
