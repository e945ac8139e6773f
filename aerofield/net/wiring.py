"""Finding which layer feeds which, by running a network: timm's follow no one pattern."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

BatchNorm = nn.BatchNorm1d | nn.BatchNorm2d
PROBE_SIDE = 64
"""The side in pixels of the tile that a trial run is given."""


class Wiring(NamedTuple):
    """What a trial run shows of a network's structure."""

    stem: nn.Conv2d | None
    """The first convolution to run."""
    norms: dict[nn.Conv2d, BatchNorm]
    """The convolutions whose output goes to a batch norm and nowhere else."""
    idle: list[nn.Parameter]
    """The weights that no gradient reaches."""


@contextmanager
def eval_mode(net: nn.Module) -> Iterator[None]:
    """Put ``net`` in evaluation mode for a while, so that its batch norms keep their statistics."""
    was_training = net.training
    net.eval()
    try:
        yield
    finally:
        net.train(was_training)


def trace_wiring(net: nn.Module) -> Wiring:
    """Read a network's structure off its autograd graph.

    ``net`` maps tiles (n, height, width, 3) to a list of tensors.
    """
    made: dict[nn.Conv2d, list[Any]] = defaultdict(list)
    normed_by: dict[Any, BatchNorm] = {}

    def note(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if isinstance(layer, nn.Conv2d):
            made[layer].append(output.grad_fn)
        elif isinstance(layer, BatchNorm):
            normed_by[inputs[0].grad_fn] = layer

    device = next(net.parameters()).device
    tiles = torch.zeros((1, PROBE_SIDE, PROBE_SIDE, 3), device=device, requires_grad=True)
    with ExitStack() as hooks, eval_mode(net), torch.enable_grad():
        for layer in net.modules():
            hooks.callback(layer.register_forward_hook(note).remove)
        uses = _count_uses(net(tiles))
    norms = {
        conv: normed_by[step]
        for conv, (step, *again) in made.items()
        if step in normed_by and uses[step] == 1 and not again
    }
    reached = {id(step.variable) for step in uses if hasattr(step, "variable")}
    idle = [weight for weight in net.parameters() if id(weight) not in reached]
    return Wiring(next(iter(made), None), norms, idle)


def _count_uses(outputs: list[Tensor]) -> Counter[Any]:
    """Count how often the result of each step in the autograd graph is used."""
    uses: Counter[Any] = Counter()
    waiting: list[Any] = [output.grad_fn for output in outputs]
    while waiting:
        if (step := waiting.pop()) is not None:
            uses[step] += 1
            if uses[step] == 1:
                waiting.extend(source for source, _ in step.next_functions)
    return uses
