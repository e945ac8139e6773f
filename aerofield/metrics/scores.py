"""Average precision, hit precision and heading error, over a whole data set."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from aerofield.boxes import Floats, Ints, Table, front_angles
from aerofield.labels import (
    CocoLabels,
    Flag,
    LabelledScene,
    Labels,
    Metric,
    bounds_of,
    upright_quads,
)
from aerofield.metrics.coco_matching import ANY_SIZE, AT_50, AT_75, match_greedily
from aerofield.metrics.matching import Overlaps, Verdict, best_overlaps

CONFIDENT = 0.3
"""Hit precision and headings count detections that score at least this."""
GOOD_HEADING_DEGREES = 10
# Each tool's own, rounding included: a recall of just 0.3 misses DOTA's fourth level.
RECALL_LEVELS = {
    Metric.DOTA: np.arange(0.0, 1.1, 0.1),
    # MATLAB builds the devkit's 0:0.1:1 from both ends.
    Metric.VOC2007: np.append(0.1 * np.arange(6), 1 - 0.1 * np.arange(4, -1, -1)),
    Metric.COCO: np.linspace(0, 1, 101),
}

Rows = TypeVar("Rows", bound=Table)


@dataclass(frozen=True)
class Predictions(Table):
    """Detections in one scene's pixels."""

    quads: Floats
    names: NDArray[np.str_]
    scores: Floats
    headings: Floats
    """As a box's angle; NaN where none is claimed."""
    heading_conf: Floats
    """NaN where it is not known."""


NO_PREDICTIONS = Predictions(np.empty((0, 4, 2)), np.empty(0, str), *np.empty((3, 0)))


@dataclass(frozen=True)
class Matches(Table):
    quads: Floats
    names: NDArray[np.str_]
    scores: Floats
    at_50: Ints
    at_75: Ints
    heading_errors: Floats
    """Degrees, 0 to 180; NaN unless it is a hit, and both it and its label have a heading."""
    matches: Ints
    """The row in its scene of the label that it hit, or else overlaps best; -1 for none."""
    ious: Floats
    heading_conf: Floats


@dataclass(frozen=True)
class CocoSceneMatches(Matches):
    verdicts: NDArray[np.int8]
    """(detections, sizes, thresholds)"""
    ranks: Ints
    """0 for the best score of its class in its scene."""


def match(predictions: Predictions, scene: LabelledScene) -> Matches:
    """Score one scene's detections against its labels."""
    if scene.labelled_classes is not None:
        predictions = predictions[np.isin(predictions.names, list(scene.labelled_classes))]
    if scene.area is not None:
        predictions = predictions[scene.covers(predictions.quads)]
    if scene.upright:
        # A slim object at 45 degrees fills little of its upright label, however well it is found.
        predictions = replace(predictions, quads=upright_quads(bounds_of(predictions.quads)))
    if isinstance(labels := scene.labels, CocoLabels):
        return _judge_as_coco(predictions, labels)
    best = best_overlaps(predictions.quads, predictions.names, labels.quads, labels.names)
    is_flagged = labels.flags != Flag.ORDINARY
    at_50, at_75 = (
        best.verdicts(predictions.scores, is_flagged, iou, scene.metric) for iou in (0.5, 0.75)
    )
    return _judged(predictions, labels, best, at_50, at_75)


def _judge_as_coco(predictions: Predictions, labels: CocoLabels) -> CocoSceneMatches:
    matches = match_greedily(predictions.quads, predictions.names, predictions.scores, labels)
    at_50, at_75 = matches.verdicts[:, ANY_SIZE, [AT_50, AT_75]].T.astype(np.int64)
    judged = _judged(predictions, labels, matches.overlaps, at_50, at_75)
    return CocoSceneMatches(
        **vars(judged), verdicts=matches.verdicts, ranks=_ranks_in_class(predictions)
    )


def _ranks_in_class(predictions: Predictions) -> Ints:
    order = np.lexsort((-predictions.scores, predictions.names))
    names, ranks = predictions.names[order], np.empty(len(predictions), np.int64)
    ranks[order] = np.arange(len(names)) - np.searchsorted(names, names)
    return ranks


def _judged(
    predictions: Predictions, labels: Labels, best: Overlaps, at_50: Ints, at_75: Ints
) -> Matches:
    fronts = np.where(labels.has_heading, front_angles(labels.quads), np.nan)
    errors, hits = np.full(len(predictions), np.nan), at_50 == Verdict.TP
    turns = predictions.headings[hits] - fronts[best.labels[hits]]
    errors[hits] = np.abs((np.degrees(turns) + 180) % 360 - 180)
    return Matches(
        predictions.quads,
        predictions.names,
        predictions.scores,
        at_50,
        at_75,
        errors,
        best.labels,
        best.ious,
        predictions.heading_conf,
    )


def precision_recall(scores: Floats, verdicts: Ints, labels: int) -> tuple[Floats, Floats]:
    """At each detection that is not ignored, best first."""
    ranked = verdicts[np.argsort(-scores, kind="stable")]
    hits = np.cumsum(ranked[ranked != Verdict.IGNORED] == Verdict.TP)
    return hits / np.arange(1, len(hits) + 1), hits / labels


def average_precision(
    scores: Floats, verdicts: Ints, labels: int, metric: Metric = Metric.DOTA
) -> float:
    """The mean, over recalls, of the best precision at that recall or more; 0 to 100.

    >>> round(average_precision(np.array([0.9, 0.8]), np.array([Verdict.TP, Verdict.FP]), 2), 2)
    54.55
    """
    precision, recall = precision_recall(scores, verdicts, labels)
    best = np.maximum.accumulate(precision[::-1])[::-1]
    if metric == Metric.VOC2010:
        return 100 * float(np.sum(best * np.diff(recall, prepend=0)))
    return 100 * float(np.append(best, 0)[np.searchsorted(recall, RECALL_LEVELS[metric])].mean())


def summarise(
    judged: Matches, label_counts: dict[str, int], metric: Metric = Metric.DOTA
) -> dict[str, Any]:
    """Means are over the classes that have an unflagged label."""
    figures = {
        name: {
            "ap50": average_precision(own.scores, own.at_50, label_counts[name], metric),
            "ap75": average_precision(own.scores, own.at_75, label_counts[name], metric),
        }
        for name, own in by_class(judged, judged.names, label_counts).items()
    }
    return summarise_figures(judged, label_counts, figures)


def summarise_figures(
    judged: Matches, label_counts: dict[str, int], figures: Mapping[str, Mapping[str, float | None]]
) -> dict[str, Any]:
    """A metric's figures by class, their means, and the measures that all metrics share."""
    classes = {
        name: {**figures[name], **_confident(own, label_counts[name])}
        for name, own in by_class(judged, judged.names, label_counts).items()
    }
    keys = next(iter(figures.values()))
    means = {f"m{key}": _mean(own[key] for own in figures.values()) for key in keys}
    return means | _confident(judged, sum(label_counts.values())) | {"classes": classes}


def by_class(table: Rows, names: NDArray[np.str_], classes: Iterable[str]) -> dict[str, Rows]:
    """Each class's rows, in their order."""
    order = np.argsort(names, kind="stable")
    names = names[order]
    return {
        name: table[order[bisect_left(names, name) : bisect_right(names, name)]] for name in classes
    }


def _mean(figures: Iterable[float | None]) -> float | None:
    known = [figure for figure in figures if figure is not None]
    return float(np.mean(known)) if known else None


def _confident(judged: Matches, labels: int) -> dict[str, Any]:
    sure = judged[judged.scores >= CONFIDENT]
    hits, false = (int(np.sum(sure.at_50 == verdict)) for verdict in (Verdict.TP, Verdict.FP))
    errors = sure.heading_errors[~np.isnan(sure.heading_errors)]
    return {
        "labels": labels,
        "precision": 100 * hits / (hits + false) if hits + false else None,
        "recall": 100 * hits / labels,
        # The paper's Eq. 17: hits over hits, false objects and misses.
        "hit_precision": 100 * hits / (labels + false),
        "heading_median_deg": float(np.median(errors)) if len(errors) else None,
        "heading_mean_deg": float(errors.mean()) if len(errors) else None,
        "heading_within_10": (
            100 * float(np.mean(errors <= GOOD_HEADING_DEGREES)) if len(errors) else None
        ),
    }
