"""Precision-recall curves and average precision (AP)."""

import numpy as np

from aerofield.boxes import Floats, Ints
from aerofield.labels import Metric
from aerofield.metrics.matching import Verdict

# Each tool's own, rounding included: a recall of just 0.3 misses DOTA's fourth level.
RECALL_LEVELS = {
    Metric.DOTA: np.arange(0.0, 1.1, 0.1),
    # MATLAB builds the devkit's 0:0.1:1 from both ends.
    Metric.VOC2007: np.append(0.1 * np.arange(6), 1 - 0.1 * np.arange(4, -1, -1)),
    Metric.COCO: np.linspace(0, 1, 101),
}


def precision_recall(scores: Floats, verdicts: Ints, labels: int) -> tuple[Floats, Floats]:
    """Return precision and recall, 0 to 1, at each prediction that is not ignored, best first."""
    ranked = verdicts[np.argsort(-scores, kind="stable")]
    true_positives = np.cumsum(ranked[ranked != Verdict.IGNORED] == Verdict.TP)
    return true_positives / np.arange(1, len(true_positives) + 1), true_positives / labels


def average_precision(
    scores: Floats, verdicts: Ints, labels: int, metric: Metric = Metric.DOTA
) -> float:
    """Return interpolated AP, 0 to 100: the mean over recalls of the best precision from there on.

    >>> round(average_precision(np.array([0.9, 0.8]), np.array([Verdict.TP, Verdict.FP]), 2), 2)
    54.55
    """
    precision, recall = precision_recall(scores, verdicts, labels)
    best = np.maximum.accumulate(precision[::-1])[::-1]
    if metric == Metric.VOC2010:
        return 100 * float(np.sum(best * np.diff(recall, prepend=0)))
    return 100 * float(np.append(best, 0)[np.searchsorted(recall, RECALL_LEVELS[metric])].mean())
