"""A finished scan's results, as layers and pictures."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import shapely

from aerofield.export.formats import DetectionWriter, reserve_detections
from aerofield.export.record import CoverageRow, ScanRecord
from aerofield.export.table import detections_frame, place_footprint
from aerofield.files import Outputs
from aerofield.models.modelfile import Model
from aerofield.results import CanvasDetections
from aerofield.scanning.options import ScanOptions
from aerofield.scanning.results import ScanResult
from aerofield.tiling.grid import PixelBounds


@dataclass
class Layers:
    outcomes: Iterable[CanvasDetections]
    layout: Any
    names: dict[str, str]
    crs: str | None
    record: ScanRecord
    coverage: list[Any]

    def frames(self) -> Any:
        return [detections_frame(self.outcomes, self.layout, self.names, self.crs)]

    def write(self, path: Path) -> Path:
        with Outputs(overwrite=True) as outputs:
            reserve_detections(outputs, path)
            with DetectionWriter(outputs, path, self.layout, self.names, self.crs) as writer:
                for found in self.outcomes:
                    writer.add(found)
                writer.finish(self.coverage, self.record)
        return outputs.written[0]


class Publisher:
    def __init__(self, results: ScanResult, model: Model, options: ScanOptions) -> None:
        self._results, self._plan, self._layout = results, results.plan, model.spec.layout
        self._metadata = _metadata(results, model, options)

    def layers(
        self, outcomes: Iterable[CanvasDetections], crs: str | None, with_coverage: bool = True
    ) -> Layers:
        coverage: list[dict[str, Any]] = []

        def covering() -> Iterator[CanvasDetections]:
            for outcome in outcomes:
                coverage.extend(self._coverage(outcome, crs or outcome.canvas.crs))
                yield outcome

        listed = covering() if with_coverage else outcomes
        return Layers(listed, self._layout, self._plan.names, crs, self._metadata, coverage)

    def unplaced_failures(self) -> list[dict[str, Any]]:
        """Rows of ``coverage`` for the scenes that could not even be opened."""
        paths = self._plan.failures.keys() - {source.path for source in self._plan.sources}
        return [self._coverage_row(path, None, None) for path in sorted(paths)]

    def _coverage(self, outcome: CanvasDetections, crs: str | None) -> Iterator[dict[str, Any]]:
        canvas = outcome.canvas
        for source, shape in zip(canvas.sources, outcome.footprints, strict=True):
            if source.path in self._plan.failures:
                shape = shapely.Polygon(
                    canvas.from_source(PixelBounds.of(source.shape).outline(), source)
                )
            yield self._coverage_row(source.path, source.gsd, place_footprint(shape, canvas, crs))

    def _coverage_row(self, path: str, gsd: float | None, shape: Any) -> dict[str, Any]:
        error, name = self._plan.failures.get(path), self._plan.names[path]
        classes = list(self._metadata.settings["thresholds"])
        return CoverageRow(name, path, shape, gsd, classes, error and error.replace(path, name))

    def write_fields(self, path: Path) -> None:
        from aerofield.export.fields_raster import write_fields

        write_fields(path, self._plan.canvases[0], self._layout, self._results.cells_in)

    def write_preview(self, path: Path, outcome: CanvasDetections) -> None:
        from aerofield.export.preview import write_preview

        sources = outcome.canvas.sources
        good = [n for n, source in enumerate(sources) if source.path not in self._plan.failures]
        title = self._plan.names[sources[0].path] if len(sources) == 1 else f"{len(good)} scenes"
        write_preview(
            path, replace(outcome, canvas=outcome.canvas.select_sources(good)), self._layout, title
        )


def _metadata(results: ScanResult, model: Model, options: ScanOptions) -> dict[str, str]:
    spec, settings = model.spec, results.settings
    classes = zip(
        spec.layout.names, settings.thresholds(spec).tolist(), results.plan.wanted, strict=True
    )
    chosen = asdict(settings.reading) | {
        "thresholds": {name: threshold for name, threshold, is_wanted in classes if is_wanted},
        "tile": settings.tile,
        "overlap": settings.overlap,
        "rfa": str(settings.chosen_rfa(spec)),
        "aoi": options.aoi is not None,
        "each": options.each,
        "device": results.device,
    }
    return ScanRecord(model.name, model.digest, spec.licence, chosen)
