"""Pairing detections with labels, by the rules of DOTA's Task 1."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import shapely
from numpy.typing import NDArray

from aerofield.boxes import Bools, Floats, Ints


class Verdict(IntEnum):
    FALSE = 0
    HIT = 1
    IGNORED = 2


@dataclass(frozen=True)
class Overlaps:
    """Each detection's best-overlapping label of its own class."""

    labels: Ints
    """-1 where it touches none."""
    ious: Floats

    def verdicts(self, scores: Floats, is_flagged: Bools, threshold: float) -> Ints:
        """The best-scoring claim on a label is the hit; a claim on a flagged one is ignored."""
        verdicts = np.full(len(scores), Verdict.FALSE, np.int64)
        ranked = np.argsort(-scores, kind="stable")
        claims = ranked[self.ious[ranked] > threshold]
        verdicts[claims[np.unique(self.labels[claims], return_index=True)[1]]] = Verdict.HIT
        verdicts[claims[is_flagged[self.labels[claims]]]] = Verdict.IGNORED
        return verdicts


def best_overlaps(
    quads: Floats, names: NDArray[np.str_], label_quads: Floats, label_names: NDArray[np.str_]
) -> Overlaps:
    found, labelled = _polygons(quads), _polygons(label_quads)
    these, those = shapely.STRtree(labelled).query(found)
    alike = names[these] == label_names[those]
    these, those = these[alike], those[alike]
    shared = shapely.area(shapely.intersection(found[these], labelled[those]))
    union = shapely.area(found)[these] + shapely.area(labelled)[those] - shared
    ious = shared / np.maximum(union, 1e-12)
    ranked = np.lexsort((those, -ious))
    best = ranked[np.unique(these[ranked], return_index=True)[1]]
    overlaps = Overlaps(np.full(len(quads), -1), np.zeros(len(quads)))
    overlaps.labels[these[best]], overlaps.ious[these[best]] = those[best], ious[best]
    return overlaps


def _polygons(quads: Floats) -> NDArray[np.object_]:
    polygons = np.asarray(shapely.polygons(quads))
    crossed = ~shapely.is_valid(polygons)
    polygons[crossed] = shapely.convex_hull(polygons[crossed])
    return polygons
