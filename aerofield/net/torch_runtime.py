"""FieldNet in Torch, for CUDA and MPS. Only live cells come back to the host."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from aerofield.net.devices import Device
from aerofield.net.modelfile import Model
from aerofield.net.runtime import Tile, gather_cells, live_limits
from aerofield.tiling.mosaic import Cells

GPU_BATCH = 16


class TorchRuntime:
    def __init__(self, model: Model, device: Device) -> None:
        self._device = torch.device(device.name.removeprefix("torch-"))
        self._is_half = device.precision == "fp16"
        layout = model.spec.layout
        self._net = model.build().to(self._device).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._vote_channels = self._send(layout.vote_channels(np.arange(len(layout.classes))))
        self._turn = threading.Lock()
        self.batch_size = 1 if self._device.type == "cpu" else GPU_BATCH

    def _send(self, array: NDArray[Any]) -> torch.Tensor:
        return torch.from_numpy(array).to(self._device)

    @torch.inference_mode()
    def live_cells(self, tiles: Sequence[Tile], floor: float) -> list[list[Cells]]:
        # Always a full batch: kernels chosen for another size would round differently.
        batch = np.zeros((self.batch_size, *tiles[0].rgb.shape), np.uint8)
        np.stack([tile.rgb for tile in tiles], out=batch[: len(tiles)])
        strides, classes = [], len(self._vote_channels)
        with self._turn:
            with torch.autocast(self._device.type, torch.float16, self._is_half):
                fields = self._net(self._send(batch))
            for field in fields:
                field = field[: len(tiles)].float()
                limits = self._send(live_limits(classes, field.shape[3], floor, field.shape[2]))
                live = (field.flatten(2) > limits).flatten().nonzero()[:, 0]
                strides.append(gather_cells(field, live, self._vote_channels, _to_host))
        return [list(cells) for cells in zip(*strides, strict=True)]


def _to_host(tensor: torch.Tensor) -> NDArray[Any]:
    return tensor.cpu().numpy()
