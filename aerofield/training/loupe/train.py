"""Training a loupe, the second-stage refiner, for a trained FieldNet."""

from dataclasses import replace
from pathlib import Path

import torch

from aerofield.detection import chips
from aerofield.fields.layout import SizeRange
from aerofield.models.modelfile import Model
from aerofield.models.spec import ModelSpec
from aerofield.training.data.shards import Shards
from aerofield.training.finalize import finalize
from aerofield.training.loupe.batches import LoupeBatches
from aerofield.training.loupe.mining import mine_proposals
from aerofield.training.recipe import Recipe
from aerofield.training.trainer import train_network

WIDTH = 192
"""The channels of the loupe's decoder and head."""


def train_loupe(
    model: Model,
    shards: Path,
    recipe: Recipe,
    checkpoint: Path,
    device: torch.device,
    progress: bool,
) -> Model:
    """Train a loupe on what ``model`` detects in the shards, starting from its encoder."""
    own = _loupe_recipe(recipe, model.name)
    proposals = mine_proposals(Shards(shards), model, str(device), progress)
    spec = loupe_spec(model.spec)
    batches = LoupeBatches(shards, spec, own, range(own.batch_size), proposals=proposals)
    net, _ = train_network(batches, model, checkpoint, device, progress)
    return finalize("loupe", net, batches)


def loupe_spec(spec: ModelSpec) -> ModelSpec:
    """Specify a FieldNet with the same encoder and classes, and only its coarsest field."""
    net = replace(spec.net, decoder="u-net", widths=(WIDTH,) * 4, depths=(1,) * 4)
    net = replace(net, head_widths=(WIDTH,), head_kernels=(3,))
    return ModelSpec(replace(spec.layout, bands=(SizeRange(chips.STRIDE),)), net)


def _loupe_recipe(recipe: Recipe, base: str) -> Recipe:
    """The encoder has a new task, so it learns faster; and the box counts for more."""
    assert recipe.loupe
    return Recipe(
        steps=recipe.loupe.steps,
        batch_size=recipe.loupe.batch_size,
        emphasis=recipe.loupe.emphasis,
        seed=recipe.seed,
        base=base,
        only_encoder=True,
        encoder_turn_rate=0.005,
        edge_weight=1,
        direction_weight=0.5,
    )
