"""Merging duplicate detections, from any stride or pass. This takes the place of NMS.

It is weighted box fusion (Solovyev et al. 2021) with the Bhattacharyya distance between two boxes'
Gaussians in place of their IoU.
"""

from dataclasses import replace

import numpy as np
import shapely

from aerofield.boxes import Ints
from aerofield.fields.layout import OFFSET, FieldLayout
from aerofield.rfa.ellipses import SIDE_BY_SIDE, Ellipses, bhattacharyya

DUPLICATE_DISTANCE = 0.4
"""Two detections of one class are duplicates below this distance: about half a box apart."""
DUPLICATE_BONUS = 0.5
"""A score s becomes s + (1 - s) * this * the score of its best duplicate."""
CROSS_CLASS_DISTANCE = 0.12
"""Detections of two classes in one group are the same object below this distance."""
RUNNER_UP_FACTOR = 0.35
"""Scales the score of the losing class, which stays as a second guess below usual thresholds."""
QUERY_BATCH = 50_000
"""How many detections' neighbours are looked up at once, which bounds memory."""


def merge_duplicates(found: Ellipses, layout: FieldLayout) -> Ellipses:
    """Fuse the duplicates within each class, then let the best class win each object.

    The result is sorted by falling score, and does not depend on the order of ``found``.
    """
    found = found[np.lexsort((found.class_ids, *found.votes[:, :3].T, -found.scores))]
    duplicates = _close_pairs(found, found.class_ids, DUPLICATE_DISTANCE)
    merged = _fuse(found, _cluster_greedily(len(found), *duplicates))
    rivals = _close_pairs(merged, layout.groups[merged.class_ids], CROSS_CLASS_DISTANCE)
    is_winner = _cluster_greedily(len(merged), *rivals) == np.arange(len(merged))
    merged = replace(merged, scores=merged.scores * np.where(is_winner, 1, RUNNER_UP_FACTOR))
    return merged[np.argsort(-merged.scores, kind="stable")]


def _fuse(found: Ellipses, leaders: Ints) -> Ellipses:
    """Return each cluster's score-weighted mean, with its leader's score raised by the next."""
    members, second_best = np.arange(len(found)), np.zeros(len(found))
    follows = leaders != members
    np.maximum.at(second_best, leaders[follows], found.scores[follows])
    scores = found.scores + (1 - found.scores) * DUPLICATE_BONUS * second_best
    return replace(found, scores=scores).pooled(members, leaders, found.scores)


def _close_pairs(found: Ellipses, kinds: Ints, limit: float) -> tuple[Ints, Ints]:
    """Return the lower and higher index of each pair of one kind that is closer than ``limit``."""
    centres = found.votes[:, OFFSET]
    tree = shapely.STRtree(shapely.points(centres))
    reach = np.sqrt(limit / SIDE_BY_SIDE * found.covariances[[0, 2]].T)
    pairs = [np.empty((2, 0), np.int64)]
    for first in range(0, len(found), QUERY_BATCH):
        part = slice(first, first + QUERY_BATCH)
        low, high = centres[part] - reach[part], centres[part] + reach[part]
        near = tree.query(shapely.box(*low.T, *high.T))
        near[0] += first
        near = near[:, (near[0] != near[1]) & (kinds[near[0]] == kinds[near[1]])]
        pairs.append(near[:, bhattacharyya(found, near[0], near[1]) < limit])
    earlier, later = np.sort(np.concatenate(pairs, axis=1), axis=0)
    return earlier, later


def _cluster_greedily(count: int, earlier: Ints, later: Ints) -> Ints:
    """Return each item's leader: an earlier leader that it is paired with, or else itself."""
    leaders = np.arange(count)
    while len(earlier):
        leads = ~np.isin(earlier, later)
        np.minimum.at(leaders, later[leads], earlier[leads])
        is_open = (leaders[earlier] == earlier) & (leaders[later] == later)
        earlier, later = earlier[is_open], later[is_open]
    return leaders
