"""Levenberg-Marquardt for many small least-squares problems at once.

``scipy.optimize.least_squares`` gives the same answers, but a call for each object is far slower.
"""

from typing import Protocol, Self

import numpy as np

from aerofield.boxes import Bools, Floats

MAX_STEPS = 30
FIRST_DAMPING, LEAST_DAMPING = 1e-3, 1e-9
DAMPING_ON_SUCCESS, DAMPING_ON_FAILURE = 0.2, 10
"""What the damping is multiplied by after a step that lowers the cost, and one that does not."""
STEP_TOLERANCE = 1e-3
"""A problem is solved when no unknown would move further than this."""


class Problems(Protocol):
    """A batch of n problems, each in k unknowns."""

    def costs(self, unknowns: Floats) -> Floats:
        """Return each problem's sum of squared residuals, for unknowns (n, k)."""

    def normal_equations(self, unknowns: Floats) -> tuple[Floats, Floats]:
        """Return J'J (n, k, k), which must be positive definite, and J'r (n, k)."""

    def only(self, chosen: Bools) -> Self:
        """Return the batch of the chosen problems."""


def levenberg_marquardt(problems: Problems, start: Floats) -> Floats:
    """Return the unknowns (n, k) that minimise each problem's cost, from ``start`` (n, k).

    Each problem has its own damping and its own end, so the others never affect it.
    """
    solved, unsettled = start.copy(), np.arange(len(start))
    costs, damping = problems.costs(start), np.full(len(start), FIRST_DAMPING)
    for _ in range(MAX_STEPS):
        unknowns = solved[unsettled]
        curvature, slope = problems.normal_equations(unknowns)
        damped = curvature * (1 + damping[:, None, None] * np.eye(start.shape[1]))
        steps = -np.linalg.solve(damped, slope[..., None])[..., 0]
        # A wild step overflows, and is turned down like any other that does not help.
        with np.errstate(all="ignore"):
            new_costs = problems.costs(unknowns + steps)
        helps = new_costs < costs
        solved[unsettled[helps]] += steps[helps]
        costs = np.where(helps, new_costs, costs)
        factors = np.where(helps, DAMPING_ON_SUCCESS, DAMPING_ON_FAILURE)
        damping = np.maximum(damping * factors, LEAST_DAMPING)
        moves = np.abs(steps).max(axis=1) > STEP_TOLERANCE
        if not moves.any():
            break
        problems = problems.only(moves)
        unsettled, costs, damping = unsettled[moves], costs[moves], damping[moves]
    return solved
