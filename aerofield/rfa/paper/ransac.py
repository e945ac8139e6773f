"""RANSAC (Fischler and Bolles 1981): finding which of a region's cells agree on one ellipse.

Each trial serves all regions at once, which is faster than ``skimage.measure.ransac`` on each.
"""

import numpy as np

from aerofield.boxes import Bools, Floats
from aerofield.rfa.paper.samples import Samples

TRIALS, DRAWN = 24, 8
"""A trial draws two more cells than it has unknowns, since cells on a grid often line up."""
DRAWS = (np.arange(DRAWN) + np.random.RandomState(0).random_sample((TRIALS, DRAWN))) / DRAWN
"""Places in a region's own list of cells, one from each eighth. No other object affects them."""
TOLERANCE = 0.1
"""An inlier's height is right to within this fraction of the peak's."""
FEWEST_CELLS = 12
"""A smaller region has no cell to spare."""
RIDGE = 1e-9
"""Keeps a trial solvable when its cells lie in a line."""


def inliers(samples: Samples, is_upright: Bools, alpha: float) -> Bools:
    """Return which samples fit their region's best trial ellipse.

    Where no ellipse explains half of a region, all its cells are kept.
    """
    x, y, objects, counts = samples.x, samples.y, samples.objects, samples.counts
    # Multiplied out, Eq. 14 is linear in these terms, so that a trial needs no iteration.
    terms = np.stack([x * x, x * y * ~is_upright[objects], y * y, x, y, np.ones_like(x)])
    terms, targets = terms * samples.heights, samples.squared_distances(alpha) * samples.heights

    def errors(conics: Floats) -> Floats:
        """Return each sample's error, to first order, as a fraction of the peak's height."""
        return alpha * np.abs((np.repeat(conics, counts, axis=1) * terms).sum(axis=0) - targets)

    best, least_costs = np.zeros((len(terms), len(counts))), np.full(len(counts), np.inf)
    for draw in DRAWS:
        drawn = samples.starts[:, None] + (counts[:, None] * draw).astype(np.int64)
        conics = _conics_through(terms.T[drawn], targets[drawn])
        costs = samples.sums(np.minimum(errors(conics), TOLERANCE) ** 2)
        xx, xy, yy = conics[:3]
        is_better = (costs < least_costs) & (xx > 0) & (4 * xx * yy > xy * xy)
        best[:, is_better], least_costs[is_better] = conics[:, is_better], costs[is_better]
    agrees = errors(best) < TOLERANCE
    has_consensus = np.isfinite(least_costs) & (2 * samples.sums(agrees * 1.0) >= counts)
    return agrees | ~(has_consensus & (counts >= FEWEST_CELLS))[objects]


def _conics_through(terms: Floats, targets: Floats) -> Floats:
    """Fit coefficients (6, n) to terms (n, drawn, 6) and targets (n, drawn) by least squares."""
    normal, eye = np.einsum("ndi,ndj->nij", terms, terms), np.eye(terms.shape[-1])
    moments = np.einsum("ndi,nd->ni", terms, targets)
    return np.linalg.solve(normal + RIDGE * (1 + normal) * eye, moments[..., None])[..., 0].T
