"""Preparing a trained network for int8: whether it suits, and its activations' ranges."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import ExitStack
from copy import deepcopy
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from aerofield.errors import ModelError
from aerofield.models.spec import ModelSpec
from aerofield.net.fieldnet import FieldNet, pack_model
from aerofield.net.wiring import PROBE_SIDE
from aerofield.runtime.graph import float_graph
from aerofield.runtime.quantize import is_plain

RANGE_QUANTILE = 0.9
"""The fraction of crops that a range must hold. The rare outlier is cheaper clipped."""


def can_quantise(net: FieldNet) -> bool:
    """Return whether a trained network can run in int8. The network is left as it was."""
    model = pack_model("trained", ModelSpec(net.layout, net.config), deepcopy(net).cpu())
    try:
        return is_plain(float_graph(model, PROBE_SIDE, batch=1).graph)
    except ModelError:
        return False


@torch.no_grad()
def int8_ranges(net: nn.Module, batches: Iterable[Tensor]) -> dict[str, list[float]]:
    """Measure the least and greatest input of each convolution but the first, by its name.

    ``batches`` are tiles (n, height, width, 3).
    """
    extremes: dict[str, list[Tensor]] = defaultdict(list)

    def note(name: str, _: nn.Module, arguments: tuple[Tensor, ...]) -> None:
        inputs = arguments[0]
        extremes[name].append(torch.stack([-inputs.amin((1, 2, 3)), inputs.amax((1, 2, 3))], 1))

    with ExitStack() as hooks:
        for name, module in net.named_modules():
            if isinstance(module, nn.Conv2d):
                hooks.callback(module.register_forward_pre_hook(partial(note, name)).remove)
        for tiles in batches:
            net(tiles)
    del extremes[next(iter(extremes))]  # the first convolution takes the pixels' own bytes
    bounds = {
        name: np.quantile(torch.cat(seen).numpy(), RANGE_QUANTILE, axis=0) * [-1, 1]
        for name, seen in extremes.items()
    }
    return {name: pair.round(4).tolist() for name, pair in bounds.items()}
