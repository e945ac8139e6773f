"""What makes trained weights ready to scan: batch norm statistics, sharpening and int8 ranges."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from aerofield.models.modelfile import Model
from aerofield.net.fieldnet import FieldNet, pack_model
from aerofield.net.wiring import BatchNorm
from aerofield.runtime.int8_ranges import can_quantise, int8_ranges
from aerofield.training.data.batches import Batches

STATISTICS_BATCHES, RANGE_BATCHES = 40, 8
SHARPENING = 2.0
"""A focal loss spares easy cells, which leaves empty land at 0.1 and a sure object at 0.7. Scaling
the logits brings scores nearer to probabilities, and lets a scan pass over nearly every cell."""
DEAD_VARIANCE = 1e-3
"""A channel is dead if its variance is under this fraction of its layer's median."""


def blend_weights(net: FieldNet, start: FieldNet, fraction: float) -> None:
    """Move ``net``'s weights a fraction of the way back to ``start``'s, in place.

    This is WiSE-FT (Wortsman et al., 2022): the average keeps most of what fine-tuning learnt, and
    much of what it forgot.
    """
    start_weights = start.state_dict()
    for name, weights in net.state_dict().items():
        if weights.is_floating_point():
            weights.lerp_(start_weights[name], fraction)


def finalize(name: str, net: FieldNet, batches: Batches) -> Model:
    """Make a model of a network that was trained on ``batches``. ``net`` is changed in place."""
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
    return pack_model(name, replace(spec, sharpening=sharpening, int8_ranges=ranges), net)


@torch.no_grad()
def recompute_batch_norm(net: nn.Module, batches: Sequence[Tensor]) -> None:
    """Measure each batch norm's mean and variance anew, over these batches of inputs.

    Unlike Torch's ``update_bn``, it keeps new imagery from blowing a quiet channel up. In
    training, a channel that seldom fires is divided by the spread of the batch in which it does.
    Divided by its mean spread, which is next to nothing, it would swamp all the others.
    """
    norms = [module for module in net.modules() if isinstance(module, BatchNorm)]
    seen: list[list[Tensor]] = [[] for _ in norms]
    for norm in norms:
        norm.momentum = 1
    net.train()
    for tiles in batches if norms else ():
        net(tiles)
        for norm, own in zip(norms, seen, strict=True):
            own.append(torch.stack([norm.get_buffer(f"running_{n}") for n in ("mean", "var")]))
    net.eval()
    for norm, own in zip(norms, seen, strict=True):
        means, variances = torch.stack(own).unbind(1)
        norm.get_buffer("running_mean").copy_(means.mean(0))
        norm.get_buffer("running_var").copy_(_safe_variance(variances))


def _safe_variance(variances: Tensor) -> Tensor:
    """From (batches, channels) to (channels,)."""
    mean = variances.mean(0)
    when_firing = variances.square().mean(0) / mean.clamp(min=1e-20)
    safe = torch.where(when_firing > 2 * mean, when_firing, mean)
    return torch.where(mean < DEAD_VARIANCE * mean.median(), mean.median(), safe)
