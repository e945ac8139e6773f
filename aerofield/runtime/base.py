"""The interface of a runtime: what runs a model on tiles and on chips."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from aerofield.boxes import Ints
from aerofield.fields.layout import VOTE_CHANNELS
from aerofield.tiling.grid import PixelBounds
from aerofield.tiling.mosaic import Cells

GRAPH_VERSION = 3
"""Part of every cache key. Raise it when the exported or quantised graph changes."""

_NO_PLACES, _NO_VOTES = np.empty(0, np.int64), np.empty((0, VOTE_CHANNELS), np.float32)
NO_CELLS = Cells(_NO_PLACES, _NO_PLACES, _NO_PLACES, _NO_VOTES[:, 0], _NO_VOTES)


class Tile(NamedTuple):
    """One input of the network."""

    rgb: NDArray[np.uint8]
    """(side, side, 3)"""
    span: PixelBounds
    """Where it lies, in the pixels of its pass."""
    reduction: int


class Runtime(Protocol):
    """Runs a model on up to ``batch_size`` tiles a call, from any number of threads."""

    batch_size: int

    def predict(self, tiles: Sequence[Tile], floor: float) -> list[list[Cells]]:
        """Return, per tile and stride, the cells whose Center Field is above ``floor``."""


class ChipRuntime(Runtime, Protocol):
    """A runtime that also serves the second stage, which reads one cell of each chip."""

    def predict_centres(self, images: Sequence[NDArray[np.uint8]], class_ids: Ints) -> Cells:
        """Return the centre cell of each chip (side, side, 3), at the coarsest stride.

        ``class_ids`` (n,) says which class to read in each.
        """


def pad_batch(images: Sequence[NDArray[np.uint8]], size: int) -> NDArray[np.uint8]:
    """Stack images, and fill the batch up to ``size`` with black ones.

    The size never varies, since kernels chosen for another would round differently, and a result
    would then depend on how the work was divided.
    """
    batch = np.zeros((size, *images[0].shape), np.uint8)
    np.stack(images, out=batch[: len(images)])
    return batch
