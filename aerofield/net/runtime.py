"""What runs a model on tiles."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from aerofield.fields.layout import VOTE_CHANNELS
from aerofield.net.devices import Device
from aerofield.net.modelfile import Model
from aerofield.tiling.grid import Span
from aerofield.tiling.mosaic import Cells

_NO_PLACES, _NO_VOTES = np.empty(0, np.int64), np.empty((0, VOTE_CHANNELS), np.float32)
NO_CELLS = Cells(_NO_PLACES, _NO_PLACES, _NO_PLACES, _NO_VOTES[:, 0], _NO_VOTES)


class Tile(NamedTuple):
    rgb: NDArray[np.uint8]
    span: Span
    reduction: int


class Runtime(Protocol):
    batch_size: int

    def live_cells(self, tiles: Sequence[Tile], floor: float) -> list[list[Cells]]:
        """Per tile and stride, the cells whose Center Field is above ``floor``. Thread-safe."""


def load_runtime(model: Model, device: Device, tile: int, cores: int) -> Runtime:
    if device.name == "cpu":
        from aerofield.net.openvino_runtime import OpenVinoRuntime

        return OpenVinoRuntime(model, device.precision, tile, cores)
    from aerofield.net.torch_runtime import TorchRuntime

    return TorchRuntime(model, device)


@lru_cache(16)
def live_limits(classes: int, channels: int, floor: float, cols: int) -> NDArray[np.float32]:
    """What each value in a row of a field must exceed to be live. A vote never is."""
    limits = np.full((cols, channels), np.inf, np.float32)
    limits[:, :classes] = math.log(floor / (1 - floor))
    return limits.ravel()


def gather_cells(
    field: Any, live: Any, vote_channels: Any, to_host: Callable[[Any], NDArray[Any]] = np.asarray
) -> list[Cells]:
    """Pick the ``live`` flat places out of a batch of fields, in NumPy or on a Torch device."""
    count, rows, cols, channels = field.shape
    if not len(live):
        return [NO_CELLS] * count
    values, planes = field.reshape(-1), live % channels
    votes = to_host(values[(live - planes)[:, None] + vote_channels[planes]])
    heights = 1 / (1 + np.exp(-to_host(values[live])))
    images, *place, planes = np.unravel_index(to_host(live), (count, rows, cols, channels))
    cells = Cells(planes, place[0], place[1], heights, votes)
    if count == 1:
        return [cells]
    ends = np.searchsorted(images, np.arange(count + 1))
    return [cells.take(slice(ends[n], ends[n + 1])) for n in range(count)]
