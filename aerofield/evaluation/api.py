"""``aerofield.evaluate``: a model's detections, or saved ones, scored against ground truth."""

import logging
import math
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from aerofield.class_names import class_key
from aerofield.datasets.areas import within_aoi
from aerofield.datasets.images import metric_axes
from aerofield.datasets.inputs import Data, LabelSource, as_names, label_paths
from aerofield.datasets.read import read_labelled_scenes
from aerofield.datasets.validate import count_faults
from aerofield.detection.selection import MinScore
from aerofield.errors import OptionError, OutputError, checks_keywords, option
from aerofield.evaluation.detection_files import read_detections
from aerofield.evaluation.predict import scan_scenes
from aerofield.evaluation.report import reserve_errors, write_errors
from aerofield.files import Outputs
from aerofield.labels import Flag, LabelledScene, Metric, are_points
from aerofield.metrics.centres import default_distance
from aerofield.metrics.scores import Scores, count_labels, match_scenes, metric_of, summarise_scenes
from aerofield.models.modelfile import Model
from aerofield.scanning.options import ScanOptions
from aerofield.tiling.raster.dependencies import local_files
from aerofield.tiling.raster.source import ReadOptions, describe

if TYPE_CHECKING:
    from distributed import Client
    from pyproj import CRS

    from aerofield.tiling.aoi import AoiLike

MIN_SCORE = 0.05
"""AP needs the whole precision-recall curve, so scenes are scanned down to this score."""
MAX_DISTANCE_RATIO = 100
"""A match distance of more times the default would pair anything with anything, and slowly."""
MAX_HEADING_ERROR = 45
"""Degrees. If all objects face one way, only a model can tell that labels start elsewhere."""
FOR_SAVED_DETECTIONS = {"min_score", "classes", "gsd", "crs", "each", "progress"}
"""The scan's options that still mean something when nothing is scanned."""

log = logging.getLogger(__name__)


@checks_keywords
def evaluate(
    data: Data,
    model: str | Path | Model | None = None,
    detections: str | Path | None = None,
    *,
    labels: "LabelSource | None" = None,
    class_column: str | None = None,
    heading_column: str | None = None,
    aoi: "AoiLike | None" = None,
    match: Literal["iou", "centre"] | None = None,
    match_distance: float | None = None,
    errors: str | Path | None = None,
    overwrite: bool = False,
    min_score: MinScore | None = None,
    classes: str | Sequence[str] | None = None,
    stated_gsd: bool = False,
    gsd: float | None = None,
    resolution: float | None = None,
    bands: Sequence[int] | None = None,
    stretch: Sequence[float] | None = None,
    crs: "str | int | CRS | None" = None,
    nodata: float | None = None,
    tile: int = ScanOptions.tile,
    overlap: int = ScanOptions.overlap,
    rfa: str | None = None,
    device: str = ScanOptions.device,
    precision: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    client: "Client | None" = None,
    progress: bool = False,
) -> Scores:
    """Score a model, or saved detections, against ground truth.

    Args:
        data: Data sets' folders, of which the ``val`` split is scored; or, with ``labels``, scenes.
        model: The model that scans the scenes; the default one if neither it nor ``detections``
            is given.
        detections: An output of ``scan``, any layer of boxes or points, or DOTA Task 1 files.
        labels: The objects in the scenes, as boxes, outlines or points: files, a folder or a
            GeoDataFrame. Only their classes are scored.
        class_column: The column of ``labels`` with the class, if it has no usual name.
        heading_column: Its column of degrees clockwise from true north.
        aoi: Score only the objects whose centres lie in these polygons.
        match: ``"iou"`` gives AP by the data set's own metric. ``"centre"`` scores just what a scan
            reports, by whether each centre lies on a label. The default is IoU, but for points.
        match_distance: Match centres that are at most this many metres apart (pixels, if the pixel
            size is unknown). For point labels the default is half their median spacing.
        errors: A GeoPackage to write the true positives, false positives and misses to.
        overwrite: Replace ``errors`` if it exists.
        min_score: Leave out detections that score less: one score, or one for some classes.
        classes: Score only these classes.
        stated_gsd: Scan each scene at the pixel size that its label file states.
        gsd: This and the remaining options are as for :func:`aerofield.scan`.

    Returns:
        A dict of percentages and counts, overall and under ``classes``: ``precision``, ``recall``,
        ``f1``, ``count_error`` and, by IoU, ``map50``. ``metric`` names the rules.

    Raises:
        AerofieldError: The data, the labels or an option cannot be used.

    Example::

        scores = aerofield.evaluate("scene.tif", labels="cars.gpkg", match="centre")
        scores["classes"]["small-vehicle"]["f1"]
    """
    options = ScanOptions(
        model=model or ScanOptions.model,
        min_score=min_score,
        classes=classes,
        gsd=gsd,
        resolution=resolution,
        bands=bands,
        stretch=stretch,
        crs=crs,
        nodata=nodata,
        tile=tile,
        overlap=overlap,
        rfa=rfa,
        device=device,
        precision=precision,
        workers=workers,
        scheduler=scheduler,
        client=client,
        each=True,
        progress=progress,
    )
    if detections is not None:
        _refuse_scan_options(options, model, stated_gsd)

    with Outputs(overwrite, [*as_names(data), *label_paths(labels), model, detections, aoi]) as out:
        if errors is not None:
            reserve_errors(out, Path(errors))
        scenes = read_labelled_scenes(data, "val", labels, class_column, heading_column)
        faults = count_faults(scenes)
        if errors is not None:
            out.protect(file for scene in scenes for file in local_files(str(scene.image)))
        scenes = scenes if aoi is None else within_aoi(scenes, aoi)
        scenes = _with_classes(scenes, classes, only_labelled=labels is not None)
        scenes = [_with_scale(scene, options, stated_gsd) for scene in scenes]
        count_labels(scenes)  # refuses to scan for nothing

        if detections is None:
            options, saved = replace(options, model=options.load_model()), None
            finds_points = bool(options.load_model().spec.layout.is_point.any())
        else:
            saved = read_detections(Path(detections), scenes, min_score)
            finds_points = any(are_points(own.quads).any() for own in saved)
        metric = _choose_metric(match, match_distance, scenes, finds_points)
        scenes = [replace(scene, metric=metric) for scene in scenes]
        distance = _choose_distance(match_distance, scenes) if metric == Metric.DISTANCE else None
        if metric.is_by_iou and min_score is None:
            options = replace(options, min_score=MIN_SCORE)
        predictions = saved or scan_scenes(scenes, options, stated_gsd)

        matches = match_scenes(predictions, scenes, distance)
        scores = summarise_scenes(matches, scenes)
        scores["scenes"], scores["label_faults"] = len(scenes), faults
        if labels is None and (scores["heading_median_deg"] or 0) > MAX_HEADING_ERROR:
            log.warning(
                "Most headings disagree with the labels': check that their corner order starts "
                "at the front"
            )
        if distance is not None:
            scores["match_distance"] = distance
            scores["match_unit"] = "px" if scenes[0].pixel_axes is None else "m"
        if errors is not None:
            write_errors(out, Path(errors), matches, scenes)
            scores["errors"] = str(errors)
    for note in out.notes():
        log.warning("%s", note)
    if out.errors():
        raise OutputError(out.errors()[0])
    return scores


def _refuse_scan_options(
    options: ScanOptions, model: str | Path | Model | None, stated_gsd: bool
) -> None:
    if model is not None:
        raise OptionError(
            f"{option('model')} and {option('detections')} are two things to score: give one"
        )
    unused = ["stated_gsd"] if stated_gsd else []
    for field in fields(options):
        value, default = getattr(options, field.name), getattr(ScanOptions, field.name)
        if field.name not in FOR_SAVED_DETECTIONS and not np.array_equal(value, default):
            unused.append(field.name)
    if unused:
        raise OptionError(
            f"{option(unused[0])} is for a scan, and {option('detections')} are already scanned: "
            "leave one out"
        )


def _with_classes(
    scenes: list[LabelledScene], classes: str | Sequence[str] | None, only_labelled: bool
) -> list[LabelledScene]:
    """Limit scoring to ``classes``, and if asked to those that have a label somewhere."""
    if classes is None and not only_labelled:
        return scenes
    scored = {name for scene in scenes for name in scene.labels.names.tolist()}
    if classes is not None and not all(scene.unnamed for scene in scenes):
        asked = set(map(class_key, classes.split(",") if isinstance(classes, str) else classes))
        scored = {name for name in scored if class_key(name) in asked}

    def limit(scene: LabelledScene) -> LabelledScene:
        # The others stay, flagged: by centre, a car found on a lorry is not a false positive.
        flags = np.where(np.isin(scene.labels.names, list(scored)), scene.labels.flags, Flag.CUT)
        sought = scored if scene.labelled_classes is None else scored & scene.labelled_classes
        labels = replace(scene.labels, flags=flags)
        return replace(scene, labels=labels, labelled_classes=frozenset(sought))

    return list(map(limit, scenes))


def _with_scale(scene: LabelledScene, options: ScanOptions, stated_gsd: bool) -> LabelledScene:
    """Give a scene whose own pixel size is unknown the one that the options state."""
    gsd = (stated_gsd and scene.gsd) or options.gsd
    if gsd is None and options.crs is None:
        return scene
    source = describe(str(scene.image), ReadOptions.of(bands=1, gsd=gsd, crs=options.crs))
    return replace(scene, pixel_axes=metric_axes(source))


def _choose_metric(
    match: str | None,
    distance: float | None,
    scenes: Sequence[LabelledScene],
    finds_points: bool,
) -> Metric:
    rule = None if match is None else str(match).lower()
    if rule not in (None, "iou", "centre", "center"):
        raise OptionError(f"{option('match')} takes iou or centre, not {match!r}")
    is_by_distance = distance is not None or any(scene.points for scene in scenes)
    has_no_box = is_by_distance or finds_points
    if rule == "iou" and has_no_box:
        raise OptionError(
            f"Points and {option('match_distance')} are matched by centre, not by overlap: "
            f"leave {option('match')} out"
        )
    if is_by_distance:
        return Metric.DISTANCE
    return Metric.CENTRE if has_no_box or rule in ("centre", "center") else metric_of(scenes)


def _choose_distance(asked: float | None, scenes: Sequence[LabelledScene]) -> float:
    unscaled = [scene.image for scene in scenes if scene.pixel_axes is None]
    if 0 < len(unscaled) < len(scenes):
        raise OptionError(
            f"{unscaled[0]} has no pixel size to measure distances by: give {option('gsd')}"
        )
    usual = default_distance(scenes)
    if asked is None:
        return float(f"{usual:.3g}")  # as it is printed
    if not (isinstance(asked, int | float) and 0 < asked < math.inf):
        raise OptionError(f"{option('match_distance')} takes a length in metres, above 0")
    if asked > MAX_DISTANCE_RATIO * usual:
        raise OptionError(
            f"{option('match_distance', asked)} would match anything, since the labels are "
            f"{2 * usual:.3g} apart: give less"
        )
    return float(asked)
