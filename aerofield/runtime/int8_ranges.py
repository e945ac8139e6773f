"""Measuring the range of each convolution's input, for int8."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from torch import Tensor, nn


@contextmanager
def watch_convolutions(net: nn.Module, see: Callable[[str, Tensor], None]) -> Iterator[None]:
    """Call ``see`` with each convolution's name and input as the network runs."""
    with ExitStack() as hooks:
        for name, module in net.named_modules():
            if isinstance(module, nn.Conv2d):
                hook = module.register_forward_pre_hook(lambda _, x, name=name: see(name, x[0]))  # type: ignore[misc]
                hooks.callback(hook.remove)
        yield


@torch.no_grad()
def int8_ranges(net: nn.Module, batches: Iterable[Tensor]) -> dict[str, list[float]]:
    """The extremes that nine crops in ten stay within: the rare outlier is cheaper clipped."""
    extremes: dict[str, list[Tensor]] = defaultdict(list)

    def note(name: str, inputs: Tensor) -> None:
        extremes[name].append(torch.stack([-inputs.amin((1, 2, 3)), inputs.amax((1, 2, 3))], 1))

    with watch_convolutions(net, note):
        for tiles in batches:
            net(tiles)
    del extremes[next(iter(extremes))]  # the first convolution takes the pixels' own bytes
    return {
        name: (np.quantile(torch.cat(seen).numpy(), 0.9, axis=0) * [-1, 1]).round(4).tolist()
        for name, seen in extremes.items()
    }
