"""The steps of a run that need the imagery itself, and so GDAL: before the loop, and after it."""

import logging
from dataclasses import asdict
from pathlib import Path

import shapely

from aerofield.files import check_output, staging_dir
from aerofield.models.modelfile import Model
from aerofield.models.spec import ModelSpec
from aerofield.scanning.options import ScanOptions
from aerofield.training.data.packing import pack
from aerofield.training.data.plan import DataSources, plan_data
from aerofield.training.ground_layer import write_ground
from aerofield.training.loop import Curves
from aerofield.training.recipe import Recipe
from aerofield.training.report import write_charts
from aerofield.training.summary import CHARTS, GROUND
from aerofield.training.validation import Validation, validate

log = logging.getLogger(__name__)


class Course:
    def __init__(
        self, given: DataSources, recipe: Recipe, base: Model | None, output: Path, overwrite: bool
    ) -> None:
        self._given, self._output = given, output
        inputs = [*given.data, *(f for f in (given.labels, given.aoi) if isinstance(f, str | Path))]
        for suffix in (CHARTS, GROUND) if given.labels else (CHARTS,):
            check_output(output.with_suffix(suffix), overwrite, inputs)
        self.lessons = plan_data(given, recipe, base.spec if base else None)
        if given.labels and given.aoi is None:
            self._tell_ground()

    def _tell_ground(self) -> None:
        lessons = self.lessons
        used = shapely.area([scene.area for scene in (*lessons.train, *lessons.held_out)]).sum()
        whole = sum(source.shape[0] * source.shape[1] for source in lessons.sources)
        log.warning(
            "Using only the ground near the labels, %.0f%% of their scenes. Every object there "
            "must be labelled; --aoi marks the ground exactly", min(100 * used / whole, 100),
        )  # fmt: skip

    def packed(self, work: Path, progress: bool) -> Path:
        """The folder of shards, packed now unless it already is."""
        lessons = self.lessons
        if not (folder := work / f"shards-{lessons.key}").exists():
            work.mkdir(exist_ok=True)
            try:
                with staging_dir(folder) as draft:
                    draft.mkdir()
                    pack(lessons.train, lessons.sources, lessons.spec, draft, progress)
                    draft.rename(folder)
            finally:
                if not any(work.iterdir()):
                    work.rmdir()
        return folder

    def calibrate(
        self, spec: ModelSpec, model: Path, losses: Curves, device: str, progress: bool
    ) -> ModelSpec:
        """Calibrate the saved model's spec on what was held out, and write the run's report."""
        reading = asdict(self._given.reading)
        options = ScanOptions(model=model, device=device, progress=progress, **reading)
        held_out = self.lessons.held_out
        result = validate(spec, held_out, options) if held_out else Validation(spec, {})
        write_charts(self._output.with_suffix(CHARTS), losses, result.curves, self.lessons)
        if self._given.labels:
            write_ground(self._output.with_suffix(GROUND), self.lessons)
        return result.spec
