"""Score calibration by Platt scaling: a straight line in logit space for each class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from aerofield.boxes import Floats, Ints

MAX_PROBABILITY = 0.999
"""Probabilities are clipped to this, and to one minus this, so that logits stay finite."""


def logit(probabilities: Floats) -> Floats:
    """Return the log-odds of an array of probabilities, clipped to about ±6.9."""
    clipped = np.clip(probabilities, 1 - MAX_PROBABILITY, MAX_PROBABILITY)
    return np.asarray(np.log(clipped / (1 - clipped)))


def scalar_logit(probability: float) -> float:
    """Return the :func:`logit` of one number."""
    return float(logit(np.array(probability)))


def sigmoid(logits: Floats) -> Floats:
    """Return the probabilities that an array of log-odds stands for."""
    return 1 / (1 + np.exp(-logits))


@dataclass(frozen=True)
class Calibration:
    """The Platt scaling of every class: ``sigmoid(slope * logit(raw) + intercept)``."""

    slopes: Floats
    intercepts: Floats
    """Both are (classes,)."""

    @classmethod
    def of(cls, lines: Mapping[str, Sequence[float]], names: Sequence[str]) -> Self:
        """Gather each named class's slope and intercept. A class with none is left unchanged."""
        return cls(*np.array([lines.get(name, (1, 0)) for name in names], float).T)

    def apply(self, raw: Floats, class_ids: Ints) -> Floats:
        """Calibrate the raw scores (n,) of detections of the classes ``class_ids`` (n,)."""
        return sigmoid(self.slopes[class_ids] * logit(raw) + self.intercepts[class_ids])

    def undo(self, per_class: Floats) -> Floats:
        """Return the raw score (classes,) that calibrates to the given score in each class."""
        return sigmoid((logit(per_class) - self.intercepts) / self.slopes)
