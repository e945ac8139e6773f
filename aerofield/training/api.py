"""``aerofield.train``: pack, fit, calibrate, save."""

import shutil
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from aerofield.datasets.inputs import Data, as_names
from aerofield.errors import DatasetError, OutputError
from aerofield.files import check_output, digest
from aerofield.models.modelfile import SUFFIX, Model, load_model, write_model
from aerofield.models.spec import ModelSpec
from aerofield.net.fieldnet import pack_model
from aerofield.runtime.devices import resolve_device
from aerofield.training.data.batches import Batches
from aerofield.training.data.shards import BLOCK, SHARD_PATTERN, Shards
from aerofield.training.finalize import finalize
from aerofield.training.loop import fit
from aerofield.training.recipe import IMAGENET, Recipe, choose_recipe

OWN_LICENCE = "That of the data it was trained on"


def train(
    data: Data,
    output: str | Path,
    *,
    labels: str | Path | None = None,
    class_column: str | None = None,
    heading_column: str | None = None,
    aoi: Any = None,
    base: str | Path | None = None,
    recipe: str | Path | Recipe | None = None,
    steps: int | None = None,
    bands: Sequence[int] | None = None,
    stretch: Sequence[float] | None = None,
    gsd: float | None = None,
    device: str = "auto",
    pack_only: bool = False,
    overwrite: bool = False,
    progress: bool = False,
) -> Path:
    """Train a model and return its path. Called again after an interruption, it carries on.

    Args:
        data: Data sets; or scenes, with ``labels``; or one folder that ``pack_only`` made.
        output: The model file. Work in progress is kept beside it, in ``<output>.work``.
        labels: A vector file of the objects in the scenes.
        class_column: The column of ``labels`` with the class, if it has no usual name.
        heading_column: Its column of degrees clockwise from true north.
        aoi: The ground on which every object is labelled; by default, that near ``labels``.
        base: The model to start from, or ``imagenet``. With ``labels`` it is the default model.
        recipe: The settings, or a TOML file of them.
        steps: Replaces the recipe's.
        bands: As for :func:`aerofield.scan`, and so are ``stretch`` and ``gsd``.
        device: ``auto``, ``cpu``, ``cuda``, ``cuda:N`` or ``mps``.
        pack_only: Stop after packing, and return the folder of shards.
        overwrite: Replace the model file and its report if they exist.
        progress: Show progress bars.
    """
    output, names, course = Path(output), as_names(data), None
    if output.suffix != SUFFIX:
        raise OutputError(f"{output} is no name for a model: end it with {SUFFIX}")
    check_output(output, overwrite)
    recipe = choose_recipe(recipe, base, steps, has_drawn_labels=labels is not None)
    parent = None if recipe.base == IMAGENET else load_model(recipe.base)
    processor = torch.device(resolve_device(device).removeprefix("torch-"))
    work, folder = Path(f"{output}.work"), Path(names[0])
    if len(names) > 1 or labels or not (folder.is_dir() and any(folder.glob(SHARD_PATTERN))):
        # Only this needs GDAL, which a machine that is given shards may lack.
        from aerofield.tiling.raster.source import ReadOptions
        from aerofield.training.course import Course
        from aerofield.training.data.plan import DataSources

        reading = ReadOptions.of(bands, stretch, gsd)
        given = DataSources(names, labels, class_column, heading_column, aoi, reading)
        course = Course(given, recipe, parent, output, overwrite)
        folder = course.packed(work, progress)
    if pack_only:
        return folder

    spec, recipe = _settle(Shards(folder), recipe, parent)
    if recipe.loupe:
        recipe.loupe.check(spec.layout, parent.spec if parent else None)
    # A run may be lengthened or shortened as it resumes; any other change starts a new one.
    fixed = replace(recipe, steps=0, licence="", thresholds={}, loupe=None)
    run = digest(
        spec.layout, spec.training["objects"], folder.name, fixed, parent and parent.digest
    )
    work.mkdir(exist_ok=True)
    checkpoint, draft = (work / f"{name}-{run}{SUFFIX}" for name in ("checkpoint", "model"))
    batches = Batches(folder, spec, recipe, range(recipe.batch_size), cache_bytes=0)
    net, losses = fit(batches, checkpoint, processor, progress)
    model = pack_model(output.stem, finalize(net, batches), net)
    write_model(draft, model)
    if wanted := recipe.loupe:
        if wanted.steps:
            from aerofield.training.loupe.train import train_loupe  # it needs shapely

            loupe = train_loupe(draft, folder, wanted, recipe.seed, processor, progress)
        else:
            assert parent
            loupe = parent.loupe()
        model = model.with_loupe(loupe, wanted.classes, wanted.views)
        write_model(draft, model)
    if course:
        model = model.with_spec(course.calibrate(model.spec, draft, losses, device, progress))
    write_model(output, model)
    for part in work.glob(f"*-{run}{SUFFIX}"):
        part.unlink()
    if course:
        shutil.rmtree(folder)
    if not any(work.iterdir()):
        work.rmdir()
    return output


def _settle(shards: Shards, recipe: Recipe, parent: Model | None) -> tuple[ModelSpec, Recipe]:
    """The model's spec as far as it is known before training, and the recipe with its steps."""
    blocks = sum(key[0] == 1 for scene in shards.blocks for key in scene)
    megapixels, objects = round(blocks * BLOCK**2 / 1e6, 1), shards.count_taught()
    if not blocks or not objects:
        raise DatasetError("The images are all black, or no label is a pixel wide: check the data")
    recipe = replace(recipe, steps=recipe.steps or recipe.steps_for(megapixels, objects))
    facts = {"scenes": len(shards.truths), "objects": objects, "megapixels": megapixels}
    settings = {k: v for k, v in asdict(recipe).items() if isinstance(v, int | float | tuple)}
    packed_for = {key: getattr(shards.spec, key) for key in ("passes", "gsd_range", "max_gsd")}
    spec = replace(
        recipe.model_spec(shards.spec.layout.classes, parent.spec if parent else None),
        thresholds=recipe.thresholds,
        licence=_licence(recipe.licence, parent),
        training=facts | {"base": parent.name if parent else IMAGENET} | settings,
        **packed_for | recipe.scan,
    )
    return spec, recipe


def _licence(stated: str, parent: Model | None) -> str:
    """A base's terms hold for what is made from it, whatever else is stated."""
    if parent is None or parent.spec.licence in stated:
        return stated or OWN_LICENCE
    return f"{stated}; and from its base: {parent.spec.licence}" if stated else parent.spec.licence
