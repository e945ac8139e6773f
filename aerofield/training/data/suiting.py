"""The classes and the scale that suit a set of labels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from aerofield.boxes import LENGTH, WIDTH, Floats, from_quads
from aerofield.class_names import class_key
from aerofield.classes import ObjectClass
from aerofield.errors import DatasetError
from aerofield.labels import Flag, LabelledScene, Labels
from aerofield.models.spec import ModelSpec, Pass
from aerofield.tiling.canvas import MAX_ENLARGEMENT

MAX_CLASSES = 500
FRONTED_SHARE = 0.2
"""A class has a front if this many of its labels show one."""
LEAST_SIDES = (22, 9)
"""The length and width in pixels below which a typical object is worth enlarging."""
AMPLE_LENGTH, ONE_PASS_LENGTH = 100, 220
MOST_ENLARGEMENT, GSD_SLACK = 1.5, 1.12
LENGTH_SLACK = 3
"""A box this many times shorter or longer than the labels is a mistake."""
ANY_GSD = (0.001, 1000.0)


def infer_classes(
    scenes: Sequence[LabelledScene], known: Sequence[ObjectClass], are_drawn: bool
) -> tuple[ObjectClass, ...]:
    """Known classes come first, in their order. Only drawn labels can give a new one a front."""
    if not any(np.any(scene.labels.flags != Flag.CUT) for scene in scenes):
        raise DatasetError("There are no labels to learn from: check them, and --aoi if given")
    labels = Labels.concat([scene.labels for scene in scenes])
    is_upright = np.repeat([s.upright for s in scenes], [len(s.labels) for s in scenes])
    if len(names := np.unique(labels.names).tolist()) > MAX_CLASSES:
        raise DatasetError(
            f"The labels have {len(names):,} classes, and the limit is {MAX_CLASSES}: "
            "check that --class-column names a kind of object"
        )
    ranks = {class_key(kind.name): rank for rank, kind in enumerate(known)}
    classes = []
    for name in sorted(names, key=lambda name: ranks.get(class_key(name), len(known))):
        rank, own = ranks.get(class_key(name)), labels.names == name
        kind = ObjectClass(name, has_front=are_drawn) if rank is None else known[rank]
        fronts = labels.has_heading[own & (labels.flags != Flag.NO_HEADING)]
        has_front = (kind.has_front or are_drawn) and bool(
            fronts.sum() > FRONTED_SHARE * len(fronts)
        )
        is_round = bool(kind.is_round or is_upright[own].all()) and not has_front
        classes.append(replace(kind, name=name, has_front=has_front, is_round=is_round))
    return tuple(classes)


def infer_gsd(
    spec: ModelSpec, scenes: Sequence[LabelledScene], gsds: Sequence[float | None]
) -> ModelSpec:
    """The imagery's own pixel size, unless the smallest class is too small or amply large at it."""
    native = float(np.median(known)) if (known := [gsd for gsd in gsds if gsd]) else None
    labels = Labels.concat([scene.labels for scene in scenes])
    units = np.repeat([gsd or native or 1 for gsd in gsds], [len(s.labels) for s in scenes])
    sides = -np.sort(-from_quads(labels.quads)[:, [LENGTH, WIDTH]]) * units[:, None]
    typical = np.array([np.median(sides[labels.names == n], axis=0) for n in spec.layout.names])
    gsd = _best_gsd(typical, native) if native else 1
    shortest, longest = (np.quantile(sides[:, 0], [0.02, 0.98]) / gsd).tolist()
    only = Pass(1, round(shortest / LENGTH_SLACK), round(longest * LENGTH_SLACK))
    spec = replace(spec, passes=(only,) if longest < ONE_PASS_LENGTH else ModelSpec.passes)
    lengths = typical[:, 0].round(2).tolist() if native else [None] * len(typical)
    classes = zip(spec.layout.classes, lengths, strict=True)
    layout = replace(spec.layout, classes=tuple(replace(k, typical_length_m=n) for k, n in classes))
    low, high = (round(gsd * k, 4) for k in (1 / GSD_SLACK, GSD_SLACK)) if native else ANY_GSD
    return replace(spec, layout=layout, gsd_range=(low, high), max_gsd=MAX_ENLARGEMENT * high)


def _best_gsd(typical: Floats, native: float) -> float:
    coarsest = float((typical / LEAST_SIDES).min())
    finest = min(float(typical[:, 0].min()) / AMPLE_LENGTH, coarsest)
    return max(float(np.clip(native, finest, coarsest)), native / MOST_ENLARGEMENT)
