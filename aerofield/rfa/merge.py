"""Merging duplicate detections, from any stride or pass. This takes the place of NMS.

It is weighted box fusion (Solovyev et al. 2021) with the Bhattacharyya distance between two boxes'
Gaussians in place of their IoU.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import shapely

from aerofield.boxes import Bools, Floats, Ints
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
    (merged,) = merge_in_batches([(found, np.inf)], layout)
    return merged[np.argsort(-merged.scores, kind="stable")]


def merge_in_batches(
    batches: Iterable[tuple[Ellipses, float]], layout: FieldLayout
) -> Iterator[Ellipses]:
    """Yield the rows that :func:`merge_duplicates` gives for all the batches, in bounded memory.

    This is a sweep line. Each batch comes with its frontier: a y that is no greater than the
    :func:`reach_tops` of any later batch, and infinite for the last. A detection waits for the next
    batch if a chain of pairs links it to one that reaches the frontier, so the result is exact.
    """
    unfused = fused = leaders = Ellipses.none()
    for batch, frontier in batches:
        found = Ellipses.concat([unfused, batch])
        found = found[_best_first(found)]
        waits, clusters = _cluster(found, found.class_ids, DUPLICATE_DISTANCE, frontier)
        unfused, found = found[waits], found[~waits]

        # Classes compete in the order of their clusters' leaders.
        leaders = Ellipses.concat([leaders, found[np.unique(clusters)]])
        fused = Ellipses.concat([fused, _fuse(found, clusters)])
        order = _best_first(leaders)
        leaders, fused = leaders[order], fused[order]
        # A weighted mean reaches no higher than the highest of its members.
        frontier = reach_tops(unfused).min(initial=frontier)
        groups = layout.groups[fused.class_ids]
        waits, winners = _cluster(fused, groups, CROSS_CLASS_DISTANCE, frontier)
        done, fused, leaders = fused[~waits], fused[waits], leaders[waits]
        is_winner = winners == np.arange(len(done))
        yield replace(done, scores=done.scores * np.where(is_winner, 1, RUNNER_UP_FACTOR))


def reach_tops(found: Ellipses) -> Floats:
    """Return the least y (n,), in pixels, at which each detection could have a duplicate."""
    return found.votes[:, OFFSET][:, 1] - _reach(found)


def _reach(found: Ellipses) -> Floats:
    """How far :func:`_close_pairs` looks at most, and a pixel more for rounding."""
    return np.sqrt(max(DUPLICATE_DISTANCE, CROSS_CLASS_DISTANCE) / SIDE_BY_SIDE) * found.lengths + 1


def _best_first(found: Ellipses) -> Ints:
    return np.lexsort((found.class_ids, *found.votes[:, :3].T, -found.scores))


def _cluster(found: Ellipses, kinds: Ints, limit: float, frontier: float) -> tuple[Bools, Ints]:
    """Return which detections must wait, and the leader of each other one among the others."""
    earlier, later = _close_pairs(found, kinds, limit)
    waits = found.votes[:, OFFSET][:, 1] + _reach(found) > frontier
    while (differ := waits[earlier] != waits[later]).any():
        waits[earlier[differ]] = waits[later[differ]] = True
    numbers, is_settled = np.cumsum(~waits) - 1, ~waits[earlier]
    pairs = numbers[earlier[is_settled]], numbers[later[is_settled]]
    return waits, _cluster_greedily(int(np.count_nonzero(~waits)), *pairs)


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
