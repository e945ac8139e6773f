"""FieldNet in Torch, for CUDA and MPS. Only live cells come back to the host."""

import threading
from collections.abc import Sequence
from itertools import pairwise, starmap

import numpy as np
import torch
from numpy.typing import NDArray

from aerofield.boxes import Floats, Ints
from aerofield.models.calibration import scalar_logit
from aerofield.models.modelfile import Model
from aerofield.net.fieldnet import build_net
from aerofield.net.inference import InferenceNet
from aerofield.runtime.base import Tile, pad_batch
from aerofield.runtime.devices import Device
from aerofield.runtime.readout import readouts
from aerofield.tiling.mosaic import Cells

GPU_BATCH = 16


class TorchRuntime:
    def __init__(self, model: Model, device: Device, batch: int) -> None:
        self._device = torch.device(device.name.removeprefix("torch-"))
        self._is_half = device.precision == "fp16"
        net = InferenceNet(build_net(model), model.spec.layout).eval()
        self._net = net.to(self._device).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._readouts = readouts(model)
        self._turn = threading.Lock()
        self.batch_size = batch * (1 if self._device.type == "cpu" else GPU_BATCH)

    def predict(self, tiles: Sequence[Tile], floor: float) -> list[list[Cells]]:
        found: list[list[Cells]] = [[] for _ in tiles]
        for readout, (places, features) in zip(
            self._readouts, self._live(tiles, floor), strict=True
        ):
            ends = np.searchsorted(places[:, 0], np.arange(len(tiles) + 1))
            for strides, own in zip(found, starmap(slice, pairwise(ends)), strict=True):
                _, rows, cols, planes = places[own].T
                strides.append(readout.cells(planes, rows, cols, features[own]))
        return found

    @torch.inference_mode()
    def _live(self, tiles: Sequence[Tile], floor: float) -> list[tuple[Ints, Floats]]:
        """Per stride, the live cells' tile, row, column and class; and their features."""
        live, strides = [], len(self._readouts)
        with self._turn:
            outputs = self._run([tile.rgb for tile in tiles])
            for logits, features in zip(outputs[:strides], outputs[strides:], strict=True):
                places = (logits[: len(tiles)] > scalar_logit(floor)).nonzero()
                chosen = features[places[:, 0], places[:, 1], places[:, 2]]
                live.append((places.cpu().numpy(), chosen.cpu().numpy()))
        return live

    @torch.inference_mode()
    def predict_centres(self, pictures: Sequence[NDArray[np.uint8]], planes: Ints) -> Cells:
        with self._turn:
            features = self._run(pictures)[-1][: len(pictures)].cpu().numpy()
        return self._readouts[-1].predict_centres(planes, features)

    def _run(self, pictures: Sequence[NDArray[np.uint8]]) -> list[torch.Tensor]:
        batch = torch.from_numpy(pad_batch(pictures, self.batch_size))
        with torch.autocast(self._device.type, torch.float16, self._is_half):
            return list(self._net(batch.to(self._device)))
