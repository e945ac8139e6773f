"""The crops for each step. They depend on the seed and the step alone, so a run can resume."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from aerofield.fields.layout import FieldLayout
from aerofield.net.losses import Target
from aerofield.training.recipe import Recipe
from aerofield.training.sampling import CropSampler
from aerofield.training.shards import Shards
from aerofield.training.targets import class_weights, make_target

Share = tuple[Tensor, list[Target]]
"""Some or all of a batch's crops, with their target at each stride."""


@dataclass
class Batches(Dataset[Share]):
    folder: Path
    layout: FieldLayout
    recipe: Recipe
    places: range
    """Which of each batch's crops to draw."""
    cache_bytes: int

    @cached_property
    def sampler(self) -> CropSampler:
        """Opened late, so that each process has its own files."""
        return CropSampler(Shards(self.folder, self.cache_bytes), self.layout, self.recipe.crop)

    def __getitem__(self, step: int) -> Share:
        seeds = ([self.recipe.seed, step, place] for place in self.places)
        crops = [self.sampler.draw(np.random.default_rng(seed)) for seed in seeds]
        weights = class_weights(self.sampler.class_counts)
        targets = [make_target(crops, self.layout, band, weights) for band in self.layout.bands]
        return torch.from_numpy(np.stack([crop.rgb for crop in crops])), targets
