"""COCO's twelve figures: AP and AR over ten IoU thresholds, and by size."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from aerofield.boxes import Floats, Ints
from aerofield.labels import CocoLabels, Metric
from aerofield.metrics.coco_matching import ANY_SIZE, AT_50, AT_75, SIZES, is_counted
from aerofield.metrics.matching import Verdict
from aerofield.metrics.scores import (
    CocoSceneMatches,
    average_precision,
    by_class,
    summarise_figures,
)

MOST_DETECTIONS = 100
"""Of each class in each image."""
RECALL_LIMITS = (1, 10, MOST_DETECTIONS)

log = logging.getLogger(__name__)


def summarise_coco(
    matches: Sequence[CocoSceneMatches], labels: Sequence[CocoLabels], label_counts: dict[str, int]
) -> dict[str, Any]:
    """``judged`` and ``labels`` go scene by scene. Equal scores rank in that order."""
    _warn_if_dense(labels)
    every, every_label = CocoSceneMatches.concat(matches), CocoLabels.concat(labels)
    own_labels = by_class(every_label, every_label.names, label_counts)
    figures = {
        name: _figures(own, is_counted(own_labels[name]).sum(axis=0))
        for name, own in by_class(every, every.names, label_counts).items()
    }
    return summarise_figures(every, label_counts, figures)


def _figures(matches: CocoSceneMatches, counts: Ints) -> dict[str, float | None]:
    """One class's, from its numbers of labels by size. None for a size that has no label."""
    ranked = np.argsort(-matches.scores, kind="stable")
    matches = matches[ranked[matches.ranks[ranked] < MOST_DETECTIONS]]

    def precisions(size: int) -> Floats:
        curves = matches.verdicts[:, size].T
        return np.array(
            [average_precision(matches.scores, one, counts[size], Metric.COCO) for one in curves]
        )

    def recall(size: int, limit: int = MOST_DETECTIONS) -> float:
        hits = np.sum(matches.verdicts[matches.ranks < limit, size] == Verdict.TP, axis=0)
        return 100 * float(hits.mean() / counts[size])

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


def _warn_if_dense(labels: Sequence[CocoLabels]) -> None:
    counts = (np.unique(own.names, return_counts=True)[1].max(initial=0) for own in labels)
    if (most := max(counts)) > MOST_DETECTIONS:
        log.warning(
            "An image has %d labels of one class, but COCO's AP and AR count only %d detections: "
            "read precision and recall, which count all, or score smaller images",
            most, MOST_DETECTIONS,
        )  # fmt: skip
