"""Calibration: scan labelled ground, fit Platt scaling to the scores, and choose thresholds."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from aerofield.boxes import Bools, Floats
from aerofield.class_names import rename_classes, spellings_of
from aerofield.evaluation.api import MIN_SCORE
from aerofield.evaluation.predict import scan_scenes
from aerofield.labels import Flag, LabelledScene, Metric
from aerofield.metrics.matching import Matches, Predictions, Verdict
from aerofield.metrics.precision import precision_recall
from aerofield.metrics.scores import count_labels, match_scenes, summarise
from aerofield.models.calibration import logit
from aerofield.models.modelfile import Model
from aerofield.models.spec import GsdLevel, ModelSpec
from aerofield.scanning.options import ScanOptions
from aerofield.tiling.raster.source import describe
from aerofield.training.gsd_levels import measure_level
from aerofield.training.recipe import Recipe

IDENTITY = np.array([1.0, 0.0])
PRIOR_STD = 0.7
"""How far a slope or intercept is expected to stray from its prior. It steadies a rare class."""
SLOPE_RANGE = (0.3, 6.0)
THRESHOLD_RANGE = (0.3, 0.5)
FLIP_DEGREES = 90

PrecisionRecall = dict[str, tuple[Floats, Floats]]
"""Each class's precision and recall at each of its detections, best first."""


def calibrate_model(
    model: Model, scenes: Sequence[LabelledScene], recipe: Recipe, options: ScanOptions
) -> tuple[Model, PrecisionRecall]:
    """Calibrate a model's scores and thresholds on labelled scenes, and score it there.

    A class with no label in the scenes stays as it was. The recipe's thresholds are not fitted, and
    each of its ``calibration_gsds`` gets thresholds of its own. ``options`` says how to scan; its
    model is ignored.
    """
    scenes = [_with_known_classes(scene, model.spec) for scene in scenes]
    if all(np.all(scene.labels.flags != Flag.ORDINARY) for scene in scenes):
        return model, {}
    if model.spec.layout.is_point.any():  # which have no overlap to be matched by
        scenes = [replace(scene, metric=Metric.DISTANCE) for scene in scenes]
    counts, scenes = count_labels(scenes), [_with_gsd(scene, options) for scene in scenes]
    raw = model.with_spec(replace(model.spec, score_lines={}, heading_lines={}))
    predictions = scan_scenes(scenes, replace(options, model=raw, min_score=MIN_SCORE, each=True))
    predictions = [found[np.isin(found.names, list(counts))] for found in predictions]

    spec = _fit_scores(model.spec, predictions, scenes)
    matches = _rescore(Matches.concat(match_scenes(predictions, scenes)), spec)
    are_points = scenes[0].metric == Metric.DISTANCE
    curves, thresholds = {}, dict(spec.thresholds)
    for name, labels in counts.items():
        own = matches[(matches.names == name) & (matches.at_50 != Verdict.IGNORED)]
        curves[name] = precision_recall(own.scores, own.at_50, labels)
        best = count_threshold(own.scores, labels) if are_points else f1_threshold(*curves[name])
        thresholds[name] = best
    thresholds |= recipe.thresholds
    held_out = _f1(matches, counts, thresholds) if are_points else _ap50(matches, counts)
    training = spec.training | {"held_out": held_out | {"labels": counts}}
    spec = replace(spec, thresholds=thresholds, training=training)
    levels = _gsd_levels(model, spec, scenes, recipe, options)
    return model.with_spec(replace(spec, by_gsd=levels)), curves


def _gsd_levels(
    model: Model,
    spec: ModelSpec,
    scenes: Sequence[LabelledScene],
    recipe: Recipe,
    options: ScanOptions,
) -> tuple[GsdLevel, ...]:
    """Measure the recipe's pixel sizes; or keep the model's, less the thresholds just replaced."""
    if not recipe.calibration_gsds:
        replaced = count_labels(scenes).keys() | recipe.thresholds.keys()
        return tuple(
            replace(
                level, thresholds={n: t for n, t in level.thresholds.items() if n not in replaced}
            )
            for level in spec.by_gsd
        )
    model = model.with_spec(replace(spec, by_gsd=()))
    return tuple(
        measure_level(model, gsd, scenes, recipe.thresholds, options)
        for gsd in sorted(recipe.calibration_gsds)
    )


def _with_gsd(scene: LabelledScene, options: ScanOptions) -> LabelledScene:
    """Give a scene its image's pixel size, or else the one that its label file states."""
    source = describe(str(scene.image), options.settings().reading)
    return replace(scene, gsd=source.gsd or scene.gsd)


def fit_platt(names: NDArray[np.str_], scores: Floats, is_right: Bools) -> dict[str, list[float]]:
    """Fit each class's slope and intercept from a score's logit to the log-odds that it is right.

    This is Platt scaling (Platt, 1999), with the fit to all classes as each one's prior.
    """
    pooled = _fit_logistic(scores, is_right, IDENTITY)
    lines = {
        name: _fit_logistic(scores[names == name], is_right[names == name], pooled)
        for name in np.unique(names).tolist()
    }
    return {name: line.round(3).tolist() for name, line in lines.items()}


def _fit_logistic(scores: Floats, is_right: Bools, prior: Floats) -> Floats:
    """Logistic regression with a Gaussian prior, and a slope within SLOPE_RANGE."""
    inputs = np.column_stack([logit(scores), np.ones(len(scores))])

    def loss_and_gradient(line: Floats) -> tuple[float, Floats]:
        logits, stray = inputs @ line, (line - prior) / PRIOR_STD
        loss = np.sum(np.logaddexp(0, logits) - is_right * logits) + stray @ stray / 2
        return float(loss), inputs.T @ (expit(logits) - is_right) + stray / PRIOR_STD

    bounds = SLOPE_RANGE, (None, None)
    return np.asarray(minimize(loss_and_gradient, prior, jac=True, bounds=bounds).x)


def f1_threshold(precisions: Floats, recalls: Floats) -> float:
    """Half the best F1, which is where F1 peaks for calibrated scores (Lipton et al., 2014)."""
    best = np.max(2 * precisions * recalls / np.maximum(precisions + recalls, 1e-9), initial=0)
    return round(float(np.clip(best / 2, *THRESHOLD_RANGE)), 2)


def count_threshold(scores: Floats, labels: int) -> float:
    """The threshold that as many detections reach as there are labels.

    >>> count_threshold(np.array([0.9, 0.2, 0.6, 0.4]), labels=2)
    0.5
    """
    ranked = np.append(np.sort(scores)[::-1], np.full(labels + 1, MIN_SCORE))
    return round(float(ranked[labels - 1 : labels + 1].mean()), 4)


def _with_known_classes(scene: LabelledScene, spec: ModelSpec) -> LabelledScene:
    """Keep the labels of the model's classes, spelt as the model spells them."""
    spellings = spellings_of(spec.layout.names)
    labels = replace(scene.labels, names=rename_classes(scene.labels.names, spellings))
    sought = scene.labelled_classes
    if sought is not None:
        sought = frozenset(rename_classes(np.array(list(sought), str), spellings).tolist())
    known = labels[np.isin(labels.names, spec.layout.names)]
    return replace(scene, labels=known, labelled_classes=sought)


def _fit_scores(
    spec: ModelSpec, predictions: Sequence[Predictions], scenes: Sequence[LabelledScene]
) -> ModelSpec:
    """Give a spec the Platt scaling of these raw scores and heading confidences."""
    # A user wants every real object, also those that scoring leaves out as difficult.
    matches = Matches.concat(match_scenes(predictions, list(map(_without_difficult, scenes))))
    matches = matches[matches.at_50 != Verdict.IGNORED]
    headed = matches[~np.isnan(matches.heading_errors)]
    scores = fit_platt(matches.names, matches.scores, matches.at_50 == Verdict.TP)
    headings = fit_platt(headed.names, headed.heading_conf, headed.heading_errors < FLIP_DEGREES)
    return replace(
        spec, score_lines=spec.score_lines | scores, heading_lines=spec.heading_lines | headings
    )


def _without_difficult(scene: LabelledScene) -> LabelledScene:
    flags = np.where(scene.labels.flags == Flag.CUT, Flag.CUT, Flag.ORDINARY)
    return replace(scene, labels=replace(scene.labels, flags=flags))


def _rescore(matches: Matches, spec: ModelSpec) -> Matches:
    class_ids = np.array([spec.layout.names.index(name) for name in matches.names.tolist()], int)
    scores = spec.score_calibration.apply(matches.scores, class_ids)
    return replace(matches, scores=scores)[scores >= MIN_SCORE]


def _ap50(matches: Matches, counts: dict[str, int]) -> dict[str, object]:
    scores = summarise(matches, counts)
    ap50 = {name: round(own["ap50"], 1) for name, own in scores["classes"].items()}
    return {"map50": round(scores["map50"], 1), "ap50": ap50}


def _f1(
    matches: Matches, counts: dict[str, int], thresholds: dict[str, float]
) -> dict[str, object]:
    least = np.array([thresholds[name] for name in matches.names.tolist()])
    scores = summarise(matches[matches.scores >= least], counts, Metric.DISTANCE)
    by_class = {name: round(own["f1"], 1) for name, own in scores["classes"].items()}
    return {"overall_f1": round(scores["f1"], 1), "f1": by_class}
