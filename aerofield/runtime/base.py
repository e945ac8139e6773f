"""What runs a model on tiles."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from aerofield.boxes import Ints
from aerofield.fields.layout import VOTE_CHANNELS
from aerofield.tiling.grid import PixelBounds
from aerofield.tiling.mosaic import Cells

_NO_PLACES, _NO_VOTES = np.empty(0, np.int64), np.empty((0, VOTE_CHANNELS), np.float32)
NO_CELLS = Cells(_NO_PLACES, _NO_PLACES, _NO_PLACES, _NO_VOTES[:, 0], _NO_VOTES)


class Tile(NamedTuple):
    rgb: NDArray[np.uint8]
    span: PixelBounds
    reduction: int


class Runtime(Protocol):
    batch_size: int

    def predict(self, tiles: Sequence[Tile], floor: float) -> list[list[Cells]]:
        """Per tile and stride, the cells whose Center Field is above ``floor``. Thread-safe."""


class ChipRuntime(Runtime, Protocol):
    def predict_centres(self, pictures: Sequence[NDArray[np.uint8]], planes: Ints) -> Cells:
        """Each picture's middle cell at the coarsest stride, alive or not. Thread-safe."""


def pad_batch(pictures: Sequence[NDArray[np.uint8]], size: int) -> NDArray[np.uint8]:
    """Kernels chosen for another size would round differently."""
    batch = np.zeros((size, *pictures[0].shape), np.uint8)
    np.stack(pictures, out=batch[: len(pictures)])
    return batch
