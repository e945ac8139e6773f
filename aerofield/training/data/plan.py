"""From what a user gives to what is learnt from, what is held out, and the model's outline."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from aerofield.classes import DOTA_CLASSES
from aerofield.datasets.areas import within_aoi
from aerofield.datasets.read import find_splits, read_labelled_scenes
from aerofield.files import digest, file_signature
from aerofield.labels import LabelledScene
from aerofield.models.spec import ModelSpec
from aerofield.tiling.raster.source import ReadOptions, Source, describe
from aerofield.training.data.split import LEAST_TO_HOLD_OUT, hold_out, near_labels
from aerofield.training.data.suiting import infer_classes, infer_gsd
from aerofield.training.recipe import Recipe

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DataSources:
    data: list[str]
    labels: str | Path | None
    class_column: str | None
    heading_column: str | None
    aoi: Any
    reading: ReadOptions


@dataclass(frozen=True)
class DataSplit:
    spec: ModelSpec
    train: list[LabelledScene]
    sources: list[Source]
    """One for each scene that is learnt from."""
    held_out: list[LabelledScene]

    @property
    def key(self) -> str:
        """Changes with anything that changes the shards."""
        content = [
            (
                source, file_signature(scene.image), sorted(scene.labelled_classes or ()),
                scene.upright,
                scene.area and scene.area.wkb, [a.tobytes() for a in vars(scene.labels).values()],
            )
            for scene, source in zip(self.train, self.sources, strict=True)
        ]  # fmt: skip
        return digest(self.spec, list(map(digest, content)))[:12]


def plan_data(given: DataSources, recipe: Recipe, base: ModelSpec | None) -> DataSplit:
    are_drawn = given.labels is not None
    learnt, held_out = _drawn(given) if are_drawn else _data_sets(given)
    sources = [describe(str(scene.image), given.reading) for scene in learnt]
    classes = infer_classes(learnt, base.layout.classes if base else DOTA_CLASSES, are_drawn)
    spec = recipe.model_spec(classes, base)
    if are_drawn:
        spec = infer_gsd(spec, learnt, [source.gsd for source in sources])
    return DataSplit(replace(spec, **recipe.scan), learnt, sources, held_out)


def _drawn(given: DataSources) -> tuple[list[LabelledScene], list[LabelledScene]]:
    columns = given.class_column, given.heading_column
    scenes = read_labelled_scenes(given.data, "train", given.labels, *columns)
    scenes = near_labels(scenes) if given.aoi is None else within_aoi(scenes, given.aoi)
    learnt, held_out = hold_out(scenes)
    if learnt and not held_out:
        log.warning(
            "Nothing is held out, so the model is not scored and its thresholds are a guess: "
            "label %d objects or more", LEAST_TO_HOLD_OUT,
        )  # fmt: skip
    return learnt, held_out


def _data_sets(given: DataSources) -> tuple[list[LabelledScene], list[LabelledScene]]:
    learnt = read_labelled_scenes(
        given.data, "train", None, given.class_column, given.heading_column
    )
    split = [name for name in given.data if {"train", "val"} <= {*find_splits(Path(name))}]
    seen = {scene.image.resolve() for scene in learnt}
    held_out = read_labelled_scenes(split, "val") if split else []
    held_out = [scene for scene in held_out if scene.image.resolve() not in seen]
    return learnt if given.aoi is None else within_aoi(learnt, given.aoi), held_out
