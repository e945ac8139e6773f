"""Scoring labelled scenes: match each by the rule that suits it, then summarise by class."""

import logging
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypedDict, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from aerofield.boxes import Table
from aerofield.class_names import class_key, rename_classes, spellings_of
from aerofield.errors import DatasetError, option
from aerofield.labels import CocoLabels, Flag, LabelledScene, Metric, bounds_of, upright_quads
from aerofield.metrics.centres import default_distance, match_by_centre, match_by_distance
from aerofield.metrics.coco import CocoMatches, coco_figures, match_as_coco, warn_if_dense
from aerofield.metrics.matching import Matches, Predictions, Verdict, match_by_iou
from aerofield.metrics.precision import average_precision

CONFIDENT = 0.3
"""Beside AP, precision, recall and headings count the predictions that score at least this."""
GOOD_HEADING_DEGREES = 10

Rows = TypeVar("Rows", bound=Table)
Figures = Mapping[str, float | None]

log = logging.getLogger(__name__)


class Counts(TypedDict):
    """The figures at one threshold. Percentages run from 0 to 100, and None means undefined."""

    labels: int
    found: int
    """True and false positives together."""
    true_positives: int
    false_positives: int
    false_negatives: int
    ignored: int
    precision: float | None
    recall: float
    f1: float
    count_error: float
    """By how many percent ``found`` exceeds ``labels``."""
    hit_precision: float
    """TP / (TP + FP + FN): Eq. 17 of the Field Network paper."""
    heading_median_deg: float | None
    heading_mean_deg: float | None
    heading_within_10: float | None


class ClassScores(Counts, total=False):
    """One class's figures. AP comes with matching by IoU; all after ``ap75`` with COCO."""

    ap50: float
    ap75: float
    ap: float
    ap_small: float | None
    ap_medium: float | None
    ap_large: float | None
    ar1: float
    ar10: float
    ar100: float
    ar_small: float | None
    ar_medium: float | None
    ar_large: float | None


class Scores(Counts, total=False):
    """What :func:`aerofield.evaluate` returns: a plain dict, the same as ``eval --json`` prints.

    The counts are of all classes together. A key that starts with ``m`` is the mean of
    :class:`ClassScores`' key over the classes that have labels.
    """

    metric: str
    classes: dict[str, ClassScores]
    scenes: int
    label_faults: dict[str, int]
    errors: str
    """The file that ``errors`` was written to."""
    match_distance: float
    match_unit: str
    """``m``, or ``px`` where the pixel size is unknown."""
    map50: float
    map75: float
    map: float
    map_small: float | None
    map_medium: float | None
    map_large: float | None
    mar1: float
    mar10: float
    mar100: float
    mar_small: float | None
    mar_medium: float | None
    mar_large: float | None


def metric_of(scenes: Sequence[LabelledScene]) -> Metric:
    """Return the metric that all the scenes share."""
    folders = {scene.metric: scene.image.parent for scene in scenes}
    if len(folders) > 1:
        mixed = ", ".join(f"{metric} for {folder}" for metric, folder in folders.items())
        raise DatasetError(f"The data sets have different metrics ({mixed}): score each on its own")
    return scenes[0].metric


def count_labels(scenes: Sequence[LabelledScene]) -> dict[str, int]:
    """Count the labels that have to be found, by class."""
    ordinary = (s.labels.names[s.labels.flags == Flag.ORDINARY].tolist() for s in scenes)
    if not (counts := Counter(name for names in ordinary for name in names)):
        raise DatasetError(
            "There are no unflagged labels to score against: "
            f"check the labels, and {option('aoi')} and {option('classes')} if given"
        )
    return dict(sorted(counts.items()))


def match(predictions: Predictions, scene: LabelledScene, distance: float | None = None) -> Matches:
    """Match one scene's predictions to its ground truth, by the scene's metric.

    Points are always matched by ``distance``, which by default follows from their spacing.
    """
    if scene.labelled_classes is not None:
        predictions = predictions[np.isin(predictions.names, list(scene.labelled_classes))]
    if scene.area is not None:
        predictions = predictions[scene.covers(predictions.quads)]
    if _is_by_distance(scene):
        return match_by_distance(predictions, scene, distance or default_distance([scene]))
    if scene.metric == Metric.CENTRE:
        return match_by_centre(predictions, scene)
    if scene.upright:
        # A slim object at 45 degrees fills little of its upright label, however well it is found.
        predictions = replace(predictions, quads=upright_quads(bounds_of(predictions.quads)))
    if isinstance(scene.labels, CocoLabels):
        return match_as_coco(predictions, scene.labels)
    return match_by_iou(predictions, scene.labels, scene.metric)


def match_scenes(
    predictions: Sequence[Predictions],
    scenes: Sequence[LabelledScene],
    distance: float | None = None,
) -> list[Matches]:
    """Match scene by scene, with the predictions' classes spelt as the labels' are."""
    spellings = spellings_of({name for scene in scenes for name in scene.labels.names.tolist()})
    found = sorted({name for own in predictions for name in own.names.tolist()})
    if found and spellings.keys().isdisjoint(map(class_key, found)):
        if len(found) == len(spellings) == 1 and all(scene.unnamed for scene in scenes):
            log.warning("The labels name no class, so they are scored as %s", found[0])
            spellings = {class_key(found[0]): min(spellings.values())}
        else:
            log.warning(
                "No detection (such as %s) has a class of the labels (such as %s): "
                "rename the labels' classes, or score a model that knows them",
                found[0], min(spellings.values(), default="none"),
            )  # fmt: skip
    if distance is None and any(map(_is_by_distance, scenes)):
        distance = default_distance(scenes)
    return [
        match(replace(own, names=rename_classes(own.names, spellings)), scene, distance)
        for own, scene in zip(predictions, scenes, strict=True)
    ]


def summarise_scenes(matches: Sequence[Matches], scenes: Sequence[LabelledScene]) -> Scores:
    """Score the scenes by their own metric. Equal scores rank in the scenes' order."""
    metric, label_counts = metric_of(scenes), count_labels(scenes)
    if metric != Metric.COCO:
        return summarise(Matches.concat(matches), label_counts, metric)
    by_scene = [cast(CocoLabels, scene.labels) for scene in scenes]
    warn_if_dense(by_scene)
    every = CocoMatches.concat(cast(Sequence[CocoMatches], matches))
    labels = CocoLabels.concat(by_scene)
    own_labels = _by_class(labels, labels.names, label_counts)
    figures = {
        name: coco_figures(own, own_labels[name])
        for name, own in _by_class(every, every.names, label_counts).items()
    }
    return _with_counts(figures, every, label_counts, metric)


def summarise(
    matches: Matches, label_counts: dict[str, int], metric: Metric = Metric.DOTA
) -> Scores:
    """Score matches, by class and overall, by any metric but COCO's."""
    figures: dict[str, Figures] = {name: {} for name in label_counts}
    if metric.is_by_iou:
        for name, own in _by_class(matches, matches.names, label_counts).items():
            figures[name] = {
                "ap50": average_precision(own.scores, own.at_50, label_counts[name], metric),
                "ap75": average_precision(own.scores, own.at_75, label_counts[name], metric),
            }
    return _with_counts(figures, matches, label_counts, metric)


def counted(matches: Matches, metric: Metric) -> Matches:
    """Return the matches that precision and recall count: by IoU, only the confident ones."""
    return matches[matches.scores >= CONFIDENT] if metric.is_by_iou else matches


def _is_by_distance(scene: LabelledScene) -> bool:
    return scene.points or scene.metric == Metric.DISTANCE


def _with_counts(
    figures: Mapping[str, Figures], matches: Matches, label_counts: dict[str, int], metric: Metric
) -> Scores:
    """Join a metric's figures by class, their means, and the counts that all metrics share."""
    matches = counted(matches, metric)
    classes = {
        name: {**figures[name], **_counts(own, label_counts[name])}
        for name, own in _by_class(matches, matches.names, label_counts).items()
    }
    keys = next(iter(figures.values()))
    means = {f"m{key}": _mean(own[key] for own in figures.values()) for key in keys}
    overall = _counts(matches, sum(label_counts.values()))
    return cast(Scores, {"metric": metric.value, **means, **overall, "classes": classes})


def _counts(matches: Matches, labels: int) -> Counts:
    true, false = (int(np.sum(matches.at_50 == verdict)) for verdict in (Verdict.TP, Verdict.FP))
    found = true + false
    errors = matches.heading_errors[~np.isnan(matches.heading_errors)]
    return Counts(
        labels=labels,
        found=found,
        true_positives=true,
        false_positives=false,
        false_negatives=labels - true,
        ignored=len(matches) - found,
        precision=100 * true / found if found else None,
        recall=100 * true / labels,
        f1=100 * 2 * true / (found + labels),
        count_error=100 * (found - labels) / labels,
        hit_precision=100 * true / (labels + false),
        heading_median_deg=float(np.median(errors)) if len(errors) else None,
        heading_mean_deg=_mean(errors),
        heading_within_10=_mean(100 * (errors <= GOOD_HEADING_DEGREES)),
    )


def _by_class(table: Rows, names: NDArray[np.str_], classes: Iterable[str]) -> dict[str, Rows]:
    """Return each class's rows, in their order."""
    order = np.argsort(names, kind="stable")
    names = names[order]
    return {
        name: table[order[bisect_left(names, name) : bisect_right(names, name)]] for name in classes
    }


def _mean(figures: Iterable[float | None]) -> float | None:
    known = [figure for figure in figures if figure is not None]
    return float(np.mean(known)) if known else None
