"""The network's last layer. It is linear, so a scan applies it only where something is alive."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aerofield.boxes import Floats, Ints
from aerofield.fields.layout import FRONT, VOTE_CHANNELS, FieldLayout
from aerofield.models.calibration import sigmoid
from aerofield.models.modelfile import Model
from aerofield.tiling.mosaic import Cells

LOGIT_STEP, ZERO_LOGIT = 1 / 32, 200
"""In int8 a logit leaves the network as a byte. That only says whether the cell is alive."""
CELLS_AT_ONCE = 32
"""BLAS shares a larger product among threads, and then rounds it by how many it has."""


@dataclass(frozen=True)
class Readout:
    """From the features of one stride to its fields."""

    weights: Floats
    """(features, channels)"""
    bias: Floats
    layout: FieldLayout

    @cached_property
    def _vote_channels(self) -> Ints:
        return self.layout.vote_channels(np.arange(len(self.layout.classes)))

    def _fields(self, features: NDArray[Any], together: int) -> Floats:
        count, width = features.shape
        padded = np.zeros((count + -count % together, width), np.float32)
        padded[:count] = features
        products = padded.reshape(-1, together, width) @ self.weights
        return np.asarray(products.reshape(-1, len(self.bias))[:count] + self.bias)

    def cells(self, planes: Ints, rows: Ints, cols: Ints, features: NDArray[Any]) -> Cells:
        return self._cells(planes, rows, cols, self._fields(features, CELLS_AT_ONCE))

    def _cells(self, planes: Ints, rows: Ints, cols: Ints, fields: Floats) -> Cells:
        each = np.arange(len(rows))
        votes = fields[each[:, None], self._vote_channels[planes]]
        if not self.layout.has_edges:
            fronts, votes = votes, np.zeros((len(rows), VOTE_CHANNELS), np.float32)
            votes[:, FRONT] = fronts
        logits = fields[each, planes]
        if not self.layout.has_softmax:
            return Cells(planes, rows, cols, sigmoid(logits), votes)
        rivals = fields[:, [*range(len(self.layout.classes)), -1]]
        heights = np.exp(logits - np.logaddexp.reduce(rivals, axis=1)).clip(1e-9)
        return Cells(planes, rows, cols, heights, votes)

    def predict_centres(self, planes: Ints, features: NDArray[Any]) -> Cells:
        """The middle cell of each of (n, rows, cols, features), in its own plane."""
        middle = np.full(len(planes), features.shape[1] // 2)
        # One at a time: BLAS rounds a row by its place in the batch, which depends on the region.
        fields = self._fields(features[np.arange(len(planes)), middle, middle], together=1)
        return self._cells(planes, middle, middle, fields)


def readouts(model: Model, are_bytes: bool = False) -> list[Readout]:
    """One a stride, for features that are floats or the levels of their int8 range."""
    tensors, layout, found = model.weights, model.spec.layout, []
    for name in (f"heads.{number}.1" for number in range(len(layout.bands))):
        step = model.spec.int8_ranges[name][1] / 255 if are_bytes else 1
        weights = tensors[f"{name}.weight"][:, :, 0, 0].T.astype(np.float32, order="C") * step
        found.append(Readout(weights, tensors[f"{name}.bias"], layout))
    return found
