"""Scanning the held-out ground, to calibrate a model, set its thresholds and score it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from aerofield.class_names import rename_classes, spellings_of
from aerofield.evaluation.api import MIN_SCORE
from aerofield.evaluation.predict import scan_scenes
from aerofield.labels import Flag, LabelledScene
from aerofield.metrics.matching import Matches, Verdict
from aerofield.metrics.precision import precision_recall
from aerofield.metrics.scores import count_labels, match, summarise
from aerofield.models.spec import ModelSpec
from aerofield.scanning.options import ScanOptions
from aerofield.training.calibrating import fit_platt

THRESHOLDS = (0.3, 0.5)
FLIP_DEGREES = 90


@dataclass(frozen=True)
class Validation:
    spec: ModelSpec
    curves: dict[str, tuple[np.ndarray, np.ndarray]]
    """Each class's precisions and recalls."""


def validate(spec: ModelSpec, scenes: Sequence[LabelledScene], options: ScanOptions) -> Validation:
    """``options`` names the model, which is not yet calibrated."""
    scenes = [_as_known_to(spec, scene) for scene in scenes]
    if all(np.all(scene.labels.flags != Flag.ORDINARY) for scene in scenes):
        return Validation(spec, {})
    predictions = scan_scenes(scenes, replace(options, min_score=MIN_SCORE, each=True))
    # A user wants every real object, also those that scoring leaves out as difficult.
    real = Matches.concat(list(map(match, predictions, map(_all_counted, scenes))))
    real = real[real.at_50 != Verdict.IGNORED]
    fronted = real[~np.isnan(real.heading_errors)]
    spec = replace(
        spec,
        score_lines=fit_platt(real.names, real.scores, real.at_50 == Verdict.TP),
        heading_lines=fit_platt(
            fronted.names, fronted.heading_conf, fronted.heading_errors < FLIP_DEGREES
        ),
    )
    matches = _calibrated(Matches.concat(list(map(match, predictions, scenes))), spec)
    counts, curves = count_labels(scenes), {}
    for name, labels in counts.items():
        own = matches[matches.names == name]
        curves[name] = precision_recall(own.scores, own.at_50, labels)
    scores = summarise(matches, counts)
    summary = {"map50": round(scores["map50"], 1)} | {
        key: {name: round(own[key], 1) for name, own in scores["classes"].items()}
        for key in ("ap50", "labels")
    }
    thresholds = {name: _threshold(*curve) for name, curve in curves.items()} | spec.thresholds
    training = spec.training | {"held_out": summary}
    return Validation(replace(spec, thresholds=thresholds, training=training), curves)


def _as_known_to(spec: ModelSpec, scene: LabelledScene) -> LabelledScene:
    labels = replace(
        scene.labels, names=rename_classes(scene.labels.names, spellings_of(spec.layout.names))
    )
    return replace(scene, labels=labels[np.isin(labels.names, spec.layout.names)])


def _all_counted(scene: LabelledScene) -> LabelledScene:
    flags = np.where(scene.labels.flags == Flag.CUT, Flag.CUT, Flag.ORDINARY)
    return replace(scene, labels=replace(scene.labels, flags=flags))


def _calibrated(matches: Matches, spec: ModelSpec) -> Matches:
    class_ids = np.array([spec.layout.names.index(name) for name in matches.names.tolist()], int)
    scores = spec.score_calibration.apply(matches.scores, class_ids)
    return replace(matches, scores=scores)[scores >= MIN_SCORE]


def _threshold(precisions: np.ndarray, recalls: np.ndarray) -> float:
    """For calibrated scores, F1 peaks at a threshold of half its own peak (Lipton et al., 2014)."""
    best = np.max(2 * precisions * recalls / np.maximum(precisions + recalls, 1e-9), initial=0)
    return round(float(np.clip(best / 2, *THRESHOLDS)), 2)
