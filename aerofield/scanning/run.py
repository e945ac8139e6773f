"""A scan from start to finish: check, plan, scan, write."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from geopandas import GeoDataFrame

from aerofield.errors import SceneError
from aerofield.export import formats
from aerofield.files import digest
from aerofield.geo.crs import crs_name
from aerofield.models.modelfile import load_model
from aerofield.results import CanvasDetections
from aerofield.scanning.execution import execute
from aerofield.scanning.options import ScanOptions
from aerofield.scanning.outputs import Destination
from aerofield.scanning.plan import Plan, all_failed, make_plan
from aerofield.scanning.publishing import Layers, Publisher
from aerofield.scanning.report import Report
from aerofield.tiling.raster.gdal import is_remote
from aerofield.tiling.raster.inputs import find_scenes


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
        self._is_worth_resuming = True
        self.report = Report(self.model.name, scenes=len(self._paths))

    def __enter__(self) -> "Job":
        self._ledger = self.destination.open_checkpoint()
        return self

    def __exit__(self, *_: object) -> None:
        self._ledger.close(keep=self._is_worth_resuming)
        self.destination.tidy()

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
        if single and not formats.format_of(single[0]).in_pixels:
            self.crs = plan.common_crs()
            self.report.crs = crs_name(formats.format_of(single[0]).stored_crs(self.crs))
        return plan

    def run(self, keep: bool = False) -> Report:
        """``keep`` holds the objects in memory for :meth:`frames`, so they are merged only once."""
        plan, report = self.plan, self.report
        self._results = execute(plan, self.model, self._ledger, self.options)
        self._publisher = Publisher(self._results, self.model, self.options)
        report.device = self._results.device
        if all(source.path in plan.failures for source in plan.sources):
            # What was read of a damaged file is no use once it is mended; a URL may just recover.
            self._is_worth_resuming = len(self._paths) > 1 or is_remote(self._paths[0])
            raise SceneError(all_failed(plan.failures))
        report.failed = [
            {"scene": name, "error": plan.failures[path]}
            for path, name in plan.names.items()
            if path in plan.failures
        ]
        self._kept = list(self._results.outcomes()) if keep or self.options.preview else None
        self._write_layers()
        self._write_extras()
        self._is_worth_resuming = bool(report.failed)
        report.seconds = time.perf_counter() - self._started
        return report

    def frames(self, crs: str | None) -> Iterator[GeoDataFrame]:
        return self._publisher.layers(self._outcomes(), crs, with_coverage=False).frames()

    def _outcomes(self) -> Iterable[CanvasDetections]:
        return self._results.outcomes() if self._kept is None else self._kept

    def _counted(self) -> Iterator[CanvasDetections]:
        for outcome in self._outcomes():
            self.report.add(outcome, self.model.spec.layout.names)
            yield outcome

    def _write_layers(self) -> None:
        if self.destination.is_folder:
            for outcome in self._counted():
                for number, source in enumerate(outcome.canvas.sources):
                    layers = self._publisher.layers(
                        [outcome.of_source(number)], source.georeference.crs
                    )
                    if source.path not in self.plan.failures:
                        self._write(self._files[source.path], layers)
        elif self.destination.path:
            layers = self._publisher.layers(self._counted(), self.crs)
            layers.coverage.extend(self._publisher.unplaced_failures())
            self._write(self.destination.path, layers)

    def _write(self, path: Path, layers: Layers) -> None:
        written = layers.write(path)
        if written != path:
            self.report.diverted[str(path)] = str(written)
        self._record(written)

    def _record(self, path: Path) -> None:
        self._ledger.claim(path, self._command)
        self.report.outputs.append(str(path))

    def _write_extras(self) -> None:
        for name, path in self.destination.extras.items():
            if name == "fields":
                self._publisher.write_fields(path)
            else:
                self._publisher.write_preview(path, *self._outcomes())
            self._record(path)
