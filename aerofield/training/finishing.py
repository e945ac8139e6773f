"""What turns trained weights into a model that is ready to scan."""

from dataclasses import replace
from pathlib import Path

import torch
from torch.optim.swa_utils import update_bn

from aerofield.net.calibration import int8_ranges
from aerofield.net.fieldnet import FieldNet
from aerofield.net.spec import DEFAULT_THRESHOLD, ModelSpec
from aerofield.training.batches import Batches
from aerofield.training.recipe import Recipe

STATISTICS_BATCHES, RANGE_BATCHES = 40, 8
SHARPENING = 2.0
"""The loss spares easy cells, which leaves empty land at 0.1 and a sure object at 0.7. Scaling the
logits brings scores nearer to odds, and lets a scan pass over nearly every cell."""


def finish(net: FieldNet, spec: ModelSpec, shards: Path, recipe: Recipe) -> ModelSpec:
    """Change ``net`` in place, and return ``spec`` with its thresholds and int8 ranges."""
    batches = Batches(shards, spec.layout, recipe, range(recipe.batch_size), cache_bytes=0)
    count = min(STATISTICS_BATCHES, recipe.steps)
    tiles = [batches[step][0] for step in range(count)]
    update_bn(tiles, net)  # averaged weights have statistics of their own
    net.eval()
    with torch.no_grad():
        for head in net.heads:
            for values in head[-1].parameters():  # type: ignore[index]
                values[: len(spec.layout.classes)] *= SHARPENING
    thresholds = {
        name: recipe.thresholds.get(name, DEFAULT_THRESHOLD) for name in spec.layout.names
    }
    return replace(spec, thresholds=thresholds, int8_ranges=int8_ranges(net, tiles[:RANGE_BATCHES]))
