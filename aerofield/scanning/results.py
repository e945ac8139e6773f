"""A scan's result: its objects, a canvas at a time, the ground that it covered, and its record."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import compress

import numpy as np
import shapely

from aerofield.detection.detector import RegionResult
from aerofield.detection.postprocess import postprocess
from aerofield.detection.sizes import scale_looks_wrong
from aerofield.detection.visibility import visible_classes
from aerofield.errors import option
from aerofield.export.record import CoverageRow, ScanRecord
from aerofield.export.table import place_footprint
from aerofield.models.modelfile import Model
from aerofield.models.spec import ModelSpec
from aerofield.results import CanvasDetections
from aerofield.scanning.checkpoint import Checkpoint
from aerofield.scanning.executor import Task
from aerofield.scanning.options import ScanOptions
from aerofield.scanning.plan import Plan
from aerofield.tiling.grid import PixelBounds
from aerofield.tiling.mosaic import Cells
from aerofield.tiling.raster.gdal import redact_url


@dataclass(frozen=True)
class ScanResult:
    """Every region's candidates. They stay in the checkpoint until they are asked for."""

    plan: Plan
    model: Model
    options: ScanOptions
    checkpoint: Checkpoint
    tasks: list[list[Task]]
    """For each canvas, the regions that are in the checkpoint."""
    failures: dict[str, str]
    """Why a scene could not be scanned, by its path: the plan's failures, and those of reading."""
    devices: list[str]
    """Each device and precision that scanned a region."""
    doubtful_scales: list[str]
    """The names of the scenes whose pixel size looks wrong."""

    def postprocess(self) -> Iterator[CanvasDetections]:
        """Yield each canvas's final objects: duplicates merged, scores calibrated, thresholded."""
        spec, settings = self.model.spec, self.options.settings()
        for canvas, tasks in zip(self.plan.canvases, self.tasks, strict=True):
            regions = _SavedRegions(self.checkpoint, tasks)
            yield postprocess(canvas, regions, spec, settings, self.plan.wanted, self.failures)

    def cells_in(self, bounds: PixelBounds) -> Iterator[tuple[int, Cells]]:
        """Yield the first canvas's field cells in and near ``bounds``, with their sides in px."""
        for task in self.tasks[0]:
            owned = task.region.owned.scaled(task.region.scale.reduction)
            if not owned.clipped(bounds).is_empty:
                yield from self.checkpoint.get(task.key, task.paths).fields.items()

    @cached_property
    def warnings(self) -> list[str]:
        """What the result lacks, or what should be checked."""
        lines = self.plan.warnings(self.model.spec, self.options)
        if suspect := self.doubtful_scales:
            others = f" and {len(suspect) - 1:,} more scenes" if len(suspect) > 1 else ""
            lines.append(
                f"Most objects in {suspect[0]}{others} have an impossible size and are left out, "
                f"so the pixel size may be wrong: check the georeference, or {option('gsd')}"
            )
        if len(self.devices) > 1:
            lines.append(
                "The workers differ in device or precision, so scores can differ from run to run: "
                f"{option('precision', 'fp32')} makes them all but equal"
            )
        return lines

    @cached_property
    def record(self) -> ScanRecord:
        """How the scan was made, to be stored in its output."""
        spec, settings, options = self.model.spec, self.options.settings(), self.options
        # They can differ with the pixel size; these are the lowest that were used.
        gsds = {canvas.source_gsd for canvas in self.plan.canvases}
        lowest = np.min([settings.thresholds(spec.at_gsd(gsd)) for gsd in gsds], axis=0)
        thresholds = zip(spec.layout.names, lowest.tolist(), strict=True)
        chosen = asdict(settings.reading) | {
            "thresholds": dict(compress(thresholds, self.plan.wanted)),
            "resolution": settings.resolution,
            "tile": settings.tile,
            "overlap": settings.overlap,
            "rfa": str(settings.chosen_rfa(spec)),
            "aoi": options.aoi is not None,
            "each": options.each,
            "device": " and ".join(self.devices),
        }
        return ScanRecord(self.model.name, self.model.digest, spec.licence, chosen, self.warnings)


@dataclass(frozen=True)
class _SavedRegions(Sequence[RegionResult]):
    """Regions' results, each read from the checkpoint whenever it is asked for."""

    checkpoint: Checkpoint
    tasks: list[Task]

    def __len__(self) -> int:
        return len(self.tasks)

    def __getitem__(self, number: int) -> RegionResult:  # type: ignore[override]
        return self.checkpoint.get(self.tasks[number].key, self.tasks[number].paths)


def find_doubtful_scales(
    plan: Plan, tasks: list[list[Task]], checkpoint: Checkpoint, spec: ModelSpec
) -> list[str]:
    """Name the first scene of each canvas on which most candidates have an impossible size."""
    names = []
    for canvas, own_tasks in zip(plan.canvases, tasks, strict=True):
        candidates = (region.ellipses for region in _SavedRegions(checkpoint, own_tasks))
        if scale_looks_wrong(candidates, spec, canvas.gsd):
            names.append(plan.names[canvas.sources[0].path])
    return names


def coverage_rows(
    canvases: Iterable[CanvasDetections],
    plan: Plan,
    failures: Mapping[str, str],
    spec: ModelSpec,
    crs: str | None,
) -> list[CoverageRow]:
    """Make a row for each source of these canvases, and for each other scene in ``failures``.

    A row's geometry, in ``crs`` or else its canvas's own, is the ground that was scanned. A scene
    that failed has its whole outline, or none if it could not be opened.
    """
    rows, unplaced = [], dict(failures)

    def error_of(path: str) -> str | None:
        error = unplaced.pop(path, None)
        return error and error.replace(redact_url(path), plan.names[path])

    for found in canvases:
        canvas = found.canvas
        for source, shape in zip(canvas.sources, found.footprints, strict=True):
            classes = np.array(spec.layout.names)[plan.wanted & visible_classes(source, spec)]
            if error := error_of(source.path):
                outline = PixelBounds.of(source.shape).outline()
                shape = shapely.Polygon(canvas.from_source(outline, source))
            row = CoverageRow(
                scene=plan.names[source.path],
                path=source.path,
                geometry=place_footprint(shape, canvas, crs or canvas.crs),
                pixel_size_m=source.gsd,
                classes=[] if error else classes.tolist(),
                error=error,
            )
            rows.append(row)
    return rows + [
        CoverageRow(plan.names[path], path, None, None, [], error_of(path))
        for path in sorted(unplaced)
    ]
