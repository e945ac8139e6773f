"""The training loop. It reads only shards, so it runs where GDAL is not installed."""

import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader
from tqdm import tqdm

from aerofield.net.fieldnet import FieldNet
from aerofield.parallel import usable_cores
from aerofield.training.data.batches import Batches, LocalBatch
from aerofield.training.data_parallel import GradientWorker, worker_count
from aerofield.training.init_weights import init_weights
from aerofield.training.trainer import Trainer

CHECKPOINT_SECONDS = 60
DECODED_BYTES = 4 << 30
CURVE_POINTS = 100

Curves = dict[str, list[float]]
"""The steps, then each loss at those steps."""


def fit(
    batches: Batches, checkpoint: Path, device: torch.device, progress: bool
) -> tuple[FieldNet, Curves]:
    """Train the network that ``batches`` are for, from the checkpoint if there is one."""
    recipe = batches.recipe
    torch.manual_seed(recipe.seed)
    net = init_weights(batches.spec, recipe, is_resuming=checkpoint.exists())
    cores = usable_cores()
    shares = worker_count(device, cores, recipe.batch_size)
    loaders = 0 if device.type == "cpu" else cores

    def feed(share: int, steps: range) -> Iterable[LocalBatch]:
        places = range(share, recipe.batch_size, shares)
        own = replace(batches, places=places, cache_bytes=DECODED_BYTES // max(loaders, shares))
        pin = device.type == "cuda"
        return DataLoader(own, None, sampler=steps, num_workers=loaders, pin_memory=pin)

    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        stack.callback(cv2.setNumThreads, cv2.getNumThreads())
        torch.set_num_threads(cores // shares)
        cv2.setNumThreads(0)
        pool = stack.enter_context(ThreadPoolExecutor(shares))
        trainer = Trainer(net, recipe, device, pool)
        if checkpoint.exists():
            trainer.restore(checkpoint)
        steps = range(trainer.steps_done, recipe.steps)
        hired = (trainer.spawn_worker(feed(share, steps)) for share in range(1, shares))
        helpers = [stack.enter_context(closing(helper)) for helper in hired]
        _run(trainer, feed(0, steps), helpers, checkpoint, progress)
    columns = np.reshape(trainer.history, (-1, 4)).T.tolist()
    return trainer.average.cpu(), dict(zip(("step", *trainer.loss_names), columns, strict=True))


def _run(
    trainer: Trainer,
    batches: Iterable[LocalBatch],
    helpers: list[GradientWorker],
    checkpoint: Path,
    progress: bool,
) -> None:
    saved_at, recent = time.monotonic(), []
    bar = tqdm(
        batches, f"Training on {trainer.device}", trainer.recipe.steps, initial=trainer.steps_done,
        unit="step", smoothing=0.005, mininterval=1, disable=not progress,
    )  # fmt: skip
    for batch in bar:
        recent.append(trainer.step(batch, helpers))
        if len(recent) >= trainer.recipe.steps / CURVE_POINTS:
            means = torch.stack(recent).mean(0).tolist()
            trainer.history.append([trainer.steps_done, *means])
            bar.set_postfix(dict(zip(trainer.loss_names, means, strict=True)), refresh=False)
            recent.clear()
        if time.monotonic() - saved_at > CHECKPOINT_SECONDS:
            trainer.save(checkpoint)
            saved_at = time.monotonic()
    trainer.save(checkpoint)
