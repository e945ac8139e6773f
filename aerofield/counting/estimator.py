"""A class's true total, with a 95% interval, from the plots that a person has checked.

The checked plots count as they were corrected. The others count as they were detected, plus the
net error that the checked ones show per unit of chance (a difference estimator with Hájek's ratio).

Errors are rare and come in clumps, so the spread of a few plots says too little: ten flawless
plots would give an interval of no width. The interval is therefore a Bayesian bootstrap (Rubin,
1981) over the checked plots and one imagined bad plot, as in Gaffke's bound for a mean and Fay and
Feuer's for weighted counts. The imagined plot weighs less with every real one.
"""

import math
from dataclasses import dataclass

import numpy as np

from aerofield.boxes import Floats, Ints

CONFIDENCE = 0.95
RESAMPLES = 4000
WORSE_THAN_SEEN = 2
"""The imagined plot's misses exceed the worst that were seen this many times. At 1, ten plots of
DOTA's vehicles gave intervals that were too low too often."""


@dataclass(frozen=True)
class Estimate:
    """One class's corrected total."""

    found: int
    """Detections in the whole scan."""
    checked: int
    """Those of them that lie in the checked plots."""
    false: int
    missed: int
    estimate: int
    low: int
    high: int


@dataclass(frozen=True)
class ClassSample:
    """What the first plots of a sample show of one class. Arrays follow the order of the draw."""

    chances: Floats
    """Each plot's probability of being drawn first."""
    found: Ints
    false: Ints
    missed: Ints
    total_found: int
    most_found: float
    """The most detections in any plot of the scan, divided by that plot's chance."""
    least_chance: float
    """Of any plot of the scan."""


def estimate_total(sample: ClassSample) -> Estimate:
    """Correct a class's count by its checked plots. Once all plots are checked it is exact."""
    chances, errors = sample.chances, sample.missed - sample.false
    rates = errors / chances
    unchecked = 1 - np.cumsum(chances)
    # Successive sampling is a race of exponential clocks. This is how long it should have run.
    duration = np.sum(1 / (unchecked + chances))
    inclusion = -np.expm1(-chances * duration)
    # A plot that was nearly sure to be drawn stands for no others.
    stands_for = np.maximum(1 - inclusion, 1e-9)
    scales = chances / inclusion

    # A fixed seed: the same checks always give the same interval.
    random = np.random.default_rng(0)
    imagined = random.exponential(1 / duration, RESAMPLES)
    weights = random.gamma(stands_for, scales, (RESAMPLES, len(chances)))
    seen, weight = weights @ rates, weights.sum(axis=1) + imagined
    # At worst every detection is false. Misses have no such limit: imagine as many as were found,
    # or one on the ground least likely to be drawn, on top of more than the worst seen.
    worst_rate = max(sample.most_found, 1 / sample.least_chance)
    worst_rate += WORSE_THAN_SEEN * max(rates.max(), 0)
    tail = (1 - CONFIDENCE) / 2
    low_rate = np.quantile((seen - imagined * sample.most_found) / weight, tail)
    high_rate = np.quantile((seen + imagined * worst_rate) / weight, 1 - tail)
    rate = np.average(rates, weights=stands_for * scales)

    confirmed = int(sample.found.sum() + errors.sum())
    totals = (
        sample.total_found + errors.sum() + unchecked[-1] * np.array([low_rate, rate, high_rate])
    )
    low, middle, high = np.maximum(totals, confirmed).round(3).tolist()
    return Estimate(
        found=sample.total_found,
        checked=int(sample.found.sum()),
        false=int(sample.false.sum()),
        missed=int(sample.missed.sum()),
        estimate=round(middle),
        low=math.floor(low),
        high=math.ceil(high),
    )
