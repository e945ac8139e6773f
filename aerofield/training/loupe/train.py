"""Giving a trained FieldNet its loupe."""

from dataclasses import replace
from pathlib import Path

import torch

from aerofield.detection import chips
from aerofield.fields.layout import SizeRange
from aerofield.files import digest
from aerofield.models.modelfile import Model, load_model
from aerofield.models.spec import ModelSpec
from aerofield.net.fieldnet import pack_model
from aerofield.training.data.shards import Shards
from aerofield.training.finalize import finalize
from aerofield.training.loop import fit
from aerofield.training.loupe.batches import LoupeBatches
from aerofield.training.loupe.mining import mine_proposals
from aerofield.training.recipe import LoupeRecipe, Recipe

WIDTH = 192


def train_loupe(
    base: Path, shards: Path, wanted: LoupeRecipe, seed: int, device: torch.device, progress: bool
) -> Model:
    """On what the model ``base`` finds in the shards, and starting from its encoder."""
    model, recipe = load_model(base), own_recipe(wanted, seed, base)
    suspects = mine_proposals(Shards(shards), model, str(device), progress)
    spec = loupe_spec(model.spec)
    batches = LoupeBatches(shards, spec, recipe, range(recipe.batch_size), 0, suspects)
    checkpoint = base.with_stem(f"loupe-{digest(replace(recipe, steps=0, base=''))}-{base.stem}")
    net, _ = fit(batches, checkpoint, device, progress)
    return pack_model("loupe", finalize(net, batches), net)


def loupe_spec(spec: ModelSpec) -> ModelSpec:
    """A FieldNet with the same encoder and classes, and only its coarsest field."""
    net = replace(spec.net, decoder="u-net", widths=(WIDTH,) * 4, depths=(1,) * 4)
    net = replace(net, head_widths=(WIDTH,), head_kernels=(3,))
    return ModelSpec(replace(spec.layout, bands=(SizeRange(chips.STRIDE),)), net)


def own_recipe(loupe: LoupeRecipe, seed: int, base: Path) -> Recipe:
    return Recipe(
        loupe.steps, loupe.batch_size, encoder_turn_rate=0.005, edge_weight=1, direction_weight=0.5,
        seed=seed, base=str(base), only_encoder=True, emphasis=loupe.emphasis,
    )  # fmt: skip
