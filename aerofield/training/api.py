"""``aerofield.train`` and ``aerofield.calibrate``.

What needs GDAL is imported where it is used, since a machine that is given shards may lack it.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from aerofield.datasets.inputs import Data, LabelSource, as_names
from aerofield.errors import DatasetError, OptionError, OutputError, checks_keywords, option
from aerofield.files import Outputs
from aerofield.models.modelfile import Model, load_model
from aerofield.runtime.devices import resolve_device
from aerofield.training.data.shards import verify_shards
from aerofield.training.data.sources import DataSources
from aerofield.training.fitting import fit
from aerofield.training.recipe import IMAGENET, Recipe, choose_recipe
from aerofield.training.run_files import WorkFolder, model_path

if TYPE_CHECKING:
    from aerofield.labels import LabelledScene
    from aerofield.tiling.aoi import AoiLike
    from aerofield.training.calibration import PrecisionRecall
    from aerofield.training.data.plan import DataSplit

log = logging.getLogger(__name__)


@checks_keywords
def train(
    data: Data,
    output: str | Path,
    *,
    labels: "LabelSource | None" = None,
    class_column: str | None = None,
    heading_column: str | None = None,
    aoi: "AoiLike | None" = None,
    base: str | Path | None = None,
    recipe: str | Path | Recipe | None = None,
    steps: int | None = None,
    bands: Sequence[int] | None = None,
    stretch: Sequence[float] | None = None,
    gsd: float | None = None,
    nodata: float | None = None,
    device: str = "auto",
    pack_only: bool = False,
    overwrite: bool = False,
    progress: bool = False,
) -> Path:
    """Train a model, and calibrate it on held-out data.

    Called again after an interruption, it carries on.

    Args:
        data: Data sets; or scenes, with ``labels``; or one folder that ``pack_only`` made.
        output: The model file. Work in progress is kept beside it, in ``<output>.work``.
        labels: The objects in the scenes, as polygons or points: files, or a GeoDataFrame.
        class_column: The column of ``labels`` with the class, if it has no usual name.
        heading_column: Its column of degrees clockwise from true north.
        aoi: The ground on which every object is labelled; by default, that near ``labels``.
        base: The model to start from, or ``imagenet``. With ``labels`` it is the default model.
        recipe: The settings, or a TOML file of them.
        steps: The number of optimiser steps, in place of the recipe's.
        bands: The red, green and blue bands, or one grey, counted from 1.
        stretch: The values of black and white.
        gsd: The pixel size in metres of imagery that states none.
        nodata: The pixel value that means no data, in place of the file's own.
        device: ``auto``, ``cpu``, ``cuda``, ``cuda:N`` or ``mps``.
        pack_only: Stop after packing the data, to train on it elsewhere.
        overwrite: Replace the model file and its report if they exist.
        progress: Show progress bars.

    Returns:
        The model's path; with ``pack_only``, the folder of shards.

    Raises:
        AerofieldError: The data, the recipe or the output cannot be used.
    """
    reading = {"bands": bands, "stretch": stretch, "gsd": gsd, "nodata": nodata}
    given = DataSources(as_names(data), labels, class_column, heading_column, aoi, reading)
    choose = partial(choose_recipe, recipe, base, steps, has_vector_labels=labels is not None)
    settings = choose()
    start = None if settings.base == IMAGENET else load_model(settings.base)
    output, device = model_path(output), resolve_device(device)

    with Outputs(overwrite, [*given.files, recipe, settings.base]) as outputs:
        outputs.reserve(output)
        with WorkFolder(output) as work:
            shards, split = _prepare(given, settings, start, output, outputs, work, progress)
            if pack_only:
                return shards
            settings = choose(points=split.count_points()) if split else settings
            model, losses = fit(shards, settings, start, work, device, progress)
            if split:
                from aerofield.training.report import write_report

                model, curves = _calibrate(model, split.val, given, settings, device, progress)
                write_report(outputs, output, split, losses, curves)
            outputs.write_bytes(output, model.content)
            work.clear()
    _tell_of_moved_files(outputs)
    return output


@checks_keywords
def calibrate(
    model: str | Path,
    data: Data,
    output: str | Path,
    *,
    labels: "LabelSource | None" = None,
    class_column: str | None = None,
    heading_column: str | None = None,
    aoi: "AoiLike | None" = None,
    recipe: str | Path | Recipe | None = None,
    bands: Sequence[int] | None = None,
    stretch: Sequence[float] | None = None,
    gsd: float | None = None,
    nodata: float | None = None,
    device: str = "auto",
    overwrite: bool = False,
    progress: bool = False,
) -> Path:
    """Calibrate a model's scores and thresholds on labelled data. Its weights do not change.

    Classes that have no label in the data stay as they were.

    Args:
        model: ``default``, ``accurate`` or a model file.
        data: Data sets, of which the ``val`` split is used; or scenes, with ``labels``. The model
            should not have been trained on them.
        output: The calibrated model's file.
        labels: The objects in the scenes, as polygons or points: files, or a GeoDataFrame.
        class_column: The column of ``labels`` with the class, if it has no usual name.
        heading_column: Its column of degrees clockwise from true north.
        aoi: The ground on which every object is labelled; by default, that near ``labels``.
        recipe: Settings, or a TOML file of them. Its ``[scan]``, its ``[thresholds]``, its
            ``calibration_gsds``, and the ``classes`` and ``views`` of its ``[loupe]`` replace the
            model's. The rest is ignored.
        bands: The red, green and blue bands, or one grey, counted from 1.
        stretch: The values of black and white.
        gsd: The pixel size in metres of imagery that states none.
        nodata: The pixel value that means no data, in place of the file's own.
        device: ``auto``, ``cpu``, ``cuda``, ``cuda:N`` or ``mps``.
        overwrite: Replace ``output`` if it exists.
        progress: Show a progress bar.

    Returns:
        The calibrated model's path.

    Raises:
        AerofieldError: The model, the data, the recipe or the output cannot be used.
    """
    from aerofield.training.data.plan import read_labelled_ground, scene_files

    reading = {"bands": bands, "stretch": stretch, "gsd": gsd, "nodata": nodata}
    given = DataSources(as_names(data), labels, class_column, heading_column, aoi, reading)
    settings, output = choose_recipe(recipe), model_path(output)
    configured = _with_scan_settings(load_model(model), settings)

    with Outputs(overwrite, [*given.files, recipe, model]) as outputs:
        outputs.reserve(output)
        scenes = read_labelled_ground(given, "val")
        outputs.protect(scene_files(scenes))
        calibrated, curves = _calibrate(configured, scenes, given, settings, device, progress)
        if not curves:
            raise DatasetError(
                "No label has one of the model's classes: rename the labels' classes to any of "
                + ", ".join(configured.spec.layout.names)
            )
        outputs.write_bytes(output, calibrated.content)
    _tell_of_moved_files(outputs)
    return output


def _prepare(
    given: DataSources,
    recipe: Recipe,
    base: Model | None,
    output: Path,
    outputs: Outputs,
    work: WorkFolder,
    progress: bool,
) -> "tuple[Path, DataSplit | None]":
    """Split and pack the data. Returns the shards' folder, and the split unless they were given."""
    if folder := given.packed:
        if given.aoi is not None or any(value is not None for value in given.reading.values()):
            raise OptionError(
                f"{folder} is packed already: give {option('aoi')} and the options for reading "
                "imagery when packing"
            )
        verify_shards(folder)
        outputs.protect(folder.iterdir())
        return folder, None
    from aerofield.training.data.packing import pack_once, shards_key
    from aerofield.training.data.plan import plan_data, scene_files
    from aerofield.training.report import reserve_report

    # A run that was killed as it finished may have written its report already.
    reserve_report(outputs, output, given.labels is not None, overwrite=work.has_checkpoint)
    split = plan_data(given, recipe, base.spec if base else None)
    outputs.protect(scene_files([*split.train, *split.val]))
    return pack_once(split, work.shards(shards_key(split)), progress), split


def _calibrate(
    model: Model,
    scenes: "Sequence[LabelledScene]",
    given: DataSources,
    recipe: Recipe,
    device: str,
    progress: bool,
) -> "tuple[Model, PrecisionRecall]":
    from aerofield.scanning.options import ScanOptions
    from aerofield.training.calibration import calibrate_model

    options = ScanOptions(device=device, progress=progress, **given.reading)
    return calibrate_model(model, scenes, recipe.for_layout(model.spec.layout), options)


def _with_scan_settings(model: Model, recipe: Recipe) -> Model:
    """Give a model the recipe's ``[scan]``, and its ``[loupe]``'s classes and views."""
    recipe = recipe.for_layout(model.spec.layout)
    spec = replace(model.spec, **recipe.scan)
    if wanted := recipe.loupe:
        if not spec.loupe:
            raise OptionError(f"{model.name} has no loupe: take [loupe] out of the recipe")
        spec = replace(spec, loupe=replace(spec.loupe, classes=wanted.classes, views=wanted.views))
    return model.with_spec(spec)


def _tell_of_moved_files(outputs: Outputs) -> None:
    for note in outputs.notes():
        log.warning("%s", note)
    if errors := outputs.errors():
        raise OutputError(" ".join(errors))
