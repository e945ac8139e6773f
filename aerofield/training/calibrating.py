"""Fitting each class's lines from what the network says to how often it is right."""

import numpy as np
from numpy.typing import NDArray

from aerofield.boxes import Bools, Floats
from aerofield.models.calibration import logit, sigmoid

AS_IT_IS = np.array([1.0, 0.0])
PRIOR_STD = 0.7
"""How far a line is expected to stray from the one it starts at. It steadies a thin class."""
SLOPES = (0.3, 6.0)


def fit_platt(names: NDArray[np.str_], said: Floats, is_right: Bools) -> dict[str, list[float]]:
    common = _fit_line(said, is_right, AS_IT_IS)
    return {
        name: _fit_line(said[names == name], is_right[names == name], common).round(3).tolist()
        for name in np.unique(names).tolist()
    }


def _fit_line(said: Floats, is_right: Bools, prior: Floats) -> Floats:
    """Logistic regression, by Newton's method with short steps."""
    inputs, line = np.column_stack([logit(said), np.ones(len(said))]), prior
    for _ in range(60):
        chances = sigmoid(inputs @ line)
        gradient = inputs.T @ (chances - is_right) + (line - prior) / PRIOR_STD**2
        curvature = (inputs.T * chances * (1 - chances)) @ inputs + np.eye(2) / PRIOR_STD**2
        step = np.linalg.solve(curvature, gradient)
        line = line - step / max(1, 2 * np.abs(step).max())
    return np.array([np.clip(line[0], *SLOPES), line[1]])
