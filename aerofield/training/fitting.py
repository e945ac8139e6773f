"""Fitting a model to a folder of shards: its FieldNet, then its loupe."""

from dataclasses import asdict, replace
from pathlib import Path

import torch

from aerofield.errors import DatasetError, OptionError
from aerofield.files import digest
from aerofield.models.modelfile import Model
from aerofield.models.spec import ModelSpec
from aerofield.runtime.devices import resolve_device
from aerofield.training.data.batches import Batches
from aerofield.training.data.shards import BLOCK, Shards
from aerofield.training.finalize import blend_weights, finalize
from aerofield.training.init_weights import init_weights
from aerofield.training.recipe import IMAGENET, Recipe
from aerofield.training.run_files import WorkFolder
from aerofield.training.trainer import Curves, train_network

OWN_LICENCE = "That of the data it was trained on"


def fit(
    folder: Path, recipe: Recipe, base: Model | None, work: WorkFolder, device: str, progress: bool
) -> tuple[Model, Curves]:
    """Train on the shards in ``folder``. Returns the model, not yet calibrated, and its losses."""
    shards = Shards(folder)
    spec, recipe = _resolve_spec(shards, recipe, base)
    processor = torch.device(resolve_device(device).removeprefix("torch-"))
    run = _run_key(shards, spec, recipe, base)
    batches = Batches(folder, spec, recipe, range(recipe.batch_size))
    net, losses = train_network(batches, base, work.checkpoint(run), processor, progress)
    if base and recipe.base_weight:
        blend_weights(net, init_weights(spec, recipe, base), recipe.base_weight)
    model = finalize(work.model_name, net, batches)
    if not (wanted := recipe.loupe):
        return model, losses
    if wanted.steps:
        from aerofield.training.loupe.train import train_loupe  # mining needs shapely

        checkpoint = work.checkpoint(digest(run, wanted.batch_size, wanted.emphasis))
        loupe = train_loupe(model, folder, recipe, checkpoint, processor, progress)
    else:
        assert base
        loupe = base.loupe()
    return model.with_loupe(loupe, wanted.classes, wanted.views), losses


def _resolve_spec(shards: Shards, recipe: Recipe, base: Model | None) -> tuple[ModelSpec, Recipe]:
    """The model's spec as far as it is known before training, and the recipe with its steps."""
    blocks = sum(key[0] == 1 for scene in shards.blocks for key in scene)
    megapixels, objects = round(blocks * BLOCK**2 / 1e6, 1), shards.count_positives()
    if not blocks or not objects:
        raise DatasetError("The images are all black, or no label is a pixel wide: check the data")
    spec = recipe.model_spec(shards.spec.layout.classes, base.spec if base else None)
    recipe = recipe.for_layout(spec.layout)
    recipe = replace(recipe, steps=recipe.steps or recipe.steps_for(megapixels, objects))
    has_loupe = base and base.spec.loupe and base.spec.layout == spec.layout
    if recipe.loupe and not recipe.loupe.steps and not has_loupe:
        raise OptionError("The base has no loupe for these classes: give the [loupe] some steps")

    facts = {"scenes": len(shards.scenes), "objects": objects, "megapixels": megapixels}
    settings = {k: v for k, v in asdict(recipe).items() if isinstance(v, int | float | tuple)}
    packed_for = {
        key: getattr(shards.spec, key)
        for key in ("passes", "gsd_range", "max_enlargement", "max_gsd")
    }
    spec = replace(
        spec,
        licence=_licence(recipe.licence, base),
        thresholds=recipe.thresholds,
        training=facts | {"base": base.name if base else IMAGENET} | settings,
        **packed_for,
    )
    return replace(spec, **recipe.scan), recipe


def _run_key(shards: Shards, spec: ModelSpec, recipe: Recipe, base: Model | None) -> str:
    """Names a run's checkpoint. It may resume with other steps, or other settings for scanning."""
    fixed = replace(recipe, steps=0, base="", licence="", scan={}, loupe=None)
    fixed = replace(fixed, thresholds={}, calibration_gsds=(), base_weight=0)
    has_coarse_passes = len(spec.passes) > 1
    return digest(shards.fingerprint(), spec.layout, has_coarse_passes, fixed, base and base.digest)


def _licence(stated: str, base: Model | None) -> str:
    """A base's terms hold for what is made from it, whatever else is stated."""
    if base is None or base.spec.licence in stated:
        return stated or OWN_LICENCE
    return f"{stated}; and from its base: {base.spec.licence}" if stated else base.spec.licence
