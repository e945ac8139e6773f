"""Score a model on DOTA: ``python benchmarks/accuracy.py DOTA [--model M] [--chart OUT.png]``."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely
from matplotlib.figure import Figure
from tables import row

from aerofield.boxes import from_quads, long_sides
from aerofield.datasets.read import read_dataset
from aerofield.evaluation.api import MIN_SCORE
from aerofield.evaluation.predict import scan_scenes
from aerofield.labels import Flag
from aerofield.metrics.matching import Matches, Verdict
from aerofield.metrics.precision import precision_recall
from aerofield.metrics.scores import CONFIDENT, count_labels, match_scenes, summarise
from aerofield.scanning.options import ScanOptions
from aerofield.training.report import draw_precision_recall

CAR = "small-vehicle"
CRAFT = ("plane", "ship", CAR, "large-vehicle", "helicopter")


def reflagged(scenes: list, counts) -> list:
    """Make ordinary the labels that ``counts`` picks."""
    return [
        replace(s, labels=replace(s.labels, flags=np.where(counts(s.labels), 0, s.labels.flags)))
        for s in scenes
    ]


def scored(predictions: list, scenes: list) -> dict:
    return summarise(Matches.concat(match_scenes(predictions, scenes)), count_labels(scenes))


def is_large_outline(labels) -> np.ndarray:
    return (labels.flags == Flag.NO_HEADING) & (shapely.area(shapely.polygons(labels.quads)) >= 100)


def classes(predictions: list, scenes: list, chart: Path | None) -> None:
    matches, scores = Matches.concat(match_scenes(predictions, scenes)), scored(predictions, scenes)
    row("Class", "Labels", "AP50", "AP75", "Median heading error", "Headings within 10°")
    overall = scores | {"ap50": scores["map50"], "ap75": scores["map75"]}
    for name, own in (scores["classes"] | {"All": overall}).items():
        keys = ("labels", "ap50", "ap75", "heading_median_deg", "heading_within_10")
        row(name, *(own[key] for key in keys))
    errors = matches.heading_errors[np.isin(matches.names, CRAFT) & (matches.scores >= CONFIDENT)]
    row("Headings within 10°, craft", 100 * np.mean(errors[~np.isnan(errors)] <= 10))
    cars = scored(predictions, reflagged(scenes, is_large_outline))["classes"][CAR]
    row("Cars' AP50 with outlines of 100 px² or more", cars["ap50"], cars["labels"])
    if chart:
        figure, curves = Figure((7, 5.5), layout="constrained"), {}
        for name, labels in count_labels(scenes).items():
            own = matches[matches.names == name]
            curves[name] = precision_recall(own.scores, own.at_50, labels)
        draw_precision_recall(figure.subplots(), curves)
        figure.savefig(chart, dpi=100)


def lengths(predictions: list, scenes: list) -> None:
    ratios, names, drawn_lengths = [], [], []
    for own, scene in zip(match_scenes(predictions, scenes), scenes, strict=True):
        hits = own[(own.at_50 == Verdict.TP) & (own.scores >= CONFIDENT)]
        found, drawn = (from_quads(q) for q in (hits.quads, scene.labels.quads[hits.matches]))
        ratios += (long_sides(found) / long_sides(drawn)).tolist()
        drawn_lengths += long_sides(drawn).tolist()
        names += hits.names.tolist()
    for name in ("ship", "large-vehicle"):
        own = np.array(ratios)[np.array(names) == name]
        row(f"Median length of a {name}, % of its label's", 100 * np.median(own))
    is_long = (np.array(names) == "ship") & (np.array(drawn_lengths) > 150)
    row("The same for ships over 150 px", 100 * np.median(np.array(ratios)[is_long]))


def calibration(predictions: list, scenes: list) -> None:
    everything = reflagged(scenes, lambda labels: labels.flags != Flag.CUT)
    matches = Matches.concat(match_scenes(predictions, everything))
    matches = matches[matches.at_50 != Verdict.IGNORED]
    for low, high in ((0.05, 0.3), (0.3, 0.5), (0.5, 0.7), (0.7, 0.9), (0.9, 1)):
        own = matches[(matches.scores >= low) & (matches.scores < high)]
        hits = 100 * np.mean(own.at_50 == Verdict.TP)
        row(f"Scores of {low} to {high}: mean, hits", 100 * own.scores.mean(), hits, len(own))
    fronted = matches[~np.isnan(matches.heading_errors) & (matches.scores >= CONFIDENT)]
    for least in (0, 0.8, 0.9, 0.95):
        kept = fronted.heading_conf >= least
        flips = 100 * np.mean(fronted.heading_errors[kept] > 90)
        row(f"heading_conf from {least}: kept, flipped", 100 * kept.mean(), flips)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dota", type=Path)
    parser.add_argument("--model", default="default")
    parser.add_argument("--chart", type=Path)
    asked = parser.parse_args()
    scenes = read_dataset(asked.dota, "val")
    options = ScanOptions(model=asked.model, min_score=MIN_SCORE, each=True)
    predictions = scan_scenes(scenes, options)
    classes(predictions, scenes, asked.chart)
    lengths(predictions, scenes)
    calibration(predictions, scenes)
    stated = scored(scan_scenes(scenes, options, stated_gsd=True), scenes)
    row("mAP50 at the stated pixel sizes", stated["map50"])


if __name__ == "__main__":
    main()
