"""From a canvas's regions to its final objects."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import shapely

from aerofield.boxes import Bools, Detections, Ints, to_quads
from aerofield.detection.detector import RegionResult
from aerofield.detection.settings import Settings
from aerofield.models.spec import ModelSpec
from aerofield.results import CanvasDetections
from aerofield.rfa.ellipses import Ellipses
from aerofield.rfa.merge import merge_duplicates
from aerofield.scanning.checkpoint import Checkpoint
from aerofield.scanning.plan import Plan
from aerofield.scanning.visibility import visible_classes
from aerofield.tiling.canvas import Canvas
from aerofield.tiling.grid import PixelBounds
from aerofield.tiling.mosaic import Cells

BOXES_AT_ONCE = 50_000
CUT_MARGIN = 2
"""The box of an object that runs off the imagery ends about this many pixels short of the edge."""


Entries = list[tuple[str, PixelBounds]]
"""A canvas's regions: each one's key in the ledger, and what it owns in the canvas's pixels."""


@dataclass(frozen=True)
class ScanResult:
    """A finished scan. Its objects stay in the ledger until they are asked for."""

    plan: Plan
    spec: ModelSpec
    settings: Settings
    device: str
    checkpoint: Checkpoint
    entries: list[Entries]

    def outcomes(self) -> Iterator[CanvasDetections]:
        for canvas, entries in zip(self.plan.canvases, self.entries, strict=True):
            findings = (self.checkpoint.get(key) for key, _ in entries)
            yield _conclude(canvas, findings, self.plan, self.spec, self.settings)

    def cells_in(self, span: PixelBounds) -> Iterator[tuple[int, Cells]]:
        """At least the live cells in a span of the first canvas."""
        for key, owned in self.entries[0]:
            if not owned.clipped(span).is_empty:
                yield from self.checkpoint.get(key).fields.items()


def _conclude(
    canvas: Canvas,
    findings: Iterable[RegionResult],
    plan: Plan,
    spec: ModelSpec,
    settings: Settings,
) -> CanvasDetections:
    ellipses, pieces = [Ellipses.none()], defaultdict(list)
    for found in findings:
        ellipses.append(found.ellipses)
        for path, piece in found.footprints.items():
            pieces[path].append(piece)
    footprints = [
        shapely.union_all([] if source.path in plan.failures else pieces[source.path]).buffer(0)
        for source in canvas.sources
    ]
    objects = merge_duplicates(Ellipses.concat(ellipses), spec.layout).to_detections(spec.layout)
    objects = replace(
        objects,
        scores=spec.score_calibration.apply(objects.scores, objects.class_ids),
        heading_conf=spec.heading_calibration.apply(objects.heading_conf, objects.class_ids),
    )
    is_sure = objects.scores >= settings.thresholds(spec)[objects.class_ids]
    objects = objects[is_sure & plan.wanted[objects.class_ids]]

    source_ids = _source_ids(objects, footprints)
    visible = np.array([visible_classes(source, spec) for source in canvas.sources])
    kept = (source_ids >= 0) & visible[source_ids, objects.class_ids]
    imagery = shapely.union_all(footprints)
    if canvas.aoi is not None:
        shapely.prepare(canvas.aoi)
        kept &= shapely.intersects_xy(canvas.aoi, objects.boxes[:, :2])
        footprints = [(footprint & canvas.aoi).buffer(0) for footprint in footprints]
    objects = objects[kept]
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
    grown = objects.boxes + np.array([0, 0, 2, 2, 0]) * CUT_MARGIN
    shapely.prepare(imagery)
    parts = np.array_split(grown, 1 + len(grown) // BOXES_AT_ONCE)
    return ~np.concatenate(
        [shapely.contains_properly(imagery, shapely.polygons(to_quads(part))) for part in parts]
    )
