"""COCO's metric (Lin et al., 2014): AP and AR over ten IoU thresholds, and by size.

It follows pycocotools, which the tests compare it with. That library needs a compiler on some
platforms, and gives no verdict for each prediction.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import shapely
from numpy.typing import NDArray

from aerofield.boxes import Bools, Floats, Ints
from aerofield.labels import CocoLabels, Flag, Metric, bounds_of
from aerofield.metrics.matching import (
    NO_LABEL,
    Matches,
    Overlaps,
    Predictions,
    Verdict,
    touching_pairs,
)
from aerofield.metrics.precision import average_precision

THRESHOLDS = np.linspace(0.5, 0.95, 10)
AT_50, AT_75 = 0, 5
SIZES = {
    "any": (0, np.inf),
    "small": (0, 32**2),
    "medium": (32**2, 96**2),
    "large": (96**2, np.inf),
}
"""In square pixels. An area on a limit has both sizes."""
ANY_SIZE = 0
MAX_DETECTIONS = 100
"""Of each class in each image."""
RECALL_LIMITS = (1, 10, MAX_DETECTIONS)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CocoMatches(Matches):
    """Matches with a verdict for every size and IoU threshold."""

    verdicts: NDArray[np.int8]
    """(predictions, sizes, thresholds)"""
    ranks: Ints
    """0 for the best score of its class in its scene."""


def match_as_coco(predictions: Predictions, labels: CocoLabels) -> CocoMatches:
    """Match one scene by upright IoU. Best first, each takes the best label that is still free."""
    boxes = bounds_of(predictions.quads)
    pred_idx, gt_idx = touching_pairs(
        shapely.box(*boxes.T), predictions.names, shapely.box(*labels.bounds.T), labels.names
    )
    ious = _ious(boxes[pred_idx], labels.bounds[gt_idx], labels.is_crowd[gt_idx])
    # Of two labels that overlap equally, COCO takes the later.
    ranked = np.lexsort((-gt_idx, -ious, pred_idx, -predictions.scores[pred_idx]))
    ranked = ranked[ious[ranked] >= THRESHOLDS[AT_50]]
    taken = _assign(len(boxes), pred_idx[ranked], gt_idx[ranked], ious[ranked], labels)

    verdicts = np.full(taken.shape, Verdict.FP, np.int8)
    verdicts[~_has_size(_areas(boxes))] = Verdict.IGNORED
    found = np.nonzero(taken != NO_LABEL)
    is_true = _is_counted(labels)[taken[found], found[1]]
    verdicts[found] = np.where(is_true, Verdict.TP, Verdict.IGNORED)

    choices = taken[pred_idx, ANY_SIZE, AT_50]
    shown = (choices == gt_idx) | (choices == NO_LABEL)
    overlaps = Overlaps.best(len(boxes), pred_idx[shown], gt_idx[shown], ious[shown])
    at_50, at_75 = verdicts[:, ANY_SIZE, [AT_50, AT_75]].T.astype(np.int64)
    matches = Matches.of(predictions, labels, overlaps, at_50, at_75)
    return CocoMatches(**vars(matches), verdicts=verdicts, ranks=_ranks_in_class(predictions))


def coco_figures(matches: CocoMatches, labels: CocoLabels) -> dict[str, float | None]:
    """Return one class's twelve figures, 0 to 100; None for a size that has no label."""
    counts = _is_counted(labels).sum(axis=0)
    ranked = np.argsort(-matches.scores, kind="stable")
    matches = matches[ranked[matches.ranks[ranked] < MAX_DETECTIONS]]

    def precisions(size: int) -> Floats:
        curves = matches.verdicts[:, size].T
        return np.array(
            [average_precision(matches.scores, one, counts[size], Metric.COCO) for one in curves]
        )

    def recall(size: int, limit: int = MAX_DETECTIONS) -> float:
        found = np.sum(matches.verdicts[matches.ranks < limit, size] == Verdict.TP, axis=0)
        return 100 * float(found.mean() / counts[size])

    aps = precisions(ANY_SIZE)
    sizes = {name: size for size, name in enumerate(SIZES) if size != ANY_SIZE}
    return {
        "ap": float(aps.mean()),
        "ap50": float(aps[AT_50]),
        "ap75": float(aps[AT_75]),
        **{f"ap_{n}": float(precisions(s).mean()) if counts[s] else None for n, s in sizes.items()},
        **{f"ar{limit}": recall(ANY_SIZE, limit) for limit in RECALL_LIMITS},
        **{f"ar_{n}": recall(s) if counts[s] else None for n, s in sizes.items()},
    }


def warn_if_dense(labels: Sequence[CocoLabels]) -> None:
    """Warn where a scene has more labels of one class than COCO counts predictions."""
    counts = (np.unique(own.names, return_counts=True)[1].max(initial=0) for own in labels)
    if (most := max(counts)) > MAX_DETECTIONS:
        log.warning(
            "An image has %d labels of one class, but COCO's AP and AR count only %d detections: "
            "read precision and recall, which count all, or score smaller images",
            most, MAX_DETECTIONS,
        )  # fmt: skip


def _assign(count: int, pred_idx: Ints, gt_idx: Ints, ious: Floats, labels: CocoLabels) -> Ints:
    """Return the label that each prediction takes: (predictions, sizes, thresholds).

    The pairs come grouped by prediction, in the order in which they are preferred.
    """
    taken = np.full((count, len(SIZES), len(THRESHOLDS)), NO_LABEL)
    is_free = np.ones((len(labels), *taken.shape[1:]), bool)
    # Any label that counts (2) beats any that does not (1); 0 is out of reach.
    priorities = (1 + _is_counted(labels)[gt_idx, :, None]) * (ious[:, None, None] >= THRESHOLDS)
    starts = np.flatnonzero(np.diff(pred_idx, prepend=-1, append=-1))
    for start, stop in pairwise(starts.tolist()):
        near = gt_idx[start:stop]
        priority = priorities[start:stop] * is_free[near]
        choice = np.where(priority.any(axis=0), near[priority.argmax(axis=0)], NO_LABEL)
        taken[pred_idx[start]] = choice
        is_free[near] &= (near[:, None, None] != choice) | labels.is_crowd[near, None, None]
    return taken


def _ranks_in_class(predictions: Predictions) -> Ints:
    order = np.lexsort((-predictions.scores, predictions.names))
    names, ranks = predictions.names[order], np.empty(len(predictions), np.int64)
    ranks[order] = np.arange(len(names)) - np.searchsorted(names, names)
    return ranks


def _is_counted(labels: CocoLabels) -> Bools:
    """(labels, sizes): which labels have to be found."""
    return _has_size(labels.areas) & (labels.flags == Flag.ORDINARY)[:, None]


def _ious(boxes: Floats, label_boxes: Floats, is_crowd: Bools) -> Floats:
    """IoU row by row. With a crowd, it is the fraction of the prediction that lies inside."""
    near = np.maximum(boxes[:, :2], label_boxes[:, :2])
    far = np.minimum(boxes[:, 2:], label_boxes[:, 2:])
    shared, own = (far - near).prod(axis=1), _areas(boxes)
    return shared / np.maximum(np.where(is_crowd, own, own + _areas(label_boxes) - shared), 1e-12)


def _areas(boxes: Floats) -> Floats:
    return (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)


def _has_size(areas: Floats) -> Bools:
    least, most = np.transpose(list(SIZES.values()))
    return (least <= areas[:, None]) & (areas[:, None] <= most)
