"""Taking the batch norms out of a network, while keeping what it computes."""

from collections.abc import Iterable
from contextlib import ExitStack

import torch
from timm.layers import BatchNormAct2d, Conv2dSame
from torch import Tensor, nn

from aerofield.net.wiring import PROBE_SIDE, BatchNorm, eval_mode, trace_wiring

LINEAR_IN_WEIGHTS = (nn.Conv2d, Conv2dSame)
"""Other subclasses may standardise their weights, which undoes whatever is folded into them."""


class ScaleAndShift(nn.Module):
    """What is left of a batch norm that has no convolution of its own to fold into."""

    def __init__(self, scale: Tensor, shift: Tensor) -> None:
        super().__init__()
        self.scale, self.shift = nn.Parameter(scale), nn.Parameter(shift)

    def forward(self, features: Tensor) -> Tensor:
        shape = (-1, *[1] * (features.ndim - 2))
        return features * self.scale.view(shape) + self.shift.view(shape)


@torch.no_grad()
def fold_batch_norms(net: nn.Module, untrained: Iterable[nn.Module]) -> None:
    """Change ``net`` in place. The parts that are ``untrained`` have no statistics yet."""
    _measure_scales(net, untrained)
    pairs = trace_wiring(net).norms.items()
    convs = {norm: conv for conv, norm in pairs if type(conv) in LINEAR_IN_WEIGHTS}
    for name, norm in list(net.named_modules()):
        if not isinstance(norm, BatchNorm):
            continue
        scale, shift = _as_line(norm)
        left = [norm.drop, norm.act] if isinstance(norm, BatchNormAct2d) else []
        if conv := convs.get(norm):
            conv.weight *= scale[:, None, None, None]
            conv.bias = nn.Parameter(shift if conv.bias is None else conv.bias * scale + shift)
        else:
            left.insert(0, ScaleAndShift(scale, shift))
        net.set_submodule(name, nn.Sequential(*left))


def _as_line(norm: BatchNorm) -> tuple[Tensor, Tensor]:
    gain, offset = (norm.weight, norm.bias) if norm.affine else (1, 0)
    scale = gain * (norm.get_buffer("running_var") + norm.eps).rsqrt()
    return scale, offset - norm.get_buffer("running_mean") * scale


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
