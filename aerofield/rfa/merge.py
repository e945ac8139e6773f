"""Peaks that describe the same ellipse are one object, whatever stride or scale found them."""

from dataclasses import replace

import numpy as np
import shapely

from aerofield.boxes import Ints
from aerofield.fields.layout import OFFSET, FieldLayout
from aerofield.rfa.ellipses import Ellipses, bhattacharyya

TWINS = 0.4
DUPLICATE_BONUS = 0.5
"""How much of an object's remaining doubt its best twin can remove."""
CROSS_CLASS_DISTANCE = 0.12
"""Two classes claim one object when their ellipses are this alike."""
RIVAL_SHARE = 0.35
"""What is left of the losing claim's score: a second guess, below any usual threshold."""
PAIRS_AT_ONCE = 50_000


def merge_duplicates(found: Ellipses, layout: FieldLayout) -> Ellipses:
    """The result, best first, does not depend on the order of ``found``."""
    found = found[np.lexsort((found.class_ids, *found.votes[:, :3].T, -found.scores))]
    leaders = _leaders(len(found), *_alike(found, found.class_ids, TWINS))
    merged = _pooled(found, leaders)
    winners = _leaders(
        len(merged), *_alike(merged, layout.groups[merged.class_ids], CROSS_CLASS_DISTANCE)
    )
    shares = np.where(winners == np.arange(len(merged)), 1, RIVAL_SHARE)
    merged = replace(merged, scores=merged.scores * shares)
    return merged[np.argsort(-merged.scores, kind="stable")]


def _pooled(found: Ellipses, leaders: Ints) -> Ellipses:
    members, seconds = np.arange(len(found)), np.zeros(len(found))
    np.maximum.at(seconds, leaders[leaders != members], found.scores[leaders != members])
    scores = found.scores + (1 - found.scores) * DUPLICATE_BONUS * seconds
    return replace(found, scores=scores).pooled(members, leaders, found.scores)


def _alike(found: Ellipses, kinds: Ints, limit: float) -> tuple[Ints, Ints]:
    """Pairs of one kind that are less dissimilar than ``limit``: the earlier, then the later."""
    centres = found.votes[:, OFFSET]
    tree = shapely.STRtree(shapely.points(centres))
    reach = np.sqrt(limit / 1.5 * found.covariances[[0, 2]].T)
    pairs = [np.empty((2, 0), np.int64)]
    for first in range(0, len(found), PAIRS_AT_ONCE):
        part = slice(first, first + PAIRS_AT_ONCE)
        near = tree.query(shapely.box(*(centres - reach)[part].T, *(centres + reach)[part].T))
        near[0] += first
        near = near[:, (near[0] != near[1]) & (kinds[near[0]] == kinds[near[1]])]
        pairs.append(near[:, bhattacharyya(found, near[0], near[1]) < limit])
    earlier, later = np.sort(np.concatenate(pairs, axis=1), axis=0)
    return earlier, later


def _leaders(count: int, earlier: Ints, later: Ints) -> Ints:
    """Each item follows an earlier one that it is paired with and that follows none; or itself."""
    leaders = np.arange(count)
    while len(earlier):
        leads = ~np.isin(earlier, later)
        np.minimum.at(leaders, later[leads], earlier[leads])
        is_open = (leaders[earlier] == earlier) & (leaders[later] == later)
        earlier, later = earlier[is_open], later[is_open]
    return leaders
