"""Post-processing: from the candidates of a canvas's regions to its final objects."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import shapely

from aerofield.boxes import LENGTH, Bools, Detections, Ints, to_quads
from aerofield.detection.detector import RegionResult
from aerofield.detection.settings import Settings
from aerofield.detection.sizes import is_plausible
from aerofield.detection.visibility import visible_classes
from aerofield.models.spec import ModelSpec
from aerofield.results import CanvasDetections
from aerofield.rfa.ellipses import Ellipses
from aerofield.rfa.merge import merge_in_batches, reach_tops
from aerofield.tiling.canvas import Canvas

BOXES_AT_ONCE = 20_000
CUT_MARGIN = 2
"""The box of an object that runs off the imagery ends about this many pixels short of the edge."""


def postprocess(
    canvas: Canvas,
    region_results: Sequence[RegionResult],
    spec: ModelSpec,
    settings: Settings,
    wanted: Bools,
    failed_paths: Collection[str],
) -> CanvasDetections:
    """Merge duplicates, calibrate and threshold scores, and keep what lies on scanned ground.

    ``wanted`` (classes,) says which classes to report. Nothing is reported on a source whose path
    is in ``failed_paths``. The objects come best first. ``region_results`` is read several times,
    so that it can stay on disk: only the final objects are held all at once.
    """
    spec = spec.at_gsd(canvas.source_gsd)
    batches = _drop_ruled_out(_batches(region_results), canvas, spec, wanted)
    merged = merge_in_batches(batches, spec.layout)
    objects = Detections.concat([_select(batch, spec, settings) for batch in merged])
    objects = objects[np.lexsort((objects.class_ids, *objects.boxes.T, -objects.scores))]
    return _locate(objects, canvas, _footprints(canvas, region_results, failed_paths), spec)


def _drop_ruled_out(
    batches: Iterable[tuple[Ellipses, float]], canvas: Canvas, spec: ModelSpec, wanted: Bools
) -> Iterator[tuple[Ellipses, float]]:
    """Drop candidates of an unwanted class or an impossible size, before they can win an object."""
    for candidates, frontier in batches:
        is_possible = is_plausible(candidates, spec.layout, canvas.gsd)
        yield candidates[is_possible & wanted[candidates.class_ids]], frontier


def _select(merged: Ellipses, spec: ModelSpec, settings: Settings) -> Detections:
    """Make merged candidates into boxes, and keep those that are to be reported."""
    objects = _calibrate(merged.to_detections(spec.layout), spec)
    objects.boxes[spec.layout.is_point[objects.class_ids], LENGTH:] = 0  # no size, and no angle
    return objects[objects.scores >= settings.thresholds(spec)[objects.class_ids]]


def _batches(region_results: Sequence[RegionResult]) -> Iterator[tuple[Ellipses, float]]:
    """Yield the candidates from top to bottom, each batch with the y at which the next starts."""
    tops = [reach_tops(result.ellipses) for result in region_results]
    cuts = np.unique(np.sort(np.concatenate([[], *tops]))[BOXES_AT_ONCE::BOXES_AT_ONCE])
    regions_in = defaultdict(list)
    for region, own_tops in enumerate(tops):
        for batch in np.unique(np.searchsorted(cuts, own_tops, "right")):
            regions_in[batch].append(region)
    for batch, frontier in enumerate([*cuts, np.inf]):
        parts = [
            region_results[region].ellipses[np.searchsorted(cuts, tops[region], "right") == batch]
            for region in regions_in[batch]
        ]
        yield Ellipses.concat([Ellipses.none(), *parts]), frontier


def _footprints(
    canvas: Canvas, region_results: Iterable[RegionResult], failed_paths: Collection[str]
) -> list[shapely.Geometry]:
    """Join the regions' pieces of each source's footprint of valid pixels."""
    pieces = defaultdict(list)
    for result in region_results:
        for path, piece in result.footprints.items():
            pieces[path].append(piece)
    return [
        shapely.union_all([] if source.path in failed_paths else pieces[source.path]).buffer(0)
        for source in canvas.sources
    ]


def _calibrate(objects: Detections, spec: ModelSpec) -> Detections:
    return replace(
        objects,
        scores=spec.score_calibration.apply(objects.scores, objects.class_ids),
        heading_conf=spec.heading_calibration.apply(objects.heading_conf, objects.class_ids),
    )


def _locate(
    objects: Detections, canvas: Canvas, footprints: list[shapely.Geometry], spec: ModelSpec
) -> CanvasDetections:
    """Give each object its source, and drop those on no-data or outside the area of interest."""
    source_ids = _source_ids(objects, footprints)
    visible = np.array([visible_classes(source, spec) for source in canvas.sources])
    kept = (source_ids >= 0) & visible[source_ids, objects.class_ids]
    imagery = shapely.union_all(footprints)
    kept &= canvas.in_aoi(objects.boxes[:, :2])
    footprints = list(map(canvas.clip_to_aoi, footprints))
    objects = objects if kept.all() else objects[kept]  # a million take 64 MB
    return CanvasDetections(
        canvas, objects, source_ids[kept], _is_cut(objects, imagery), footprints
    )


def _source_ids(objects: Detections, footprints: list[shapely.Geometry]) -> Ints:
    """The first source with data at each object's centre; -1 if none has."""
    source_ids, (x, y) = np.full(len(objects), -1), objects.boxes[:, :2].T
    order = np.argsort(x)
    west_to_east = x[order]
    for number, footprint in reversed(list(enumerate(footprints))):
        left, top, right, bottom = footprint.bounds
        near = order[slice(*np.searchsorted(west_to_east, [left, right]))]
        near = near[(y[near] >= top) & (y[near] <= bottom)]
        shapely.prepare(footprint)
        source_ids[near[shapely.intersects_xy(footprint, x[near], y[near])]] = number
    return source_ids


def _is_cut(objects: Detections, imagery: shapely.Geometry) -> Bools:
    """Whether each box reaches the edge of the imagery, so that its object may run off it."""
    margins = np.array([0, 0, 2, 2, 0]) * CUT_MARGIN
    shapely.prepare(imagery)
    parts = np.array_split(objects.boxes, 1 + len(objects) // BOXES_AT_ONCE)
    grown = (shapely.polygons(to_quads(part + margins)) for part in parts)
    return ~np.concatenate([shapely.contains_properly(imagery, part) for part in grown])
