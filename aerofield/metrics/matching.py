"""Predictions, their matches to the ground truth, and matching by IoU as DOTA and PASCAL VOC do."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np
import shapely
from numpy.typing import NDArray

from aerofield.boxes import Bools, Floats, Ints, Shapes, Table, front_angles
from aerofield.labels import Flag, Labels, Metric

NO_LABEL = -1


class Verdict(IntEnum):
    """A false positive, a true positive, or neither."""

    FP = 0
    TP = 1
    IGNORED = 2


@dataclass(frozen=True)
class Predictions(Table):
    """One scene's detections."""

    quads: Floats
    """(n, 4, 2) in the scene's own pixels. A point is the same corner four times."""
    names: NDArray[np.str_]
    scores: Floats
    headings: Floats
    """In radians, as a box's angle; NaN where none is predicted."""
    heading_conf: Floats
    """NaN where it is not known."""


NO_PREDICTIONS = Predictions(np.empty((0, 4, 2)), np.empty(0, str), *np.empty((3, 0)))


@dataclass(frozen=True)
class Overlaps:
    """For each prediction, the label of its class that it overlaps best."""

    labels: Ints
    """Rows of the ground truth; ``NO_LABEL`` where it touches none."""
    ious: Floats

    @classmethod
    def best(cls, count: int, pred_idx: Ints, gt_idx: Ints, ious: Floats) -> Self:
        """Choose for each of ``count`` predictions, from the IoUs of (prediction, label) pairs."""
        ranked = np.lexsort((gt_idx, -ious))
        best = ranked[np.unique(pred_idx[ranked], return_index=True)[1]]
        overlaps = cls(np.full(count, NO_LABEL), np.zeros(count))
        overlaps.labels[pred_idx[best]], overlaps.ious[pred_idx[best]] = gt_idx[best], ious[best]
        return overlaps

    def verdicts(
        self, scores: Floats, is_flagged: Bools, threshold: float, metric: Metric = Metric.DOTA
    ) -> Ints:
        """Give each prediction its :class:`Verdict` at an IoU threshold.

        A label's best-scoring prediction is its true positive. Any on a flagged label is ignored.
        """
        verdicts = np.full(len(scores), Verdict.FP, np.int64)
        ranked = np.argsort(-scores, kind="stable")
        is_close = self.ious > threshold if metric == Metric.DOTA else self.ious >= threshold
        close = ranked[is_close[ranked]]
        _, first = np.unique(self.labels[close], return_index=True)
        verdicts[close[first]] = Verdict.TP
        verdicts[close[is_flagged[self.labels[close]]]] = Verdict.IGNORED
        return verdicts


@dataclass(frozen=True)
class Matches(Table):
    """Predictions, each with its verdict and its label."""

    quads: Floats
    names: NDArray[np.str_]
    scores: Floats
    at_50: Ints
    """The :class:`Verdict` at IoU 0.5; or by centre or distance, if matched so."""
    at_75: Ints
    """The same at IoU 0.75."""
    heading_errors: Floats
    """Degrees, 0 to 180; NaN unless it is a true positive, and it and its label have headings."""
    matches: Ints
    """The row in its scene of the label that it matched, or else overlaps best; or ``NO_LABEL``."""
    ious: Floats
    """With that label; NaN if matched by centre or distance."""
    heading_conf: Floats

    @classmethod
    def of(
        cls, predictions: Predictions, labels: Labels, best: Overlaps, at_50: Ints, at_75: Ints
    ) -> "Matches":
        """Join predictions to their verdicts, and measure the true positives' heading errors."""
        fronts = np.where(labels.has_heading, front_angles(labels.quads), np.nan)
        errors, is_true = np.full(len(predictions), np.nan), at_50 == Verdict.TP
        turns = predictions.headings[is_true] - fronts[best.labels[is_true]]
        errors[is_true] = np.abs((np.degrees(turns) + 180) % 360 - 180)
        return Matches(
            quads=predictions.quads,
            names=predictions.names,
            scores=predictions.scores,
            at_50=at_50,
            at_75=at_75,
            heading_errors=errors,
            matches=best.labels,
            ious=best.ious,
            heading_conf=predictions.heading_conf,
        )


def match_by_iou(predictions: Predictions, labels: Labels, metric: Metric) -> Matches:
    """Match one scene by polygon IoU. A prediction whose best label is taken gets no other."""
    best = best_overlaps(predictions.quads, predictions.names, labels.quads, labels.names)
    is_flagged = labels.flags != Flag.ORDINARY
    at_50, at_75 = (best.verdicts(predictions.scores, is_flagged, t, metric) for t in (0.5, 0.75))
    return Matches.of(predictions, labels, best, at_50, at_75)


def best_overlaps(
    quads: Floats, names: NDArray[np.str_], label_quads: Floats, label_names: NDArray[np.str_]
) -> Overlaps:
    """Find for each quad (n, 4, 2) the label of its class with the highest polygon IoU."""
    found, labelled = _polygons(quads), _polygons(label_quads)
    pred_idx, gt_idx = touching_pairs(found, names, labelled, label_names)
    shared = shapely.area(shapely.intersection(found[pred_idx], labelled[gt_idx]))
    union = shapely.area(found)[pred_idx] + shapely.area(labelled)[gt_idx] - shared
    return Overlaps.best(len(quads), pred_idx, gt_idx, shared / np.maximum(union, 1e-12))


def touching_pairs(
    found: Shapes, names: NDArray[np.str_], labelled: Shapes, label_names: NDArray[np.str_]
) -> tuple[Ints, Ints]:
    """List the rows of the predictions and labels that share a class, and whose bounds meet."""
    pred_idx, gt_idx = shapely.STRtree(labelled).query(found)
    alike = names[pred_idx] == label_names[gt_idx]
    return pred_idx[alike], gt_idx[alike]


def _polygons(quads: Floats) -> Shapes:
    polygons = np.asarray(shapely.polygons(quads))
    crossed = ~shapely.is_valid(polygons)
    polygons[crossed] = shapely.convex_hull(polygons[crossed])
    return polygons
