"""The batch norms' statistics for scanning."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from aerofield.net.wiring import BatchNorm

SILENT = 1e-3
"""A channel never spoke if its variance is under this share of its layer's median."""


@torch.no_grad()
def recompute_batch_norm(net: nn.Module, batches: Sequence[Tensor]) -> None:
    """Measure them anew, so that imagery unlike the batches cannot blow a quiet channel up.

    In training, a channel that seldom fires is divided by the spread of the batch in which it
    does. Divided by its mean spread, which is next to nothing, it would swamp all the others.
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
    mean = variances.mean(0)
    when_firing = variances.square().mean(0) / mean.clamp(min=1e-20)
    safe = torch.where(when_firing > 2 * mean, when_firing, mean)
    return torch.where(mean < SILENT * mean.median(), mean.median(), safe)
