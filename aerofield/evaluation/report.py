"""Presenting an evaluation: its scores as a table, and its errors as a styled GeoPackage."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import cast

import numpy as np
import shapely

from aerofield.boxes import Floats, Shapes
from aerofield.datasets.images import read_header
from aerofield.errors import OutputError, option
from aerofield.export.geopackage import SceneRows, write_scene_layers
from aerofield.export.style import errors_style
from aerofield.files import Outputs
from aerofield.labels import Flag, LabelledScene, Metric, are_points
from aerofield.metrics.centres import BOX_MARGIN
from aerofield.metrics.matching import Matches, Verdict
from aerofield.metrics.scores import CONFIDENT, GOOD_HEADING_DEGREES, Figures, Scores, counted
from aerofield.tiling.raster.inputs import short_names

IOU_COLUMNS = {
    "labels": "labels",
    "ap": "AP",
    "ap50": "AP50",
    "ap75": "AP75",
    "precision": "precision",
    "recall": "recall",
    "hit_precision": "hit prec.",
    "heading_median_deg": "heading",
    "heading_within_10": f"<= {GOOD_HEADING_DEGREES} deg",
}
CENTRE_COLUMNS = {
    "labels": "labels",
    "found": "found",
    "count_error": "count, %",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
}
COLUMN_WIDTH = 11
AP_METHODS = {
    Metric.DOTA: "11 points",
    Metric.VOC2007: "11 points",
    Metric.VOC2010: "all points",
    Metric.COCO: "101 points; AP and AR are means over IoU 0.50 to 0.95",
}
COCO_LINES = {
    "AP by size": {"map_small": "small", "map_medium": "medium", "map_large": "large"},
    "AR by size": {"mar_small": "small", "mar_medium": "medium", "mar_large": "large"},
    "AR by detections": {"mar1": "at 1", "mar10": "at 10", "mar100": "at 100"},
}
LAYERS = ("errors", "errors_in_pixels")
POINT_RADIUS = 3
"""In pixels: the layer is of polygons, so a point is drawn as a disc."""


def as_table(scores: Scores) -> str:
    """Lay scores out as text: a row for each class, one for all, and how they were measured."""
    metric, figures = Metric(scores["metric"]), cast(Figures, scores)
    columns = IOU_COLUMNS if metric.is_by_iou else CENTRE_COLUMNS
    overall = {**figures, **{key: figures[f"m{key}"] for key in columns if f"m{key}" in figures}}
    columns = {key: title for key, title in columns.items() if key in overall}
    rows = [*cast(Mapping[str, Figures], scores["classes"]).items(), ("all", overall)]
    first = max(len(name) for name, _ in rows)
    lines = [" " * first + "".join(title.rjust(COLUMN_WIDTH) for title in columns.values())]
    for name, row in rows:
        cells = (_cell(row[key], is_signed=key == "count_error") for key in columns)
        lines.append(name.ljust(first) + "".join(cell.rjust(COLUMN_WIDTH) for cell in cells))
    if metric == Metric.COCO:
        lines += [
            f"{title}: " + ", ".join(f"{word} {_cell(figures[key])}" for key, word in words.items())
            for title, words in COCO_LINES.items()
        ]
    written = [f"Wrote {scores['errors']}"] if "errors" in scores else []
    return "\n".join([*lines, *_method(scores, metric), *written])


def _method(scores: Scores, metric: Metric) -> list[str]:
    if metric.is_by_iou:
        return [
            f"Metric: {metric} ({AP_METHODS[metric]}).",
            f"mAP50 {scores['map50']:.1f} on {scores['scenes']} scenes. Columns after AP75 count "
            f"scores of {CONFIDENT} or more; heading is the median error in degrees.",
        ]
    if metric == Metric.CENTRE:
        rule = f"a detection's centre in a label's box, grown by {BOX_MARGIN} m"
    else:
        rule = f"centres within {scores['match_distance']:g} {scores['match_unit']}"
    return [
        f"Metric: {metric} ({rule}, one to one).",
        f"F1 {scores['f1']:.1f} on {scores['scenes']} scenes, of all that is reported but "
        f"{scores['ignored']:,} on labels that are flagged or of another class.",
    ]


def _cell(value: float | None, is_signed: bool = False) -> str:
    if value is None:
        return "-"
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:+.1f}" if is_signed else f"{value:.1f}"


def reserve_errors(outputs: Outputs, path: Path) -> None:
    """Check, before the work, that the errors can be written to ``path``."""
    if path.suffix.lower() != ".gpkg":
        raise OutputError(f"{option('errors', str(path))} must end in .gpkg")
    outputs.reserve(path, layers=LAYERS)


def write_errors(
    outputs: Outputs, path: Path, matches: Sequence[Matches], scenes: Sequence[LabelledScene]
) -> None:
    """Write the objects that precision and recall count, each with its verdict, on the map."""
    names = short_names([str(scene.image) for scene in scenes])
    rows = [
        _error_rows(own, scene, names[str(scene.image)])
        for own, scene in zip(matches, scenes, strict=True)
    ]
    with outputs.write(path) as draft:
        write_scene_layers(draft, rows, LAYERS, errors_style())


def _error_rows(matches: Matches, scene: LabelledScene, scene_name: str) -> SceneRows:
    shown = counted(matches[matches.at_50 != Verdict.IGNORED], scene.metric)
    is_true = shown.at_50 == Verdict.TP
    is_missed = scene.labels.flags == Flag.ORDINARY
    is_missed[shown.matches[is_true]] = False
    missed = scene.labels[is_missed]
    unknown = np.full(len(missed), np.nan)
    columns = {
        "verdict": np.append(np.where(is_true, "hit", "false"), np.full(len(missed), "miss")),
        "label": np.append(shown.names, missed.names),
        "score": np.append(shown.scores.round(4), unknown),
        "iou": np.append(shown.ious.round(3), unknown),
        "heading_error_deg": np.append(shown.heading_errors.round(1), unknown),
        "scene": np.full(len(shown) + len(missed), scene_name, object),
    }
    polygons = _as_polygons(np.concatenate([shown.quads, missed.quads]))
    return SceneRows(read_header(scene.image).georeference, polygons, columns)


def _as_polygons(quads: Floats) -> Shapes:
    polygons, is_point = np.asarray(shapely.polygons(quads)), are_points(quads)
    polygons[is_point] = shapely.buffer(
        shapely.points(quads[is_point, 0]), POINT_RADIUS, quad_segs=4
    )
    return polygons
