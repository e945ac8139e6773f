"""Calibration by pixel size: average labelled scenes down, and see what the model still counts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import rasterio
import shapely
from rasterio.enums import Resampling

from aerofield.boxes import Floats, Ints
from aerofield.evaluation.predict import scan_scenes
from aerofield.fields.layout import FieldLayout
from aerofield.labels import LabelledScene, Metric
from aerofield.metrics.matching import Matches, Verdict
from aerofield.metrics.scores import count_labels, match_scenes
from aerofield.models.modelfile import Model
from aerofield.models.spec import DEFAULT_THRESHOLD, GsdLevel
from aerofield.scanning.options import ScanOptions
from aerofield.tiling.raster.gdal import allow_no_georeference, open_raster, reading

GSD_TOLERANCE = 1.1
"""A scene this near to a pixel size is used as it is."""
LEGIBLE_PIXELS = 12
"""Where a typical object is shorter than this, people leave many unlabelled."""
MIN_LABELS_TO_SCORE, MIN_LABELS_TO_FIT = 25, 200
THRESHOLDS = np.arange(30, 71) / 100
"""Labelled scenes are busier than most land, where a lower one would invent objects."""
COUNT_WEIGHT = 0.25
"""What an error in the count costs, against the same loss of F1."""


def measure_level(
    model: Model,
    gsd: float,
    scenes: Sequence[LabelledScene],
    fixed: Mapping[str, float],
    options: ScanOptions,
) -> GsdLevel:
    """Choose thresholds for imagery of ``gsd`` metres, and measure each class's F1 at them.

    It uses the scenes whose own ``gsd`` is known and no coarser. ``fixed`` thresholds stay.
    """
    fine = [scene for scene in scenes if scene.gsd and scene.gsd <= gsd * GSD_TOLERANCE]
    fine = [_with_legible_classes(scene, model.spec.layout) for scene in fine]
    if not any(len(scene.labels) for scene in fine):
        return GsdLevel(gsd)
    options = replace(options, model=model, gsd=gsd, min_score=THRESHOLDS[0], each=True)
    with TemporaryDirectory(prefix="aerofield-") as folder:
        coarse = [coarsen(s, gsd, Path(folder, f"{n}.tif")) for n, s in enumerate(fine)]
        predictions = scan_scenes(coarse, options)
    matches = Matches.concat(match_scenes(predictions, coarse))
    matches = matches[matches.at_50 != Verdict.IGNORED]

    thresholds, f1 = {}, {}
    for name, labels in count_labels(coarse).items():
        own = matches[matches.names == name]
        threshold = model.spec.thresholds.get(name, DEFAULT_THRESHOLD)
        if labels >= MIN_LABELS_TO_FIT and name not in fixed:
            f1s, count_errors = _score(own.scores, own.at_50, labels, THRESHOLDS)
            threshold = float(THRESHOLDS[np.argmax(f1s - COUNT_WEIGHT * np.abs(count_errors))])
            thresholds[name] = threshold
        if labels >= MIN_LABELS_TO_SCORE:
            f1s, _ = _score(own.scores, own.at_50, labels, np.array([threshold]))
            f1[name] = round(float(f1s[0]), 2)
    return GsdLevel(gsd, thresholds, f1)


def _with_legible_classes(scene: LabelledScene, layout: FieldLayout) -> LabelledScene:
    """Limit a scene to the classes whose labels can be complete at its own pixel size."""
    shortest = LEGIBLE_PIXELS * (scene.gsd or 0)
    names = {kind.name for kind in layout.classes if (kind.typical_length_m or np.inf) >= shortest}
    names &= scene.labelled_classes or names
    labels = scene.labels[np.isin(scene.labels.names, list(names))]
    return replace(scene, labels=labels, labelled_classes=frozenset(names))


def _score(
    scores: Floats, verdicts: Ints, labels: int, thresholds: Floats
) -> tuple[Floats, Floats]:
    """Return the F1, and the count's relative error, at each threshold."""
    is_reported = scores >= thresholds[:, None]
    found, right = is_reported.sum(axis=1), (is_reported & (verdicts == Verdict.TP)).sum(axis=1)
    return 2 * right / (found + labels), found / labels - 1


def coarsen(scene: LabelledScene, gsd: float, path: Path) -> LabelledScene:
    """Write a scene, averaged down to ``gsd`` metres, as a GeoTIFF with no georeference."""
    assert scene.gsd
    zoom = scene.gsd / gsd if scene.gsd * GSD_TOLERANCE < gsd else 1.0
    with reading(str(scene.image)), open_raster(str(scene.image)) as source:
        shape = max(round(source.height * zoom), 1), max(round(source.width * zoom), 1)
        factors = np.divide(shape, source.shape)[::-1]
        profile = {"count": source.count, "dtype": source.dtypes[0], "tiled": True}
        with (
            allow_no_georeference(),
            rasterio.open(path, "w", height=shape[0], width=shape[1], **profile) as target,
        ):
            target.colorinterp, target.descriptions = source.colorinterp, source.descriptions
            target.write(source.read(out_shape=shape, resampling=Resampling.average))
            target.write_mask(source.dataset_mask(out_shape=shape))
    return replace(
        scene,
        image=path,
        labels=replace(scene.labels, quads=scene.labels.quads * factors),
        area=scene.area and shapely.transform(scene.area, lambda points: points * factors),
        gsd=gsd,
        pixel_axes=np.diag([gsd, -gsd]),
        metric=Metric.DISTANCE if scene.points else Metric.CENTRE,
    )
