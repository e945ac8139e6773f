"""Labelled scenes, scored by their data set's own metric."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

from aerofield.class_names import class_key, rename_classes, spellings_of
from aerofield.errors import DatasetError
from aerofield.labels import CocoLabels, Flag, LabelledScene, Metric
from aerofield.metrics.coco import summarise_coco
from aerofield.metrics.scores import CocoSceneMatches, Matches, Predictions, match, summarise

log = logging.getLogger(__name__)


def metric_of(scenes: Sequence[LabelledScene]) -> Metric:
    folders = {scene.metric: scene.image.parent for scene in scenes}
    if len(folders) > 1:
        mixed = ", ".join(f"{metric} for {folder}" for metric, folder in folders.items())
        raise DatasetError(f"The data sets have different metrics ({mixed}): score each on its own")
    return scenes[0].metric


def count_labels(scenes: Sequence[LabelledScene]) -> dict[str, int]:
    """The labels that are scored, by class."""
    ordinary = (s.labels.names[s.labels.flags == Flag.ORDINARY].tolist() for s in scenes)
    if not (counts := Counter(name for names in ordinary for name in names)):
        raise DatasetError(
            "There are no unflagged labels to score against: check the labels, and --aoi if given"
        )
    return dict(sorted(counts.items()))


def match_scenes(
    predictions: Sequence[Predictions], scenes: Sequence[LabelledScene]
) -> list[Matches]:
    spellings = spellings_of({name for scene in scenes for name in scene.labels.names.tolist()})
    found = sorted({name for own in predictions for name in own.names.tolist()})
    if found and spellings.keys().isdisjoint(map(class_key, found)):
        log.warning(
            "No detection (such as %s) has a class of the labels (such as %s): "
            "rename the labels' classes, or score a model that knows them",
            found[0], min(spellings.values(), default="none"),
        )  # fmt: skip
    return [
        match(replace(own, names=rename_classes(own.names, spellings)), scene)
        for own, scene in zip(predictions, scenes, strict=True)
    ]


def summarise_scenes(
    matches: Sequence[Matches],
    scenes: Sequence[LabelledScene],
    label_counts: dict[str, int],
    metric: Metric,
) -> dict[str, Any]:
    if metric == Metric.COCO:
        labels = [cast(CocoLabels, scene.labels) for scene in scenes]
        return summarise_coco(cast(Sequence[CocoSceneMatches], matches), labels, label_counts)
    return summarise(Matches.concat(matches), label_counts, metric)
