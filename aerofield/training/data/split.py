"""Which ground to learn from, and which to hold out."""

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

LEAST_GAP, GAP_IN_LENGTHS = 200, 8
"""Whoever labelled both sides of a gap up to twice this wide is taken to have looked in it."""
HELD_OUT_SHARE = 0.2
LEAST_TO_HOLD_OUT = 30
"""With fewer labels, all are needed to learn from, and a score on the rest would say nothing."""
FAR = 1e9


def near_labels(scenes: Sequence[LabelledScene]) -> list[LabelledScene]:
    """People label a part of a scene. What is far from any label is unknown, not empty."""
    # A cut label may be another scene's, and then says nothing of where this one was labelled.
    whole = ((scene, scene.labels.quads[scene.labels.flags != Flag.CUT]) for scene in scenes)
    return [within(scene, _around(quads, scene)) for scene, quads in whole if len(quads)]


def _around(quads: Floats, scene: LabelledScene) -> shapely.Geometry:
    length = float(np.median(long_sides(from_quads(quads))))
    gap = max(LEAST_GAP, GAP_IN_LENGTHS * length)
    grown = shapely.buffer(shapely.polygons(quads), length + gap, quad_segs=3)
    closed = shapely.union_all(grown).buffer(-gap, quad_segs=3).simplify(length / 10)
    return (closed & shapely.box(*PixelBounds.of(read_header(scene.image).shape))).buffer(0)


def hold_out(scenes: Sequence[LabelledScene]) -> tuple[list[LabelledScene], list[LabelledScene]]:
    """Cut off the north, south, east or west of all the labelled ground.

    One line on the map cuts every scene, so that ground which two scenes share is on one side.
    """
    places = [read_header(scene.image).georeference for scene in scenes]
    labels = [scene.labels[scene.labels.flags != Flag.CUT] for scene in scenes]
    if sum(map(len, labels)) < LEAST_TO_HOLD_OUT:
        return list(scenes), []
    centres = [_to_world(p, own.quads.mean(axis=1)) for p, own in zip(places, labels, strict=True)]
    class_ids = np.unique(np.concatenate([own.names for own in labels]), return_inverse=True)[1]
    side = _fairest_side(np.concatenate(centres), class_ids)
    learnt: list[LabelledScene] = []
    held: list[LabelledScene] = []
    for scene, place in zip(scenes, places, strict=True):
        on_map = shapely.transform(scene.area.segmentize(256), partial(_to_world, place)).buffer(0)
        for part, kept in ((on_map - side, learnt), (on_map & side, held)):
            if part.area:
                pixels = shapely.transform(part, partial(_to_pixels, place))
                kept.append(within(scene, pixels.buffer(0).simplify(0.5)))
    return learnt, held


def _fairest_side(centres: Floats, class_ids: Ints) -> shapely.Geometry:
    """The half-plane that comes nearest to holding the same share of every class."""
    sides = []
    for edge in range(4):  # west, south, east, north
        bounds = [-FAR, -FAR, FAR, FAR]
        share = 1 - HELD_OUT_SHARE if edge < 2 else HELD_OUT_SHARE
        bounds[edge] = float(np.quantile(centres[:, edge % 2], share))
        sides.append(shapely.box(*bounds))

    def unfairness(side: shapely.Geometry) -> float:
        shares = np.bincount(class_ids, shapely.contains_xy(side, centres)) / np.bincount(class_ids)
        return float(np.square(shares - HELD_OUT_SHARE).sum())

    return min(sides, key=unfairness)


def _world(place: Georeference) -> str | None:
    return WGS84 if is_on_earth(place.crs) else place.crs


def _to_world(place: Georeference, pixels: Floats) -> Floats:
    origin, points = (
        reproject(place.to_map(p), place.crs, _world(place)) for p in (np.zeros((1, 2)), pixels)
    )
    return unwrap_longitudes(points, origin[0, 0], _world(place))


def _to_pixels(place: Georeference, points: Floats) -> Floats:
    return place.to_pixels(points, _world(place))
