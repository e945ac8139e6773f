"""Batch norm folding: taking the batch norms out of a network, with no change to its output."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack

import torch
from timm.layers import BatchNormAct2d, Conv2dSame
from torch import Tensor, nn

from aerofield.models.weights import batch_norm_scale
from aerofield.net.wiring import PROBE_SIDE, BatchNorm, eval_mode, trace_wiring

LINEAR_IN_WEIGHTS = (nn.Conv2d, Conv2dSame)
"""Other subclasses may standardise their weights, which undoes whatever is folded into them."""


class ScaleAndShift(nn.Module):
    """A per-channel affine map: a batch norm that has no convolution of its own to fold into."""

    def __init__(self, scale: Tensor, shift: Tensor) -> None:
        super().__init__()
        self.scale, self.shift = nn.Parameter(scale), nn.Parameter(shift)

    def forward(self, features: Tensor) -> Tensor:
        """Scale and shift features (n, channels, ...)."""
        shape = (-1, *[1] * (features.ndim - 2))
        return features * self.scale.view(shape) + self.shift.view(shape)


def foldable_norms(net: nn.Module) -> dict[nn.Conv2d, BatchNorm]:
    """Return the batch norms that can be folded, by the convolution that feeds each."""
    norms = trace_wiring(net).norms
    return {conv: norm for conv, norm in norms.items() if type(conv) in LINEAR_IN_WEIGHTS}


@torch.no_grad()
def fold_batch_norms(net: nn.Module, untrained: Sequence[nn.Module] = ()) -> None:
    """Fold each batch norm into the convolution before it, in place.

    The parts that are ``untrained`` have no statistics yet, and are given some from noise.
    """
    if untrained:
        _measure_scales(net, untrained)
    convs = {norm: conv for conv, norm in foldable_norms(net).items()}
    for name, norm in list(net.named_modules()):
        if not isinstance(norm, BatchNorm):
            continue
        mean, variance = norm.get_buffer("running_mean"), norm.get_buffer("running_var")
        gain, offset = (norm.weight, norm.bias) if norm.affine else (torch.ones_like(mean), 0)
        scale = batch_norm_scale(gain, variance, norm.eps)
        left = [norm.drop, norm.act] if isinstance(norm, BatchNormAct2d) else []
        if conv := convs.get(norm):
            conv.weight *= scale[:, None, None, None]
            bias = 0 if conv.bias is None else conv.bias
            conv.bias = nn.Parameter((bias - mean) * scale + offset)
        else:
            left.insert(0, ScaleAndShift(scale, offset - mean * scale))
        net.set_submodule(name, nn.Sequential(*left))


def _measure_scales(net: nn.Module, parts: Iterable[nn.Module]) -> None:
    """Have each batch norm bring noise to unit size, or a deep network starts dead or exploding.

    Means are left in: taking away those of noise would magnify, layer by layer, how images differ.
    """

    def measure(norm: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        power = inputs[0].square().mean()
        norm.get_buffer("running_var").fill_(power.where(power > 0, 1))

    with ExitStack() as hooks, eval_mode(net):
        for norm in (m for part in parts for m in part.modules() if isinstance(m, BatchNorm)):
            hooks.callback(norm.register_forward_pre_hook(measure).remove)
        net(255 * torch.rand(2, PROBE_SIDE, PROBE_SIDE, 3))
