"""Scores as a table for people."""

from typing import Any

from aerofield.labels import Metric
from aerofield.metrics.scores import CONFIDENT, GOOD_HEADING_DEGREES

COLUMNS = {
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
WIDTH = 11
METRICS = {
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


def as_table(scores: dict[str, Any]) -> str:
    overall = scores | {key: scores[f"m{key}"] for key in COLUMNS if f"m{key}" in scores}
    columns = {key: title for key, title in COLUMNS.items() if key in overall}
    rows = [*scores["classes"].items(), ("all", overall)]
    first = max(len(name) for name, _ in rows)
    lines = [" " * first + "".join(title.rjust(WIDTH) for title in columns.values())]
    lines += [
        name.ljust(first) + "".join(_cell(row[key]).rjust(WIDTH) for key in columns)
        for name, row in rows
    ]
    if (metric := Metric(scores["metric"])) == Metric.COCO:
        lines += [
            f"{title}: " + ", ".join(f"{word} {_cell(scores[key])}" for key, word in words.items())
            for title, words in COCO_LINES.items()
        ]
    lines.append(f"Metric: {metric} ({METRICS[metric]}).")
    footer = (
        f"mAP50 {scores['map50']:.1f} on {scores['scenes']} scenes. Columns after AP75 count "
        f"scores of {CONFIDENT} or more; heading is the median error in degrees."
    )
    written = [f"Wrote {scores['errors']}"] if "errors" in scores else []
    return "\n".join([*lines, footer, *written])


def _cell(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,}" if isinstance(value, int) else f"{value:.1f}"
