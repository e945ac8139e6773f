"""Pairing detections with labels, by the rules that DOTA's Task 1 took from PASCAL VOC."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np
import shapely
from numpy.typing import NDArray

from aerofield.boxes import Bools, Floats, Ints, Shapes
from aerofield.labels import Metric


class Verdict(IntEnum):
    FP = 0
    TP = 1
    IGNORED = 2


@dataclass(frozen=True)
class Overlaps:
    """Each detection's best-overlapping label of its own class."""

    labels: Ints
    """-1 where it touches none."""
    ious: Floats

    @classmethod
    def best(cls, count: int, these: Ints, those: Ints, ious: Floats) -> Self:
        """For ``count`` detections, from the IoUs of pairs of a detection and a label."""
        ranked = np.lexsort((those, -ious))
        best = ranked[np.unique(these[ranked], return_index=True)[1]]
        overlaps = cls(np.full(count, -1), np.zeros(count))
        overlaps.labels[these[best]], overlaps.ious[these[best]] = those[best], ious[best]
        return overlaps

    def verdicts(
        self, scores: Floats, is_flagged: Bools, threshold: float, metric: Metric = Metric.DOTA
    ) -> Ints:
        """The best-scoring claim on a label is the hit; a claim on a flagged one is ignored."""
        verdicts = np.full(len(scores), Verdict.FP, np.int64)
        ranked = np.argsort(-scores, kind="stable")
        is_close = self.ious > threshold if metric == Metric.DOTA else self.ious >= threshold
        predictions = ranked[is_close[ranked]]
        verdicts[predictions[np.unique(self.labels[predictions], return_index=True)[1]]] = (
            Verdict.TP
        )
        verdicts[predictions[is_flagged[self.labels[predictions]]]] = Verdict.IGNORED
        return verdicts


def best_overlaps(
    quads: Floats, names: NDArray[np.str_], label_quads: Floats, label_names: NDArray[np.str_]
) -> Overlaps:
    found, labelled = _polygons(quads), _polygons(label_quads)
    these, those = touching_pairs(found, names, labelled, label_names)
    shared = shapely.area(shapely.intersection(found[these], labelled[those]))
    union = shapely.area(found)[these] + shapely.area(labelled)[those] - shared
    return Overlaps.best(len(quads), these, those, shared / np.maximum(union, 1e-12))


def touching_pairs(
    found: Shapes, names: NDArray[np.str_], labelled: Shapes, label_names: NDArray[np.str_]
) -> tuple[Ints, Ints]:
    """The rows of the detections and labels that are of one class, and whose bounds meet."""
    these, those = shapely.STRtree(labelled).query(found)
    alike = names[these] == label_names[those]
    return these[alike], those[alike]


def _polygons(quads: Floats) -> Shapes:
    polygons = np.asarray(shapely.polygons(quads))
    crossed = ~shapely.is_valid(polygons)
    polygons[crossed] = shapely.convex_hull(polygons[crossed])
    return polygons
