"""The training loop: gradient steps, the moving average of the weights, and checkpoints.

It reads only shards, so it runs where GDAL is not installed.
"""

import copy
import io
import logging
import pickle
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn
from torch.utils.data import DataLoader

from aerofield.errors import ModelError
from aerofield.files import atomic_write
from aerofield.models.modelfile import Model
from aerofield.net.fieldnet import FieldNet
from aerofield.net.losses import Target, field_losses
from aerofield.net.paper_losses import paper_losses
from aerofield.parallel import usable_cores
from aerofield.progress import progress_bar
from aerofield.training.data.batches import Batches, LocalBatch
from aerofield.training.data_parallel import GradientWorker, process_count, shared_copy
from aerofield.training.init_weights import init_weights
from aerofield.training.optimizer import make_optimizers
from aerofield.training.recipe import Recipe

log = logging.getLogger(__name__)

EMA_STEPS = 400
"""The time constant of the weights' exponential moving average (EMA)."""
EMA_WARM_UP = 10
"""Early on, the average covers only the last one in this many of the steps so far."""
MAX_GRADIENT_NORM = 1.0
"""Clipping to this makes every batch push equally hard, however crowded its crops."""
CHECKPOINT_SECONDS = 60
CACHE_BYTES = 4 << 30
"""For decoded blocks, in all processes together."""
MAX_LOADERS = 16
CURVE_POINTS = 100

Curves = dict[str, list[float]]
"""Under ``step`` some steps; under each loss's name, its mean since the step before."""


def train_network(
    batches: Batches, base: Model | None, checkpoint: Path, device: torch.device, progress: bool
) -> tuple[FieldNet, Curves]:
    """Train the network that ``batches`` are for, from the checkpoint if there is a sound one.

    Returns the moving average of the network, on the CPU, and its losses.
    """
    recipe, saved = batches.recipe, _read_checkpoint(checkpoint)
    torch.manual_seed(recipe.seed)
    net = init_weights(batches.spec, recipe, base, is_resuming=saved is not None)
    cores = usable_cores()
    processes = process_count(device, cores, recipe.batch_size)
    loaders = 0 if device.type == "cpu" else min(cores, MAX_LOADERS)

    with _threads(cores // processes), ExitStack() as stack:
        trainer = Trainer(net, recipe, device, stack.enter_context(ThreadPoolExecutor(processes)))
        if saved:
            trainer.load_state_dict(saved)
        steps = range(trainer.steps_done, recipe.steps)
        parts = (load_batches(batches, steps, n, processes, loaders) for n in range(processes))
        own, *others = parts
        workers = [stack.enter_context(closing(trainer.spawn_worker(part))) for part in others]
        _run_steps(trainer, own, workers, checkpoint, progress)
    return trainer.ema.cpu(), trainer.curves


def load_batches(
    batches: Batches, steps: range, process: int, processes: int, loaders: int
) -> Iterator[LocalBatch]:
    """Yield one process's part of each step's batch, drawn by ``loaders`` others, if any."""
    own = replace(
        batches,
        places=range(process, batches.recipe.batch_size, processes),
        cache_bytes=CACHE_BYTES // max(loaders, processes),
    )
    if not loaders:
        yield from (own[step] for step in steps)
        return
    # As bytes, batches come through a pipe. As tensors they would fill a container's /dev/shm.
    loader = DataLoader(own, None, sampler=steps, num_workers=loaders, collate_fn=pickle.dumps)
    yield from map(pickle.loads, loader)


@contextmanager
def _threads(count: int) -> Iterator[None]:
    """Give Torch so many threads for a while, and OpenCV none of its own."""
    torch_threads, opencv_threads = torch.get_num_threads(), cv2.getNumThreads()
    torch.set_num_threads(count)
    cv2.setNumThreads(0)
    try:
        yield
    finally:
        torch.set_num_threads(torch_threads)
        cv2.setNumThreads(opencv_threads)


def _run_steps(
    trainer: "Trainer",
    batches: Iterable[LocalBatch],
    workers: Sequence[GradientWorker],
    checkpoint: Path,
    progress: bool,
) -> None:
    total, saved_at, recent = trainer.recipe.steps, time.monotonic(), []
    title = f"Training on {trainer.device}"
    with progress_bar(batches, title, "step", total, progress, done=trainer.steps_done) as bar:
        for batch in bar:
            recent.append(trainer.step(batch, workers))
            if len(recent) >= total / CURVE_POINTS:
                bar.set_postfix(trainer.record(torch.stack(recent).mean(0)), refresh=False)
                recent.clear()
            if time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                _write_checkpoint(checkpoint, trainer)
                saved_at = time.monotonic()
    _write_checkpoint(checkpoint, trainer)


class Trainer:
    """A network with its optimisers and its moving average. ``pool`` runs Muon's layers."""

    def __init__(self, net: FieldNet, recipe: Recipe, device: torch.device, pool: Executor) -> None:
        self.recipe, self.device, self.dtype = recipe, device, _training_dtype(device)
        order = torch.contiguous_format if device.type == "mps" else torch.channels_last
        self.net = net.to(device, memory_format=order)  # type: ignore[call-overload]
        self.net.train(not recipe.keep_statistics)
        self.ema: FieldNet = copy.deepcopy(self.net).eval()
        """The exponential moving average of the weights: the model that is saved."""
        work_around_kernels(self.net, device)
        if recipe.pretrained:
            net.freeze_stem()
        self.optimizers = make_optimizers(self.net, recipe, self.dtype, pool)
        self.steps_done = 0
        self.loss_names = ("centre", "edge" if net.layout.has_edges else "softmax", "direction")
        self.curves: Curves = {name: [] for name in ("step", *self.loss_names)}
        self._losses: Callable[[Tensor, Target], Tensor] = (
            field_losses
            if net.layout.has_edges
            else partial(paper_losses, has_softmax=net.layout.has_softmax)
        )
        balance = [getattr(recipe, f"{name}_weight") for name in self.loss_names]
        self._loss_weights = torch.tensor(balance, dtype=torch.float32, device=device)
        self._weights = [weight for weight in net.parameters() if weight.requires_grad]
        self._averaged = _float_tensors(self.ema), _float_tensors(self.net)
        self._is_shared = False

    def spawn_worker(self, batches: Iterable[LocalBatch]) -> GradientWorker:
        """Fork a process that computes the gradients of these batches, with the same weights."""
        if not self._is_shared:
            for weight in self._weights:
                weight.data = shared_copy(weight)
            self._is_shared = True
        return GradientWorker(self.gradients, batches, [self._loss_weights, *self._weights])

    def gradients(self, batch: LocalBatch, workers: Sequence[GradientWorker] = ()) -> list[Tensor]:
        """The three losses per crop, then each weight's gradient, summed over all processes."""
        for worker in workers:
            worker.begin()
        totals = self._gradients_of(*batch[0])
        for subdivision in batch[1:]:
            totals = list(map(torch.add, totals, self._gradients_of(*subdivision)))
        for worker in workers:
            totals = list(map(torch.add, totals, worker.result()))
        return totals

    def _gradients_of(self, crops: Tensor, targets: list[Target]) -> list[Tensor]:
        with torch.autocast(self.device.type, torch.bfloat16, self.dtype == torch.bfloat16):
            fields = self.net(crops.to(self.device))
        per_stride = [
            self._losses(field, Target(*(part.to(self.device) for part in target)))
            for field, target in zip(fields, targets, strict=True)
        ]
        losses = torch.stack(per_stride).sum(0) / self.recipe.batch_size
        return [losses.detach(), *torch.autograd.grad(losses @ self._loss_weights, self._weights)]

    def step(self, batch: LocalBatch, workers: Sequence[GradientWorker] = ()) -> Tensor:
        """Take one optimiser step, and return the batch's three losses per crop."""
        losses, *gradients = self.gradients(batch, workers)
        for weight, gradient in zip(self._weights, gradients, strict=True):
            weight.grad = torch.empty_like(weight).copy_(gradient)  # fused AdamW needs its layout
        foreach = self.device.type != "mps"
        nn.utils.clip_grad_norm_(self._weights, MAX_GRADIENT_NORM, foreach=foreach)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = group["peak_lr"] * self.recipe.rate_factor(self.steps_done)
            optimizer.step()
            optimizer.zero_grad()
        self.steps_done += 1
        pull = max(1 / EMA_STEPS, min(1, EMA_WARM_UP / self.steps_done))
        get_ema_multi_avg_fn(decay=1 - pull)(*self._averaged, self.steps_done)
        return losses

    def record(self, losses: Tensor) -> dict[str, float]:
        """Add a point to the curves, and return its losses by name."""
        if not losses.isfinite().all():
            raise ModelError(
                f"The loss is no longer a number at step {self.steps_done}: "
                "lower the recipe's learning_rate, turn_rate and encoder_turn_rate"
            )
        point = dict(zip(self.loss_names, losses.tolist(), strict=True))
        for name, value in {"step": self.steps_done, **point}.items():
            self.curves[name].append(value)
        return point

    def state_dict(self) -> dict[str, Any]:
        """All that a run needs to carry on."""
        return {
            "net": self.net.state_dict(),
            "ema": self.ema.state_dict(),
            "optimizers": [optimizer.state_dict() for optimizer in self.optimizers],
            "steps_done": self.steps_done,
            "curves": self.curves,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Carry on from a ``state_dict``, which may come from another device."""
        self.net.load_state_dict(state["net"])
        self.ema.load_state_dict(state["ema"])
        for optimizer, own in zip(self.optimizers, state["optimizers"], strict=True):
            optimizer.load_state_dict(own)
        self.steps_done, self.curves = state["steps_done"], state["curves"]


def _float_tensors(net: nn.Module) -> list[Tensor]:
    return [t for t in net.state_dict(keep_vars=True).values() if t.is_floating_point()]


def _training_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the processor has instructions for it."""
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        # The public torch.cpu.get_capabilities is newer than the oldest Torch that we allow.
        is_native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if is_native else torch.float32


def work_around_kernels(net: nn.Module, device: torch.device) -> None:
    """Keep a network's layers away from the device's kernels that are slow or wrong."""
    for layer in net.modules():
        if device.type == "cpu" and type(layer) is nn.Conv2d and layer.groups > 1:
            # oneDNN's bf16 backward pass is ten times slower for other depthwise kernels.
            if layer.stride != (1, 1) or layer.kernel_size != (3, 3):
                layer.forward = partial(_forward_in_float32, layer)  # type: ignore[method-assign]
        elif device.type == "mps" and isinstance(layer, nn.BatchNorm2d):
            # Channels-last input gets wrong gradients: github.com/pytorch/pytorch/issues/175189
            layer.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous())


def _forward_in_float32(conv: nn.Conv2d, features: Tensor) -> Tensor:
    with torch.autocast("cpu", enabled=False):
        return nn.Conv2d.forward(conv, features.float()).to(features.dtype)


def _write_checkpoint(path: Path, trainer: Trainer) -> None:
    # Through memory, since Torch does not report a full disk as an OSError.
    torch.save(trainer.state_dict(), content := io.BytesIO())
    with atomic_write(path) as draft:
        draft.write_bytes(content.getbuffer())


def _read_checkpoint(path: Path) -> dict[str, Any] | None:
    """The saved state; None if there is none, or it is damaged."""
    if not path.exists():
        return None
    try:
        with zipfile.ZipFile(path) as archive:  # Torch writes checksums, but does not check them
            if archive.testzip() is None:
                return dict(torch.load(path, "cpu", weights_only=True))
    except Exception:  # either reader fails in many ways on a damaged archive
        log.debug("Cannot read %s", path, exc_info=True)
    log.warning("The checkpoint %s is damaged, so training starts again", path)
    return None
