"""How often a corrected total's 95% interval holds the truth, and how wide it is.

    python benchmarks/checked_totals.py SET... --keep FOLDER [--model M] [--classes A,B]

A set is a DOTA folder, or a folder of scenes with its labels beside it as ``SET.gpkg`` (columns
``label`` and ``scene``). The labels stand in for the person who checks plots. Each set is scanned
once for a model, and the result is kept in ``FOLDER``.
"""

import argparse
from pathlib import Path

import geopandas
import numpy as np
import pandas
import shapely
from tables import row

import aerofield
from aerofield.counting.estimator import ClassSample, estimate_total
from aerofield.counting.plots import Plots, lay_plots
from aerofield.counting.read import read_scan
from aerofield.counting.saved import SavedScan
from aerofield.counting.sites import Site, find_sites
from aerofield.datasets.read import read_dataset
from aerofield.models.modelfile import load_model

SEEDS, SIZES = 200, (10, 30, 100)


def scan_once(folder: Path, model: str, keep: Path) -> SavedScan:
    """The set's result under this model, scanned only if it has not been."""
    output = keep / f"{folder.name}-{load_model(model).digest[:8]}.gpkg"
    if not output.exists():
        keep.mkdir(parents=True, exist_ok=True)
        scenes = folder / "images" if (folder / "images").is_dir() else folder
        aerofield.scan(scenes, output, model=model)
    return read_scan(output)


def read_labels(folder: Path) -> pandas.DataFrame:
    """Each label's class, scene and centre on the map. DOTA's count whatever their flags."""
    if (path := Path(f"{folder}.gpkg")).exists():
        labels = geopandas.read_file(path)
        return labels.assign(x=labels.centroid.x, y=labels.centroid.y)
    return pandas.concat(
        pandas.DataFrame(scene.labels.quads.mean(axis=1) * [1, -1], columns=["x", "y"]).assign(
            label=scene.labels.names, scene=scene.image.name
        )
        for scene in read_dataset(folder, "val")
    )


def true_counts(labels: pandas.DataFrame, sites: list[Site], plots: Plots) -> np.ndarray:
    """How many of the labels lie on scanned ground in each plot."""
    counts = np.zeros(len(plots.chances), int)
    for number, site in enumerate(sites):
        centres = site.frame.points(labels[labels.scene.isin(site.scenes)][["x", "y"]].to_numpy())
        centres = centres[shapely.intersects_xy(site.footprint, centres)][:, None]
        own = np.flatnonzero(plots.sites == number)
        lows, highs = plots.bounds[own, :2], plots.bounds[own, 2:]
        np.add.at(
            counts, own[((centres >= lows) & (centres <= highs)).all(axis=2).argmax(axis=1)], 1
        )
    return counts


def simulate(plots: Plots, found: np.ndarray, true: np.ndarray, size: int) -> tuple[float, float]:
    """The percentage of seeds whose interval holds the truth, and its median width as one of it."""
    intervals = []
    for seed in range(SEEDS):
        drawn = plots.draw(size, seed)
        errors = (true - found)[drawn]
        sample = ClassSample(
            chances=plots.chances[drawn],
            found=found[drawn],
            false=(-errors).clip(0),
            missed=errors.clip(0),
            total_found=found.sum(),
            most_found=(found / plots.chances).max(),
            least_chance=plots.chances.min(),
        )
        total = estimate_total(sample)
        intervals.append((total.low, total.high))
    lows, highs = np.transpose(intervals)
    holds = (lows <= true.sum()) & (true.sum() <= highs)
    return 100 * holds.mean(), 100 * np.median(highs - lows) / true.sum()


def main() -> None:
    """Print a row for each set and class."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--keep", required=True, type=Path)
    parser.add_argument("--model", default="default")
    parser.add_argument("--classes", help="checked together; by default, a set's commonest alone")
    options = parser.parse_args()
    row("Set", "Class", "Plots", "Found", "True", *(f"{size} plots: held, width" for size in SIZES))
    for folder in options.sets:
        labels = read_labels(folder)
        scan = scan_once(folder, options.model, options.keep)
        scan = scan.of_classes(options.classes or labels.label.mode()[0])
        sites = find_sites(scan)
        plots = lay_plots(scan, sites)
        for class_id, name in enumerate(scan.classes):
            holders = plots.holders[(scan.class_ids == class_id) & (plots.holders >= 0)]
            found = np.bincount(holders, minlength=len(plots.chances))
            true = true_counts(labels[labels.label == name], sites, plots)
            cells = ("{:.1f}%, {:.0f}%".format(*simulate(plots, found, true, n)) for n in SIZES)
            row(folder.name, name, len(found), found.sum(), true.sum(), *cells)


if __name__ == "__main__":
    main()
