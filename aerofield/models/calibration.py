"""From what the network says to how often it is right: a straight line in log-odds, per class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from aerofield.boxes import Floats, Ints

SUREST = 0.999


def logit(shares: Floats) -> Floats:
    shares = np.clip(shares, 1 - SUREST, SUREST)
    return np.asarray(np.log(shares / (1 - shares)))


def scalar_logit(height: float) -> float:
    return float(logit(np.array(height)))


def sigmoid(logits: Floats) -> Floats:
    return 1 / (1 + np.exp(-logits))


@dataclass(frozen=True)
class Calibration:
    slopes: Floats
    intercepts: Floats

    @classmethod
    def of(cls, lines: Mapping[str, Sequence[float]], names: Sequence[str]) -> Self:
        """A class with no line is left as it is."""
        return cls(*np.array([lines.get(name, (1, 0)) for name in names], float).T)

    def apply(self, raw: Floats, class_ids: Ints) -> Floats:
        return sigmoid(self.slopes[class_ids] * logit(raw) + self.intercepts[class_ids])

    def undo(self, per_class: Floats) -> Floats:
        return sigmoid((logit(per_class) - self.intercepts) / self.slopes)
