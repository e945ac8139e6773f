"""Planning a run: the training and validation scenes, and the classes and scale that suit them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely

from aerofield.boxes import LENGTH, WIDTH, Floats, from_quads
from aerofield.class_names import class_key
from aerofield.classes import DOTA_CLASSES, ObjectClass
from aerofield.datasets.areas import within_aoi
from aerofield.datasets.images import read_header
from aerofield.datasets.read import find_splits, read_labelled_scenes
from aerofield.errors import DatasetError, OptionError, option
from aerofield.labels import Flag, LabelledScene, Labels
from aerofield.models.spec import ModelSpec, Pass
from aerofield.tiling.canvas import DEFAULT_ENLARGEMENT
from aerofield.tiling.raster.dependencies import local_files
from aerofield.tiling.raster.source import ReadOptions, Source, describe
from aerofield.training.data.lengths import with_length_ranges
from aerofield.training.data.points import with_nominal_boxes
from aerofield.training.data.sources import DataSources
from aerofield.training.data.split import MIN_TO_HOLD_OUT, hold_out, near_labels
from aerofield.training.recipe import Recipe

log = logging.getLogger(__name__)

MAX_CLASSES = 500
MIN_FRONTED = 0.2
"""A class gets a heading if more than this fraction of its labels have one."""
MIN_SIDES = (22, 9)
"""The length and width in pixels below which a typical object is worth enlarging."""
AMPLE_LENGTH = 100
"""The length in pixels to which larger objects are reduced: more would only cost time."""
ONE_PASS_LENGTH = 220
"""Objects up to this long in pixels need no coarser pass."""
MAX_TRAINING_ENLARGEMENT = 1.5
GSD_SLACK = 1.12
"""Imagery within this factor of the training scale is not resampled."""
LENGTH_SLACK = 3
"""A box this many times shorter or longer than the labels is a mistake."""
ANY_GSD = (0.001, 1000.0)


@dataclass(frozen=True)
class DataSplit:
    """The scenes to train on and to validate on, and the spec that they are packed for."""

    spec: ModelSpec
    train: list[LabelledScene]
    sources: list[Source]
    """How each scene of ``train`` is read."""
    val: list[LabelledScene]
    is_spatial: bool
    """Whether a line on the map divides the two, and not a data set's own folders."""

    def count_points(self) -> int:
        """Count the labels to learn from, if they are points."""
        return sum(int(np.sum(s.labels.flags != Flag.CUT)) for s in self.train if s.points)


def plan_data(given: DataSources, recipe: Recipe, base: ModelSpec | None) -> DataSplit:
    """Read the labels, split them, and infer the model's classes and scale.

    Every scene is opened, so that one which could not be validated is refused before training.
    """
    are_vectors = given.labels is not None
    train, val = _split_ground(given) if are_vectors else _split_data_sets(given)
    reading = ReadOptions.of(**given.reading)
    sources = [describe(str(scene.image), reading) for scene in train]
    val_sources = [describe(str(scene.image), reading) for scene in val]
    classes = infer_classes(train, base.layout.classes if base else DOTA_CLASSES, are_vectors)
    spec = recipe.model_spec(classes, base)
    gsds = [source.gsd for source in sources]
    is_too_coarse = np.median([gsd or 0 for gsd in gsds]) > spec.max_gsd
    if are_vectors or is_too_coarse or spec.layout.is_point.any():
        spec = infer_gsd(spec, train, gsds)
    known_gsds = [gsd or scene.gsd for gsd, scene in zip(gsds, train, strict=True)]
    spec = replace(spec, layout=with_length_ranges(spec.layout, train, known_gsds))
    coarsest = max(source.gsd or 0 for source in (*sources, *val_sources))
    if recipe.scan.get("max_gsd", np.inf) * 1.01 < coarsest:
        raise OptionError(
            f"The data has {coarsest:.3g} m pixels, which the model would refuse: "
            "raise the recipe's max_gsd, or leave it out"
        )
    spec = replace(spec, max_gsd=max(spec.max_gsd, round(coarsest, 4)))
    spec = replace(spec, **recipe.for_layout(spec.layout).scan)
    return DataSplit(spec, train, sources, val, is_spatial=are_vectors)


def read_labelled_ground(given: DataSources, split: str) -> list[LabelledScene]:
    """Read a split of the data, each scene limited to the ground on which it is labelled."""
    columns = given.class_column, given.heading_column
    scenes = read_labelled_scenes(given.data, split, given.labels, *columns)
    if any(scene.points for scene in scenes):
        scenes = with_nominal_boxes(scenes)
    if given.aoi is not None:
        return within_aoi(scenes, given.aoi)
    if given.labels is None:
        return scenes
    near = near_labels(scenes)
    if near:
        log.warning(
            "Using only the ground near the labels, %.0f%% of their scenes. Every object there "
            "must be labelled; %s marks the ground exactly",
            100 * _fraction_used(near),
            option("aoi"),
        )
    return near


def scene_files(scenes: Sequence[LabelledScene]) -> list[str]:
    """List the files that the scenes' imagery needs."""
    images = {str(scene.image) for scene in scenes}
    return [file for image in images for file in local_files(image)]


def _fraction_used(scenes: Sequence[LabelledScene]) -> float:
    whole = sum(np.prod(read_header(scene.image).shape) for scene in scenes)
    return float(shapely.area([scene.area for scene in scenes]).sum() / whole)


def _split_ground(given: DataSources) -> tuple[list[LabelledScene], list[LabelledScene]]:
    train, val = hold_out(read_labelled_ground(given, "train"))
    if train and not val:
        log.warning(
            "Nothing is held out, so the model is not scored and its thresholds are a guess: "
            "label %d objects or more",
            MIN_TO_HOLD_OUT,
        )
    return train, val


def _split_data_sets(given: DataSources) -> tuple[list[LabelledScene], list[LabelledScene]]:
    train = read_labelled_ground(given, "train")
    split = [name for name in given.data if {"train", "val"} <= {*find_splits(Path(name))}]
    seen = {scene.image.resolve() for scene in train}
    val = read_labelled_scenes(split, "val") if split else []
    return train, [scene for scene in val if scene.image.resolve() not in seen]


def infer_classes(
    scenes: Sequence[LabelledScene], known: Sequence[ObjectClass], are_vectors: bool
) -> tuple[ObjectClass, ...]:
    """List the labels' classes, with whether each has a heading and an angle.

    Known classes come first, in their order. Only vector labels can give a new class a heading.
    """
    if not any(np.any(scene.labels.flags != Flag.CUT) for scene in scenes):
        raise DatasetError(
            f"There are no labels to learn from: check them, and {option('aoi')} if given"
        )
    labels = Labels.concat([scene.labels for scene in scenes])
    is_upright = np.repeat([s.upright for s in scenes], [len(s.labels) for s in scenes])
    if len(names := np.unique(labels.names).tolist()) > MAX_CLASSES:
        raise DatasetError(
            f"The labels have {len(names):,} classes, and the limit is {MAX_CLASSES}: "
            f"check that {option('class_column')} names a kind of object"
        )
    ranks = {class_key(kind.name): rank for rank, kind in enumerate(known)}
    classes = []
    for name in sorted(names, key=lambda name: ranks.get(class_key(name), len(known))):
        rank, own = ranks.get(class_key(name)), labels.names == name
        kind = ObjectClass(name) if rank is None or known[rank].is_point else known[rank]
        if scenes[0].points:
            classes.append(ObjectClass(name, is_round=True, group=kind.group, is_point=True))
            continue
        fronts = labels.has_heading[own & (labels.flags != Flag.NO_HEADING)]
        shows_front = bool(fronts.sum() > MIN_FRONTED * len(fronts))
        has_front = (kind.has_front or are_vectors) and shows_front
        is_round = bool(kind.is_round or is_upright[own].all()) and not has_front
        classes.append(replace(kind, name=name, has_front=has_front, is_round=is_round))
    return tuple(classes)


def infer_gsd(
    spec: ModelSpec, scenes: Sequence[LabelledScene], gsds: Sequence[float | None]
) -> ModelSpec:
    """Choose the pixel size to train and scan at, and the passes, from the labels' sizes.

    It is the imagery's own, unless the smallest class is too small or amply large at that.
    ``gsds`` holds each scene's pixel size in metres.
    """
    native = float(np.median(known)) if (known := [gsd for gsd in gsds if gsd]) else None
    labels = Labels.concat([scene.labels for scene in scenes])
    units = np.repeat([gsd or native or 1 for gsd in gsds], [len(s.labels) for s in scenes])
    sides = np.sort(from_quads(labels.quads)[:, [LENGTH, WIDTH]])[:, ::-1] * units[:, None]
    typical = np.array([np.median(sides[labels.names == n], axis=0) for n in spec.layout.names])
    gsd = _best_gsd(typical, native) if native else 1
    shortest, longest = (np.quantile(sides[:, 0], [0.02, 0.98]) / gsd).tolist()
    only = Pass(1, round(shortest / LENGTH_SLACK), round(longest * LENGTH_SLACK))
    passes = (only,) if longest < ONE_PASS_LENGTH else ModelSpec.passes
    lengths = typical[:, 0].round(2).tolist() if native else [None] * len(typical)
    if spec.layout.is_point.any():  # their squares say nothing of their objects' size
        passes, lengths = (Pass(1),), [None] * len(typical)
    classes = zip(spec.layout.classes, lengths, strict=True)
    layout = replace(spec.layout, classes=tuple(replace(k, typical_length_m=n) for k, n in classes))
    low, high = (round(gsd * k, 4) for k in (1 / GSD_SLACK, GSD_SLACK)) if native else ANY_GSD
    max_gsd = DEFAULT_ENLARGEMENT * high
    return replace(spec, layout=layout, passes=passes, gsd_range=(low, high), max_gsd=max_gsd)


def _best_gsd(typical: Floats, native: float) -> float:
    """``typical`` (classes, 2) holds each class's length and width in metres."""
    coarsest = float((typical / MIN_SIDES).min())
    finest = min(float(typical[:, 0].min()) / AMPLE_LENGTH, coarsest)
    return max(float(np.clip(native, finest, coarsest)), native / MAX_TRAINING_ENLARGEMENT)
