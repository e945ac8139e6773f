"""The optimisers: Muon for convolutions that feed a batch norm, and AdamW for all else."""

import math
from collections.abc import Iterable
from concurrent.futures import Executor
from typing import Any

import torch
from torch import Tensor, nn

from aerofield.net.fieldnet import FieldNet
from aerofield.net.wiring import trace_wiring
from aerofield.training.recipe import Recipe

MOMENTUM = 0.93
NEWTON_SCHULZ, NEWTON_SCHULZ_STEPS = (3.4445, -4.7750, 2.0315), 5
"""The quintic iteration that Muon orthogonalises with."""
ADAM_BETAS, WEIGHT_DECAY = (0.9, 0.99), 0.01


class SphereMuon(torch.optim.Optimizer):
    """Muon (orthogonalised Nesterov momentum; Jordan et al., 2024) that keeps each weight's norm.

    The norm of a weight that feeds a batch norm means nothing. With it held, the learning rate is
    the angle by which the weight turns in a step, whatever scale it was pretrained at, and there
    is no weight decay to tune. ``torch.optim.Muon`` does not do that, and takes only matrices.
    """

    def __init__(
        self, groups: Iterable[dict[str, Any]], dtype: torch.dtype, pool: Executor
    ) -> None:
        super().__init__(groups, {})
        self.dtype, self.pool = dtype, pool

    def step(self, closure: None = None) -> None:  # type: ignore[override]
        """Update every weight, several at a time."""
        pairs = [(weight, group["lr"]) for group in self.param_groups for weight in group["params"]]
        list(self.pool.map(self._turn, *zip(*pairs, strict=True)))

    @torch.no_grad()
    def _turn(self, weight: Any, angle: float) -> None:
        if not (state := self.state[weight]):
            state["momentum"] = torch.zeros_like(weight)
        push = weight.grad.lerp(state["momentum"].lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM)
        rows = push.permute(0, 2, 3, 1)
        turn = _orthogonalise(rows.flatten(1).to(self.dtype)).float().reshape(rows.shape)
        length = weight.norm()
        weight -= turn.permute(0, 3, 1, 2) * (angle * length / (turn.norm() + 1e-12))
        weight *= length / weight.norm()


def _orthogonalise(matrix: Tensor) -> Tensor:
    """Bring a matrix's singular values near to 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalise(matrix.T).T
    a, b, c = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix


def make_optimizers(
    net: FieldNet, recipe: Recipe, dtype: torch.dtype, pool: Executor
) -> list[torch.optim.Optimizer]:
    """Share a network's weights out between Muon, which computes in ``dtype``, and AdamW.

    Each parameter group carries its greatest learning rate as ``peak_lr``.
    """
    normed = trace_wiring(net).norms
    muon_groups: list[dict[str, Any]] = []
    unnormed: list[dict[str, Any]] = []
    for parts, rate in (
        ([net.encoder], recipe.encoder_turn_rate),
        ([net.decoder, net.heads], recipe.turn_rate),
    ):
        layers = [
            layer
            for part in parts
            for layer in part.modules()
            if isinstance(layer, nn.Conv2d | nn.Linear) and layer.weight.requires_grad
        ]
        dense = [layer.weight for layer in layers if layer in normed and layer.groups == 1]
        muon_groups.append({"params": dense, "peak_lr": rate})
        # With no batch norm to absorb it, AdamW's usual step wrecks a wide layer. Weights are about
        # 1 / sqrt(fan-in) in size, so this step turns them by about the rate, as Muon would.
        unnormed += [
            {"params": [layer.weight], "peak_lr": rate / math.sqrt(layer.weight[0].numel())}
            for layer in layers
            if layer not in normed and layer not in net.readouts
        ]
    taken = {id(weight) for group in muon_groups + unnormed for weight in group["params"]}
    rest = [
        weight for weight in net.parameters() if weight.requires_grad and id(weight) not in taken
    ]
    groups = [{"params": rest, "peak_lr": recipe.learning_rate}, *unnormed]
    adam = torch.optim.AdamW(groups, betas=ADAM_BETAS, weight_decay=WEIGHT_DECAY, fused=True)
    if not any(group["params"] for group in muon_groups):
        return [adam]
    return [SphereMuon(muon_groups, dtype, pool), adam]
