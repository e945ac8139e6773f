"""One step of training, and the state that a run carries from one step to the next."""

import copy
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from aerofield.files import atomic_write
from aerofield.net.fieldnet import FieldNet
from aerofield.net.losses import Target, field_losses
from aerofield.net.paper_losses import paper_losses
from aerofield.training.data.batches import LocalBatch
from aerofield.training.data_parallel import GradientWorker
from aerofield.training.optimizer import make_optimizers
from aerofield.training.recipe import Recipe

AVERAGE_OVER_STEPS = 400


class Float32Conv(nn.Conv2d):
    """oneDNN's bf16 backward pass is ten times slower for strided or 5x5 depthwise kernels."""

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=False):
            return super().forward(features.float()).to(features.dtype)


def training_dtype(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if is_native else torch.float32


class Trainer:
    def __init__(
        self,
        net: FieldNet,
        recipe: Recipe,
        device: torch.device,
        pool: Executor,
    ) -> None:
        self.recipe, self.device, self.dtype = recipe, device, training_dtype(device)
        self.net = net.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.net.train(not recipe.keep_statistics)
        self.average: FieldNet = copy.deepcopy(self.net).eval()
        """The running mean of the weights: the model that is saved."""
        if recipe.pretrained:
            net.freeze_stem()
        self.optimizers = make_optimizers(self.net, recipe, self.dtype, pool)
        self.steps_done = 0
        self.history: list[list[float]] = []
        """Rows of a step, and the mean losses since the row before."""
        middle = "edge" if net.layout.has_edges else "softmax"
        self.loss_names = ("centre", middle, "direction")
        self._losses: Callable[[Tensor, Target], Tensor] = (
            field_losses
            if net.layout.has_edges
            else partial(paper_losses, has_softmax=net.layout.has_softmax)
        )
        weights = [getattr(recipe, f"{name}_weight") for name in self.loss_names]
        self._balance = torch.tensor(weights, dtype=torch.float32, device=device)
        self._tracked = [
            [value for value in model.state_dict().values() if value.is_floating_point()]
            for model in (self.average, self.net)
        ]
        for conv in self.net.modules():
            is_depthwise = device.type == "cpu" and type(conv) is nn.Conv2d and conv.groups > 1
            if is_depthwise and (conv.stride != (1, 1) or conv.kernel_size != (3, 3)):
                conv.__class__ = Float32Conv
        self._weights = [weight for weight in net.parameters() if weight.requires_grad]

    def spawn_worker(self, shares: Iterable[LocalBatch]) -> GradientWorker:
        """Start a process that works on these shares, with the same weights as this one."""
        for weight in self._weights:
            weight.share_memory_()
        return GradientWorker(self._gradients, shares, [self._balance, *self._weights])

    def _gradients(self, share: LocalBatch) -> list[Tensor]:
        """The share's losses, then their gradient for each weight."""
        totals = self._gradients_of(*share[0])
        for subdivision in share[1:]:
            totals = list(torch._foreach_add(totals, self._gradients_of(*subdivision)))
        return totals

    def _gradients_of(self, tiles: Tensor, targets: list[Target]) -> list[Tensor]:
        with torch.autocast(self.device.type, torch.bfloat16, self.dtype == torch.bfloat16):
            fields = self.net(tiles.to(self.device, non_blocking=True))
        per_stride = [
            self._losses(
                field, Target(*(part.to(self.device, non_blocking=True) for part in target))
            )
            for field, target in zip(fields, targets, strict=True)
        ]
        losses = torch.stack(per_stride).sum(0) / self.recipe.batch_size
        return [losses.detach(), *torch.autograd.grad(losses @ self._balance, self._weights)]

    def step(self, share: LocalBatch, helpers: Sequence[GradientWorker] = ()) -> Tensor:
        """Learn from a batch, and return its three losses per crop."""
        for helper in helpers:
            helper.begin()
        totals = self._gradients(share)
        for helper in helpers:
            torch._foreach_add_(totals, helper.result())
        losses, *gradients = totals
        for weight, gradient in zip(self._weights, gradients, strict=True):
            weight.grad = torch.empty_like(weight).copy_(gradient)
        # Every batch pushes equally hard, however crowded its crops.
        nn.utils.clip_grad_norm_(self._weights, 1.0, foreach=self.device.type != "mps")
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = group["peak_lr"] * self.recipe.rate_factor(self.steps_done)
            optimizer.step()
            optimizer.zero_grad()
        self.steps_done += 1
        pull = max(1 / AVERAGE_OVER_STEPS, min(1, 10 / self.steps_done))
        torch._foreach_lerp_(self._tracked[0], self._tracked[1], pull)
        return losses

    def save(self, path: Path) -> None:
        tensors = self._models().state_dict()
        for number, optimizer in enumerate(self.optimizers):
            for weight, state in optimizer.state_dict()["state"].items():
                tensors |= {f"optimizer.{number}.{weight}.{k}": v for k, v in state.items()}
        with atomic_write(path) as draft:
            packed = {name: tensor.contiguous() for name, tensor in tensors.items()}
            progress = {"steps_done": self.steps_done, "history": self.history}
            save_file(packed | {name: torch.tensor(part) for name, part in progress.items()}, draft)

    def restore(self, path: Path) -> None:
        states: list[dict[int, dict[str, Tensor]]] = [{} for _ in self.optimizers]
        weights = {}
        tensors = load_file(path)
        self.steps_done = int(tensors.pop("steps_done"))
        self.history = tensors.pop("history").tolist()
        for name, tensor in tensors.items():
            if not name.startswith("optimizer."):
                weights[name] = tensor
                continue
            _, number, weight, key = name.split(".")
            if tensor.ndim == 4:  # the fused optimizer needs its state laid out as the weights
                tensor = tensor.to(memory_format=torch.channels_last)
            states[int(number)].setdefault(int(weight), {})[key] = tensor.clone()
        self._models().load_state_dict(weights)
        for optimizer, state in zip(self.optimizers, states, strict=True):
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})

    def _models(self) -> nn.Module:
        return nn.ModuleDict({"net": self.net, "average": self.average})
