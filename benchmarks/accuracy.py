"""The model card's figures: ``python benchmarks/accuracy.py DOTA [--model M] [--chart OUT.png]``.

``--by-centre`` takes a DOTA folder of one class from another source, and ``--empty`` a folder of
images with nothing to find. Each takes the pixel size in metres; the first takes 0 for unknown.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import rasterio
import shapely
from matplotlib.figure import Figure
from tables import row

import aerofield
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
    ratios, names = [], []
    for own, scene in zip(match_scenes(predictions, scenes), scenes, strict=True):
        hits = own[(own.at_50 == Verdict.TP) & (own.scores >= CONFIDENT)]
        found, drawn = (from_quads(q) for q in (hits.quads, scene.labels.quads[hits.matches]))
        ratios += (long_sides(found) / long_sides(drawn)).tolist()
        names += hits.names.tolist()
    for name in ("ship", "large-vehicle"):
        own = np.array(ratios)[np.array(names) == name]
        row(f"Median length of a {name}, % of its label's", 100 * np.median(own))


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


def car_counts(scenes: list, model: str) -> None:
    """Scenes finer than 0.3 m, averaged down. Every car counts, but for those cut by a gap."""
    fine = [s for s in scenes if s.gsd and s.gsd <= 0.3 and np.sum(s.labels.names == CAR) >= 10]
    fine = reflagged(fine, lambda labels: labels.flags != Flag.CUT)
    truth = np.array([np.sum((s.labels.names == CAR) & (s.labels.flags == 0)) for s in fine])
    for gsd in (0.3, 0.6, 1.0):
        with tempfile.TemporaryDirectory() as folder:
            coarse = [coarsened(scene, gsd, Path(folder)) for scene in fine]
            predictions = scan_scenes(coarse, ScanOptions(model=model, gsd=gsd, each=True))
        matches = match_scenes(predictions, coarse)
        found = np.array([np.sum((j.names == CAR) & (j.at_50 != Verdict.IGNORED)) for j in matches])
        off = 100 * (found.sum() / truth.sum() - 1), 100 * np.median(abs(found / truth - 1))
        row(f"Cars at {gsd} m: total's error, median scene's", *off, truth.sum(), len(fine))


def coarsened(scene, gsd: float, folder: Path):
    with rasterio.open(scene.image) as dataset:
        bgr, zoom = dataset.read([3, 2, 1]).transpose(1, 2, 0), scene.gsd / gsd
    small = cv2.resize(bgr, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    cv2.imwrite(str(path := folder / f"{scene.image.stem}.bmp"), small)
    return replace(scene, image=path, labels=replace(scene.labels, quads=scene.labels.quads * zoom))


def by_centre(folder: Path, name: str, gsd: float, model: str) -> None:
    """A label is found if it holds a detection's centre."""
    scenes, hits, claimed = read_dataset(folder, "val"), 0, 0
    options = ScanOptions(model=model, gsd=gsd or None, classes=[name], each=True)
    for own, scene in zip(scan_scenes(scenes, options), scenes, strict=True):
        tree = shapely.STRtree(shapely.polygons(scene.labels.quads))
        found, labels = tree.query(shapely.points(own.quads.mean(axis=1)), "within")
        hits, claimed = hits + min(len(set(found)), len(set(labels))), claimed + len(own)
    total = sum(len(scene.labels) for scene in scenes)
    row(f"{folder.name}: precision, recall", 100 * hits / claimed, 100 * hits / total, total)


def empty_land(folder: Path, gsd: float, model: str) -> None:
    found = aerofield.scan(folder, model=model, gsd=gsd, each=True)
    pixels = sum(cv2.imread(str(image))[..., 0].size for image in folder.iterdir())
    row(f"{folder}: false objects, km²", len(found), f"{pixels * gsd**2 / 1e6:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dota", type=Path)
    parser.add_argument("--model", default="default")
    parser.add_argument("--chart", type=Path)
    repeated = {"action": "append", "default": []}
    parser.add_argument("--by-centre", nargs=3, metavar=("FOLDER", "CLASS", "GSD"), **repeated)
    parser.add_argument("--empty", nargs=2, metavar=("FOLDER", "GSD"), **repeated)
    asked = parser.parse_args()
    scenes = read_dataset(asked.dota, "val")
    options = ScanOptions(model=asked.model, min_score=MIN_SCORE, each=True)
    predictions = scan_scenes(scenes, options)
    classes(predictions, scenes, asked.chart)
    lengths(predictions, scenes)
    calibration(predictions, scenes)
    stated = scored(scan_scenes(scenes, options, stated_gsd=True), scenes)
    row("mAP50 at the stated pixel sizes", stated["map50"])
    car_counts(scenes, asked.model)
    for folder, name, gsd in asked.by_centre:
        by_centre(Path(folder), name, float(gsd), asked.model)
    for folder, gsd in asked.empty:
        empty_land(Path(folder), float(gsd), asked.model)


if __name__ == "__main__":
    main()
