"""A scan from start to finish: check, plan, scan, write."""

import json
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import shapely

from aerofield import __version__
from aerofield.errors import SceneError
from aerofield.export import formats
from aerofield.export.layers import Layers
from aerofield.export.placing import Outcome, place_footprint
from aerofield.files import digest
from aerofield.net.modelfile import load_model
from aerofield.scanning.destination import Destination
from aerofield.scanning.engines import open_engine
from aerofield.scanning.execution import Entries, execute
from aerofield.scanning.inputs import find_scenes
from aerofield.scanning.options import ScanOptions
from aerofield.scanning.planning import Plan, all_failed, make_plan
from aerofield.scanning.report import Report
from aerofield.scanning.results import conclude
from aerofield.tiling import ground
from aerofield.tiling.gdal import is_remote
from aerofield.tiling.grid import Span
from aerofield.tiling.mosaic import Cells


class Job:
    """Use it in a ``with`` block, which holds the output's lock, and prepare, then run."""

    def __init__(
        self, scenes: Sequence[str], output: str | Path | None, options: ScanOptions
    ) -> None:
        self._started = time.perf_counter()
        self.options, self.settings = options, options.settings()
        self.model = load_model(options.model)
        self.destination = Destination(output, options)
        self._paths = find_scenes(scenes, skip=self.destination.extras.values())
        self._named = list(scenes)
        self._command = digest(scenes, self.model.digest, self.settings, options.classes)
        self._entries: list[Entries] = []
        self._is_worth_resuming = True
        self.report = Report(self.model.name, scenes=len(self._paths))

    def __enter__(self) -> "Job":
        self._ledger = self.destination.open_ledger()
        return self

    def __exit__(self, *_: object) -> None:
        self._ledger.close(keep=self._is_worth_resuming)
        self.destination.tidy()

    def run(self) -> Report:
        plan, report = self.plan, self.report
        with open_engine(self.model, self.options) as engine:
            report.device = str(engine.device)
            self._entries = execute(plan, self.model, engine, self._ledger, self.options)
        if all(source.path in plan.failures for source in plan.sources):
            # What was read of a damaged file is no use once it is mended; a URL may just recover.
            self._is_worth_resuming = len(self._paths) > 1 or is_remote(self._paths[0])
            raise SceneError(all_failed(plan.failures))
        report.failed = [
            {"scene": name, "error": plan.failures[path]}
            for path, name in plan.names.items()
            if path in plan.failures
        ]
        self._write_layers()
        self._write_extras()
        self._is_worth_resuming = bool(report.failed)
        report.seconds = time.perf_counter() - self._started
        return report

    def prepare(self) -> Plan:
        destination, options, spec = self.destination, self.options, self.model.spec
        single = [] if destination.is_folder or not destination.path else [destination.path]
        targets = [*single, *destination.extras.values()]
        others = [*self._named, options.aoi, options.model]
        inputs = self._paths + [os.fspath(o) for o in others if isinstance(o, str | os.PathLike)]
        destination.check(targets, self._ledger, self._command, inputs)
        self.plan = plan = make_plan(
            dict.fromkeys(self._paths, self.settings.reading), spec, options
        )
        self._files = destination.files(plan)
        inputs += [file for source in plan.sources for file in source.files]
        destination.check([*targets, *self._files.values()], self._ledger, self._command, inputs)
        destination.check_extras(plan)
        self.report.notes, self.report.left_out = plan.notes(spec, options), plan.left_out(spec)
        self.crs = None
        if single and not formats.is_in_pixels(single[0]):
            self.crs = plan.common_crs()
            self.report.crs = ground.crs_name(formats.stored_crs(single[0], self.crs))
        return plan

    def outcomes(self) -> Iterator[Outcome]:
        """Each canvas's objects, from the ledger."""
        for canvas, entries in zip(self.plan.canvases, self._entries, strict=True):
            findings = (self._ledger.get(key) for key, _ in entries)
            yield conclude(canvas, findings, self.plan, self.model.spec, self.settings)

    def _counted(self) -> Iterator[Outcome]:
        for outcome in self.outcomes():
            self.report.add(outcome, self.model.spec.layout.names)
            yield outcome

    def layers(self, outcomes: Iterable[Outcome], crs: str | None) -> Layers:
        plan, spec = self.plan, self.model.spec
        coverage: list[dict[str, Any]] = []

        def covering() -> Iterator[Outcome]:
            for outcome in outcomes:
                coverage.extend(self._coverage(outcome, crs or outcome.canvas.crs))
                yield outcome

        return Layers(covering(), spec.layout, plan.names, crs, self._metadata(), coverage)

    def _coverage(self, outcome: Outcome, crs: str | None) -> Iterator[dict[str, Any]]:
        canvas = outcome.canvas
        for source, footprint in zip(canvas.sources, outcome.footprints, strict=True):
            if source.path in self.plan.failures:
                footprint = shapely.Polygon(
                    canvas.from_source(Span.of(source.shape).outline(), source)
                )
            yield self._coverage_row(
                source.path, source.gsd, place_footprint(footprint, canvas, crs)
            )

    def _coverage_row(self, path: str, gsd: float | None, shape: Any) -> dict[str, Any]:
        error, name = self.plan.failures.get(path), self.plan.names[path]
        return {
            "scene": name,
            "status": "failed" if error else "scanned",
            "pixel_size_m": gsd and round(gsd, 5),
            "error": error and error.replace(path, name),
            "geometry": shape,
        }

    def _metadata(self) -> dict[str, str]:
        spec = self.model.spec
        thresholds = zip(spec.layout.names, self.settings.thresholds(spec).tolist(), strict=True)
        settings = asdict(self.settings.reading) | {
            "thresholds": dict(
                pair for pair, on in zip(thresholds, self.plan.wanted, strict=True) if on
            ),
            "tile": self.settings.tile,
            "overlap": self.settings.overlap,
            "aoi": self.options.aoi is not None,
            "each": self.options.each,
            "device": self.report.device,
        }
        return {
            "aerofield_version": __version__,
            "model": self.model.name,
            "model_sha256": self.model.digest,
            "model_licence": spec.licence,
            "settings": json.dumps(settings),
        }

    def _write_layers(self) -> None:
        if self.destination.is_folder:
            for outcome in self._counted():
                for number, source in enumerate(outcome.canvas.sources):
                    layers = self.layers([outcome.of_source(number)], source.georeference.crs)
                    if source.path not in self.plan.failures:
                        self._write(self._files[source.path], layers)
        elif self.destination.path:
            layers = self.layers(self._counted(), self.crs)
            unplaced = self.plan.failures.keys() - {source.path for source in self.plan.sources}
            layers.coverage.extend(
                self._coverage_row(path, None, None) for path in sorted(unplaced)
            )
            self._write(self.destination.path, layers)

    def _write(self, path: Path, layers: Layers) -> None:
        written = formats.write(path, layers)
        if written != path:
            self.report.diverted[str(path)] = str(written)
        self._record(written)

    def _record(self, path: Path) -> None:
        self._ledger.claim(path, self._command)
        self.report.outputs.append(str(path))

    def _write_extras(self) -> None:
        extras, layout = self.destination.extras, self.model.spec.layout
        if "fields" in extras:
            from aerofield.export.fields_raster import write_fields

            write_fields(extras["fields"], self.plan.canvases[0], layout, self._cells_in)
            self._record(extras["fields"])
        if "preview" in extras:
            from aerofield.export.preview import write_preview

            outcome = next(self.outcomes())
            sources = outcome.canvas.sources
            good = [n for n, source in enumerate(sources) if source.path not in self.plan.failures]
            title = self.plan.names[sources[0].path] if len(sources) == 1 else f"{len(good)} scenes"
            outcome = replace(outcome, canvas=outcome.canvas.keeping(good))
            write_preview(extras["preview"], outcome, layout, title)
            self._record(extras["preview"])

    def _cells_in(self, span: Span) -> Iterator[tuple[int, Cells]]:
        for key, owned in self._entries[0]:
            if not owned.grown(span.shape[0] // 8).clipped(span).is_empty:
                yield from self._ledger.get(key).fields.items()
