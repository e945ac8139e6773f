"""The network's last layer, in NumPy.

It is linear, so a scan applies it only to the *live* cells: the few whose Center Field is above a
floor. The network itself computes just enough to tell which those are.
"""

import math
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
"""The scale and zero point of the byte that a logit leaves an int8 network as."""
CELLS_AT_ONCE = 32
"""BLAS shares a larger product among threads, and then rounds it by how many it has."""


@dataclass(frozen=True)
class Readout:
    """The 1 x 1 convolution from one stride's features to its fields."""

    weights: Floats
    """(features, channels)"""
    bias: Floats
    """(channels,)"""
    layout: FieldLayout

    @cached_property
    def _vote_channels(self) -> Ints:
        return self.layout.vote_channels(np.arange(len(self.layout.classes)))

    def _fields(self, features: NDArray[Any], together: int) -> Floats:
        count, width = features.shape
        padded = np.zeros((math.ceil(count / together) * together, width), np.float32)
        padded[:count] = features
        products = padded.reshape(-1, together, width) @ self.weights
        return np.asarray(products.reshape(-1, len(self.bias))[:count] + self.bias)

    def cells(self, class_ids: Ints, rows: Ints, cols: Ints, features: NDArray[Any]) -> Cells:
        """Return the Center Field and votes of n cells, from their features (n, features)."""
        return self._cells(class_ids, rows, cols, self._fields(features, CELLS_AT_ONCE))

    def _cells(self, class_ids: Ints, rows: Ints, cols: Ints, fields: Floats) -> Cells:
        each = np.arange(len(rows))
        votes = fields[each[:, None], self._vote_channels[class_ids]]
        if not self.layout.has_edges:
            fronts, votes = votes, np.zeros((len(rows), VOTE_CHANNELS), np.float32)
            votes[:, FRONT] = fronts
        logits = fields[each, class_ids]
        if not self.layout.has_softmax:
            return Cells(class_ids, rows, cols, sigmoid(logits), votes)
        all_logits = fields[:, [*range(len(self.layout.classes)), -1]]
        values = np.exp(logits - np.logaddexp.reduce(all_logits, axis=1)).clip(1e-9)
        return Cells(class_ids, rows, cols, values, votes)

    def predict_centres(self, class_ids: Ints, features: NDArray[Any]) -> Cells:
        """Return the centre cell of each map (n, rows, cols, features), in its own class."""
        centre = np.full(len(class_ids), features.shape[1] // 2)
        # One at a time: BLAS rounds a row by its place in the batch, which depends on the region.
        fields = self._fields(features[np.arange(len(class_ids)), centre, centre], together=1)
        return self._cells(class_ids, centre, centre, fields)


def readouts(model: Model, are_bytes: bool = False) -> list[Readout]:
    """Return a model's last layer at each stride, for float features or else int8 levels."""
    tensors, layout, found = model.weights, model.spec.layout, []
    for name in (f"heads.{number}.1" for number in range(len(layout.bands))):
        step = model.spec.int8_ranges[name][1] / 255 if are_bytes else 1
        weights = tensors[f"{name}.weight"][:, :, 0, 0].T.astype(np.float32, order="C") * step
        found.append(Readout(weights, tensors[f"{name}.bias"], layout))
    return found
