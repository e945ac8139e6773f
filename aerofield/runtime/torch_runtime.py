"""Inference with Torch, for CUDA and MPS. Only live cells are copied back to the host."""

import threading
from collections.abc import Sequence
from itertools import pairwise, starmap

import numpy as np
import torch
from numpy.typing import NDArray

from aerofield.boxes import Floats, Ints
from aerofield.models.calibration import scalar_logit
from aerofield.models.modelfile import Model
from aerofield.net.fieldnet import InferenceNet, build_net
from aerofield.runtime.base import Tile, pad_batch
from aerofield.runtime.devices import Device
from aerofield.runtime.readout import readouts
from aerofield.tiling.mosaic import Cells

GPU_BATCH_PIXELS, MAX_GPU_BATCH = 4 * 416**2, 32
"""Every batch is padded to one size, so a large one is mostly black on all but large scenes."""


def gpu_batch_size(side: int) -> int:
    """Return how many images of ``side`` pixels a GPU takes at once.

    >>> gpu_batch_size(96), gpu_batch_size(416), gpu_batch_size(4096)
    (32, 4, 1)
    """
    return min(max(GPU_BATCH_PIXELS // side**2, 1), MAX_GPU_BATCH)


class TorchRuntime:
    """A ``ChipRuntime`` on one Torch device, which runs one batch at a time."""

    def __init__(self, model: Model, device: Device, batch_size: int) -> None:
        self._device = torch.device(device.name.removeprefix("torch-"))
        self._is_half = device.precision == "fp16"
        net = InferenceNet(build_net(model)).eval()
        self._net = net.to(self._device).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._readouts = readouts(model)
        self._lock = threading.Lock()
        self.batch_size = batch_size

    def predict(self, tiles: Sequence[Tile], floor: float) -> list[list[Cells]]:
        """Return, per tile and stride, the cells whose Center Field is above ``floor``."""
        found: list[list[Cells]] = [[] for _ in tiles]
        for readout, (places, features) in zip(
            self._readouts, self._live(tiles, floor), strict=True
        ):
            ends = np.searchsorted(places[:, 0], np.arange(len(tiles) + 1))
            for strides, part in zip(found, starmap(slice, pairwise(ends)), strict=True):
                _, rows, cols, class_ids = places[part].T
                strides.append(readout.cells(class_ids, rows, cols, features[part]))
        return found

    @torch.inference_mode()
    def _live(self, tiles: Sequence[Tile], floor: float) -> list[tuple[Ints, Floats]]:
        """Return, per stride, the live cells' tile, row, column and class (n, 4), and features."""
        live, strides = [], len(self._readouts)
        with self._lock:
            outputs = self._run([tile.rgb for tile in tiles])
            for logits, features in zip(outputs[:strides], outputs[strides:], strict=True):
                places = (logits[: len(tiles)] > scalar_logit(floor)).nonzero()
                chosen = features[places[:, 0], places[:, 1], places[:, 2]]
                live.append((places.cpu().numpy(), chosen.cpu().numpy()))
        return live

    @torch.inference_mode()
    def predict_centres(self, images: Sequence[NDArray[np.uint8]], class_ids: Ints) -> Cells:
        """Return the centre cell of each chip, in its own class."""
        with self._lock:
            features = self._run(images)[-1][: len(images)].cpu().numpy()
        return self._readouts[-1].predict_centres(class_ids, features)

    def _run(self, images: Sequence[NDArray[np.uint8]]) -> list[torch.Tensor]:
        batch = torch.from_numpy(pad_batch(images, self.batch_size))
        with torch.autocast(self._device.type, torch.float16, self._is_half):
            return list(self._net(batch.to(self._device)))
