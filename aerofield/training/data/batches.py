"""The crops and targets for each step.

They depend on the seed and the step alone, so a run can resume.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from aerofield.models.spec import ModelSpec
from aerofield.net.losses import Target
from aerofield.training.data.sampling import Crop, CropSampler
from aerofield.training.data.shards import Shards
from aerofield.training.data.targets import class_weights, make_target
from aerofield.training.recipe import Recipe

WIDE_CROP = 1.5
"""How many times wider a wide step's crops are, so that large objects are seen whole."""

Subdivision = tuple[Tensor, list[Target]]
"""Crops (n, side, side, 3) that pass through the network together, and each stride's target."""
LocalBatch = list[Subdivision]
"""One process's part of a batch."""


@dataclass
class Batches(Dataset[LocalBatch]):
    """A data set whose item ``step`` is that step's batch, drawn from a folder of shards."""

    folder: Path
    spec: ModelSpec
    recipe: Recipe
    places: range
    """Which of each batch's crops to draw."""
    cache_bytes: int = 0

    @cached_property
    def sampler(self) -> CropSampler:
        """The source of crops. It is made late, in the process that uses it."""
        return CropSampler(Shards(self.folder, self.cache_bytes), self.spec, self.recipe)

    def __getitem__(self, step: int) -> LocalBatch:
        recipe, places, size = self.recipe, self.places, self.recipe.crop
        together = max(recipe.batch_size // recipe.subdivisions, 1)
        if recipe.wide_every and (step + 1) % recipe.wide_every == 0:
            places, together = places[::2], math.ceil(together / 2)
            size = math.floor(size * WIDE_CROP / 32) * 32
        seeds = ([recipe.seed, step, place] for place in places)
        crops = [self.sampler.draw(np.random.default_rng(seed), size) for seed in seeds]
        return [self._with_targets(crops[n : n + together]) for n in range(0, len(crops), together)]

    def _with_targets(self, crops: list[Crop]) -> Subdivision:
        layout, weights = self.spec.layout, class_weights(self.sampler.class_counts)
        aspects = self.sampler.aspects
        targets = [make_target(crops, layout, band, weights, aspects) for band in layout.bands]
        return torch.from_numpy(np.stack([crop.rgb for crop in crops])), targets
