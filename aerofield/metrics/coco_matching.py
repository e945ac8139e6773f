"""Pairing detections with labels, by COCO's rules."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import shapely
from numpy.typing import NDArray

from aerofield.boxes import Bools, Floats, Ints
from aerofield.labels import CocoLabels, Flag, bounds_of
from aerofield.metrics.matching import Overlaps, Verdict, touching_pairs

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
NO_LABEL = -1


@dataclass(frozen=True)
class CocoMatches:
    verdicts: NDArray[np.int8]
    """(detections, sizes, thresholds)"""
    overlaps: Overlaps
    """The label that each detection takes at IoU 0.5; failing that, the best-overlapping one."""


def is_counted(labels: CocoLabels) -> Bools:
    """(labels, sizes): which labels have to be found."""
    return _has_size(labels.areas) & (labels.flags == Flag.ORDINARY)[:, None]


def match_greedily(
    quads: Floats, names: NDArray[np.str_], scores: Floats, labels: CocoLabels
) -> CocoMatches:
    """Best first, each detection takes the best-overlapping label that is still free."""
    boxes, label_boxes = bounds_of(quads), bounds_of(labels.quads)
    these, those = touching_pairs(
        shapely.box(*boxes.T), names, shapely.box(*label_boxes.T), labels.names
    )
    ious = _ious(boxes[these], label_boxes[those], labels.is_crowd[those])
    # Of two labels that overlap equally, COCO takes the later.
    ranked = np.lexsort((-those, -ious, these, -scores[these]))
    ranked = ranked[ious[ranked] >= THRESHOLDS[AT_50]]
    taken = _take_turns(len(quads), these[ranked], those[ranked], ious[ranked], labels)

    verdicts = np.full(taken.shape, Verdict.FP, np.int8)
    verdicts[~_has_size(_areas(boxes))] = Verdict.IGNORED
    found = np.nonzero(taken != NO_LABEL)
    is_hit = is_counted(labels)[taken[found], found[1]]
    verdicts[found] = np.where(is_hit, Verdict.TP, Verdict.IGNORED)

    choices = taken[these, ANY_SIZE, AT_50]
    shown = (choices == those) | (choices == NO_LABEL)
    return CocoMatches(verdicts, Overlaps.best(len(quads), these[shown], those[shown], ious[shown]))


def _take_turns(count: int, these: Ints, those: Ints, ious: Floats, labels: CocoLabels) -> Ints:
    """The label that each detection takes, at every size and threshold at once.

    The pairs come grouped by detection, in the order in which they are preferred.
    """
    taken = np.full((count, len(SIZES), len(THRESHOLDS)), NO_LABEL)
    is_free = np.ones((len(labels), *taken.shape[1:]), bool)
    # Any label that counts beats any that does not; nought is out of reach.
    appeals = (1 + is_counted(labels)[those, :, None]) * (ious[:, None, None] >= THRESHOLDS)
    starts = np.flatnonzero(np.diff(these, prepend=-1, append=-1))
    for start, stop in pairwise(starts.tolist()):
        near = those[start:stop]
        appeal = appeals[start:stop] * is_free[near]
        choice = np.where(appeal.any(axis=0), near[appeal.argmax(axis=0)], NO_LABEL)
        taken[these[start]] = choice
        is_free[near] &= (near[:, None, None] != choice) | labels.is_crowd[near, None, None]
    return taken


def _ious(boxes: Floats, label_boxes: Floats, is_crowd: Bools) -> Floats:
    """Row by row. With a crowd, it is the share of the detection that lies inside."""
    near = np.maximum(boxes[:, :2], label_boxes[:, :2])
    far = np.minimum(boxes[:, 2:], label_boxes[:, 2:])
    shared, own = (far - near).prod(axis=1), _areas(boxes)
    return shared / np.maximum(np.where(is_crowd, own, own + _areas(label_boxes) - shared), 1e-12)


def _areas(boxes: Floats) -> Floats:
    return (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)


def _has_size(areas: Floats) -> Bools:
    least, most = np.transpose(list(SIZES.values()))
    return (least <= areas[:, None]) & (areas[:, None] <= most)
