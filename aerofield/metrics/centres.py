"""Matching by centres, which asks whether an object was counted and not how well its box fits.

Lengths are in metres, or in pixels on a scene whose pixel size is unknown.
"""

from collections.abc import Sequence

import numpy as np
import shapely

from aerofield.boxes import Floats, Ints, from_quads, long_sides
from aerofield.labels import Flag, LabelledScene, Labels
from aerofield.metrics.matching import NO_LABEL, Matches, Overlaps, Predictions, Verdict

BOX_MARGIN = 0.5
"""A label's box is grown by this much, since labels and imagery are seldom aligned better."""
MAX_LENGTH_RATIO = 6
"""A car may be a part of a lorry, but a label any longer, such as a harbour, merely holds it."""
LONE_DISTANCE_PIXELS = 10
"""The match distance where no scene has two labels to measure their spacing by."""


def match_by_centre(predictions: Predictions, scene: LabelledScene) -> Matches:
    """Match one scene. Best first, each takes the nearest free label whose box holds its centre.

    One that finds none, but lies on a label of another class, is ignored: the object is real.
    """
    quads, label_quads = _on_ground(predictions.quads, scene), _on_ground(scene.labels.quads, scene)
    outlines = shapely.convex_hull(shapely.multipoints(label_quads))
    grown = shapely.buffer(outlines, BOX_MARGIN, join_style="mitre")
    pred_idx, gt_idx = shapely.STRtree(grown).query(
        shapely.points(quads.mean(axis=1)), "intersects"
    )
    chosen, verdicts = _assign(predictions, scene, pred_idx, gt_idx)

    lengths = long_sides(from_quads(quads))[pred_idx]
    label_lengths = long_sides(from_quads(label_quads))[gt_idx]
    is_alike = (label_lengths <= MAX_LENGTH_RATIO * lengths) | (lengths == 0)
    is_other_class = predictions.names[pred_idx] != scene.labels.names[gt_idx]
    excused = pred_idx[is_other_class & is_alike & (verdicts[pred_idx] == Verdict.FP)]
    verdicts[excused] = Verdict.IGNORED
    return _matches(predictions, scene.labels, chosen, verdicts)


def match_by_distance(predictions: Predictions, scene: LabelledScene, distance: float) -> Matches:
    """Match one scene. Best first, each takes the nearest free label within ``distance``."""
    centres = shapely.points(_on_ground(predictions.quads.mean(axis=1), scene))
    labelled = shapely.STRtree(shapely.points(_on_ground(scene.labels.centres, scene)))
    pred_idx, gt_idx = labelled.query(centres, "dwithin", distance)
    return _matches(predictions, scene.labels, *_assign(predictions, scene, pred_idx, gt_idx))


def default_distance(scenes: Sequence[LabelledScene]) -> float:
    """Return half the median distance from a label to its nearest neighbour.

    Within it, a prediction is nearer to its own label than to a typical next one.
    """
    gaps = []
    for scene in scenes:
        points = shapely.points(_on_ground(scene.labels.centres, scene))
        tree = shapely.STRtree(points)
        gaps.append(tree.query_nearest(points, return_distance=True, exclusive=True)[1])
    if len(every := np.concatenate(gaps)):
        return float(np.median(every)) / 2
    return float(np.hypot(*_on_ground(np.array([LONE_DISTANCE_PIXELS, 0.0]), scenes[0])))


def _on_ground(pixels: Floats, scene: LabelledScene) -> Floats:
    return pixels if scene.pixel_axes is None else pixels @ scene.pixel_axes.T


def _assign(
    predictions: Predictions, scene: LabelledScene, pred_idx: Ints, gt_idx: Ints
) -> tuple[Ints, Ints]:
    """Choose among candidate pairs. Return each prediction's label and its verdict."""
    labels = scene.labels
    is_same_class = predictions.names[pred_idx] == labels.names[gt_idx]
    pred_idx, gt_idx = pred_idx[is_same_class], gt_idx[is_same_class]
    offsets = predictions.quads.mean(axis=1)[pred_idx] - labels.centres[gt_idx]
    distances = np.hypot(*_on_ground(offsets, scene).T)
    order = np.lexsort((gt_idx, distances, pred_idx, -predictions.scores[pred_idx]))

    chosen, is_free = np.full(len(predictions), NO_LABEL), np.ones(len(labels), bool)
    is_flagged = labels.flags != Flag.ORDINARY
    for prediction, label in zip(pred_idx[order].tolist(), gt_idx[order].tolist(), strict=True):
        if chosen[prediction] == NO_LABEL and is_free[label]:
            # A flagged label stays free, since it may be a crowd.
            chosen[prediction], is_free[label] = label, is_flagged[label]
    verdicts, is_matched = np.full(len(predictions), Verdict.FP, np.int64), chosen != NO_LABEL
    verdicts[is_matched] = np.where(is_flagged[chosen[is_matched]], Verdict.IGNORED, Verdict.TP)
    return chosen, verdicts


def _matches(predictions: Predictions, labels: Labels, chosen: Ints, verdicts: Ints) -> Matches:
    overlaps = Overlaps(chosen, ious=np.full(len(chosen), np.nan))
    return Matches.of(predictions, labels, overlaps, at_50=verdicts, at_75=verdicts)
