"""Fitting an ellipse to each region's Center Field, by nonlinear least squares (Eq. 12 to 16).

An object's unknowns are ``x0, y0, log a, log b, angle, lift``, in cells from its peak. The lift
is added to Eq. 14, which frees the field's height: a network's peak is below 1, and is seldom
in the middle of a cell.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from aerofield.boxes import Bools, Floats
from aerofield.rfa.ellipses import MAX_LOG
from aerofield.rfa.paper.least_squares import levenberg_marquardt
from aerofield.rfa.paper.samples import Samples

CENTRE, LOG_AXES, TILT = slice(0, 2), slice(2, 4), 4
RESTRAINT = 2000 / np.e / 104**2
"""Eq. 15's weight. Its offsets are fractions of a field's side, which for a tile is 104 cells."""
GUESS_WEIGHT = 0.05
"""A faint pull towards the initial guess, which settles what a few cells leave open."""
VARIANCE_KEPT = 0.7
"""How much of a Gaussian's variance lies in a region."""


def fit_ellipses(samples: Samples, is_upright: Bools, alpha: float, restrained: bool) -> Floats:
    """Return the box (n, 5) around each object's ellipse, in cells from its peak."""
    guess = initial_guess(samples, is_upright, alpha)
    problems = EllipseProblems(samples, is_upright, guess, alpha, RESTRAINT * restrained)
    solved = levenberg_marquardt(problems, guess)
    sides = 2 * np.exp(np.minimum(solved[:, LOG_AXES], MAX_LOG))
    return np.column_stack([solved[:, CENTRE], sides, solved[:, TILT]])


def initial_guess(samples: Samples, is_upright: Bools, alpha: float) -> Floats:
    """Estimate the unknowns (n, 6) from each region's central moments, weighted by height."""
    x, y, heights = samples.x, samples.y, samples.heights
    moments = samples.sums(np.stack([x, y, x * x, x * y, y * y]) * heights) / samples.sums(heights)
    x0, y0 = moments[:2]
    xx, xy, yy = moments[2:] - [x0 * x0, x0 * y0, y0 * y0]
    angle = np.where(is_upright, 0, np.arctan2(2 * xy, xx - yy) / 2)
    excess = (xx - yy) / 2 * np.cos(2 * angle) + xy * np.sin(2 * angle)
    variances = (xx + yy) / 2 + np.stack([excess, -excess])
    log_axes = np.log(np.maximum(2 * alpha * variances / VARIANCE_KEPT, 1)) / 2
    return np.column_stack([x0, y0, *log_axes, angle, np.zeros_like(x0)])


@dataclass(frozen=True)
class EllipseProblems:
    """The least-squares problem of each region, for ``levenberg_marquardt``.

    There is a residual for each sample, and priors for the restraint and the initial guess. A
    sample is weighted by its height, since the logarithm magnifies a low one's noise.
    """

    samples: Samples
    is_upright: Bools
    guess: Floats
    alpha: float
    restraint: float

    def only(self, chosen: Bools) -> Self:
        """Return the problems of the chosen objects."""
        samples, guess = self.samples.of_objects(chosen), self.guess[chosen]
        return replace(self, samples=samples, is_upright=self.is_upright[chosen], guess=guess)

    def costs(self, unknowns: Floats) -> Floats:
        """Return each object's sum of squared residuals (n,)."""
        prior = self._prior_residuals(unknowns)
        return self.samples.sums(self.residuals(unknowns) ** 2) + (prior**2).sum(axis=1)

    def normal_equations(self, unknowns: Floats) -> tuple[Floats, Floats]:
        """Return J'J (n, 6, 6) and J'r (n, 6)."""
        jacobian, sums = self.jacobian(unknowns), self.samples.sums
        curvature = np.stack([sums(row * jacobian) for row in jacobian]).T
        slope = sums(jacobian * self.residuals(unknowns)).T
        prior = self._prior_jacobian(unknowns)
        curvature += np.einsum("nri,nrj->nij", prior, prior)
        return curvature, slope + np.einsum("nri,nr->ni", prior, self._prior_residuals(unknowns))

    def residuals(self, unknowns: Floats) -> Floats:
        """Return Eq. 14 less what the field says, at each sample."""
        samples = self.samples
        u, v, *_ = self._in_ellipse_frame(unknowns)
        distances = u * u + v * v + unknowns[samples.objects, -1]
        return (distances - samples.squared_distances(self.alpha)) * samples.heights

    def jacobian(self, unknowns: Floats) -> Floats:
        """Return Eq. 13, as (6, samples). An upright ellipse cannot turn (Eq. 16)."""
        u, v, a, b, cos, sin = self._in_ellipse_frame(unknowns)
        by_centre = v * sin / b - u * cos / a, -u * sin / a - v * cos / b
        by_angle = u * v * (b / a - a / b) * ~self.is_upright[self.samples.objects]
        halves = np.stack([*by_centre, -u * u, -v * v, by_angle, np.full_like(u, 0.5)])
        return halves * (2 * self.samples.heights)

    def _in_ellipse_frame(self, unknowns: Floats) -> tuple[Floats, ...]:
        """Return each sample's place in semi-axes, and its ellipse's a, b, cosine and sine."""
        samples, angles = self.samples, unknowns[:, TILT]
        shapes = *unknowns[:, CENTRE].T, *np.exp(unknowns[:, LOG_AXES].T)
        each = np.stack([*shapes, np.cos(angles), np.sin(angles)])
        x0, y0, a, b, cos, sin = np.repeat(each, samples.counts, axis=1)
        dx, dy = samples.x - x0, samples.y - y0
        return (cos * dx + sin * dy) / a, (cos * dy - sin * dx) / b, a, b, cos, sin

    def _prior_residuals(self, unknowns: Floats) -> Floats:
        """Return (n, 7): Eq. 12, then the pull on each unknown."""
        restraint = self.restraint * (unknowns[:, CENTRE] ** 2).sum(axis=1)
        return np.column_stack([restraint, GUESS_WEIGHT * (unknowns - self.guess)])

    def _prior_jacobian(self, unknowns: Floats) -> Floats:
        jacobian = np.tile(GUESS_WEIGHT * np.eye(7, 6, k=-1), (len(unknowns), 1, 1))
        jacobian[:, 0, CENTRE] = 2 * self.restraint * unknowns[:, CENTRE]
        return jacobian
