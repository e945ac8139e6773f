"""What turns trained weights into a model that is ready to scan."""

from dataclasses import replace

import torch

from aerofield.models.spec import ModelSpec
from aerofield.net.fieldnet import FieldNet
from aerofield.runtime.int8_ranges import can_quantise, int8_ranges
from aerofield.training.data.batches import Batches
from aerofield.training.statistics import recompute_batch_norm

STATISTICS_BATCHES, RANGE_BATCHES = 40, 8
SHARPENING = 2.0
"""Our loss spares easy cells, which leaves empty land at 0.1 and a sure object at 0.7. Scaling the
logits brings scores nearer to odds, and lets a scan pass over nearly every cell."""


def finalize(net: FieldNet, batches: Batches) -> ModelSpec:
    """Change ``net`` in place, and return its spec with the int8 ranges."""
    spec, recipe = batches.spec, batches.recipe
    count = RANGE_BATCHES if recipe.keep_statistics else min(STATISTICS_BATCHES, recipe.steps)
    tiles = [crops for step in range(count) for crops, _ in batches[step]]
    if not recipe.keep_statistics:
        recompute_batch_norm(net, tiles)  # averaged weights have statistics of their own
    net.eval()
    sharpening = SHARPENING if spec.layout.has_edges else 1.0
    with torch.no_grad():
        for readout in net.readouts:
            for values in readout.parameters():
                values[: len(spec.layout.classes)] *= sharpening
    ranges = int8_ranges(net, tiles[:RANGE_BATCHES]) if can_quantise(net) else {}
    return replace(spec, sharpening=sharpening, int8_ranges=ranges)
