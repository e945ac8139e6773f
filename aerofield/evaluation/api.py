"""``aerofield.evaluate``: a model's detections, or saved ones, scored against labels."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from aerofield.datasets.areas import within_aoi
from aerofield.datasets.files import by_stem
from aerofield.datasets.images import read_header
from aerofield.datasets.inputs import Data
from aerofield.datasets.read import read_labelled_scenes
from aerofield.datasets.validate import count_faults
from aerofield.errors import OptionError
from aerofield.evaluation.detection_files import read_detections
from aerofield.evaluation.errors_layer import check_errors_path, write_errors
from aerofield.evaluation.predict import scan_scenes
from aerofield.evaluation.verdicts import list_matches
from aerofield.export.scene_layers import SceneRows
from aerofield.labels import LabelledScene
from aerofield.metrics.own_metric import count_labels, match_scenes, metric_of, summarise_scenes
from aerofield.metrics.scores import NO_PREDICTIONS, Matches
from aerofield.scanning.options import ScanOptions
from aerofield.tiling.raster.inputs import short_names

MIN_SCORE = 0.05


def evaluate(
    data: Data,
    model: str | Path | None = None,
    detections: str | Path | None = None,
    *,
    labels: str | Path | None = None,
    class_column: str | None = None,
    heading_column: str | None = None,
    aoi: Any = None,
    errors: str | Path | None = None,
    overwrite: bool = False,
    stated_gsd: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Score by the data set's own metric: PASCAL VOC's, COCO's, or else that of DOTA's Task 1.

    ``metric`` names it. ``map50`` and the other shares run from 0 to 100.

    Args:
        data: DOTA, YOLO, PASCAL VOC or COCO folders, of which the ``val`` split is scored; or,
            with ``labels``, scenes.
        model: The model that scans the scenes; the default one if neither it nor ``detections``
            is given.
        detections: An output of ``scan``, or DOTA Task 1 files. Scenes are matched by file stem.
        labels: A vector file of the objects in the scenes. Only its classes are scored.
        class_column: The column of ``labels`` with the class, if it has no usual name.
        heading_column: Its column of degrees clockwise from true north.
        aoi: Score only the objects whose centres lie in these polygons.
        errors: A GeoPackage to write the hits, misses and false objects to.
        overwrite: Replace ``errors`` if it exists.
        stated_gsd: Scan each scene at the pixel size that its label file states.
        **options: As for :func:`aerofield.scan`.
    """
    if model is not None and detections is not None:
        raise OptionError("--model and --detections are two things to score: give one")
    scenes = read_labelled_scenes(data, "val", labels, class_column, heading_column)
    faults, images = count_faults(scenes), [scene.image for scene in scenes]
    if errors is not None:
        files = [Path(file) for file in (labels, detections, aoi) if isinstance(file, str | Path)]
        check_errors_path(Path(errors), overwrite, files + images)
    if labels is not None:
        drawn = frozenset(name for scene in scenes for name in scene.labels.names.tolist())
        scenes = [replace(scene, labelled_classes=drawn) for scene in scenes]
    if aoi is not None:
        scenes = within_aoi(scenes, aoi)
    metric, counts = metric_of(scenes), count_labels(scenes)

    if detections is None:
        fixed: dict[str, Any] = {"min_score": MIN_SCORE, "model": model or "default", "each": True}
        predictions = scan_scenes(scenes, ScanOptions(**fixed | options), stated_gsd)
    else:
        by_name = read_detections(Path(detections), {i.stem: i for i in by_stem(images).values()})
        predictions = [by_name.get(scene.image.stem, NO_PREDICTIONS) for scene in scenes]

    matches = match_scenes(predictions, scenes)
    scores = {"metric": metric.value} | summarise_scenes(matches, scenes, counts, metric)
    scores |= {"scenes": len(scenes), "label_faults": faults}
    if errors is not None:
        scores["errors"] = str(write_errors(Path(errors), _verdict_rows(matches, scenes)))
    return scores


def _verdict_rows(matches: Sequence[Matches], scenes: Sequence[LabelledScene]) -> list[SceneRows]:
    names, rows = short_names([str(scene.image) for scene in scenes]), []
    for own, scene in zip(matches, scenes, strict=True):
        quads, columns = list_matches(own, scene.labels)
        columns["scene"] = np.full(len(quads), names[str(scene.image)], object)
        rows.append(
            SceneRows(read_header(scene.image).georeference, shapely.polygons(quads), columns)
        )
    return rows
