"""Count street trees from point labels: ``python benchmarks/trees.py CLONE WORK [OPTION...]``.

CLONE is a clone, bare or not, of github.com/jonathanventura/urban-tree-detection-data (Ventura et
al., 2024; CC BY 4.0; USDA NAIP imagery at 0.6 m). A model is trained on the train and val tiles of
its Southern California split, and scored on the test tiles. Any options go to ``aerofield train``.
"""

import json
import subprocess
import sys
from pathlib import Path

import geopandas
import numpy as np
import pandas
import rasterio
import shapely
from run import AEROFIELD, timed

COMMIT = "78e81bd"
SPLITS = {"train": ("train_socal", "val_socal"), "test": ("test_socal",)}
MATCH_METRES = 6
"""As in the paper."""


def git(clone: Path, *arguments: str) -> bytes:
    return subprocess.check_output(["git", "-C", clone, *arguments])


def build(clone: Path, lists: tuple[str, ...], folder: Path) -> None:
    """Write the listed tiles to ``images``, their trees, and the area that they cover."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    labelled = git(clone, "ls-tree", "--name-only", f"{COMMIT}:csv").decode().split()
    names = b"\n".join(git(clone, "show", f"{COMMIT}:{name}.txt") for name in lists).decode()
    trees, areas = [], []
    for name in names.split():
        path = folder / "images" / f"{name}.tif"
        path.write_bytes(git(clone, "show", f"{COMMIT}:images/{name}.tif"))
        with rasterio.open(path) as tile:
            areas.append(geopandas.GeoSeries([shapely.box(*tile.bounds)], crs=tile.crs))
            if f"{name}.csv" not in labelled:  # it has no trees
                continue
            lines = git(clone, "show", f"{COMMIT}:csv/{name}.csv").splitlines()
            cols, rows = np.loadtxt(lines, delimiter=",", skiprows=1, ndmin=2).T
            points = shapely.points(*rasterio.transform.xy(tile.transform, rows, cols))
            trees.append(
                geopandas.GeoDataFrame(
                    {"class": "tree"}, range(len(points)), geometry=points, crs=tile.crs
                )
            )
    pandas.concat(part.to_crs(4326) for part in areas).to_file(folder / "area.gpkg")
    pandas.concat(part.to_crs(4326) for part in trees).to_file(folder / "trees.gpkg")


def data_of(folder: Path) -> list:
    return [folder / "images", "--labels", folder / "trees.gpkg", "--aoi", folder / "area.gpkg"]


def main(clone: Path, work: Path, options: list[str]) -> None:
    for split, lists in SPLITS.items():
        if not (work / split / "trees.gpkg").exists():
            build(clone, lists, work / split)
    model = work / "trees.safetensors"
    training = timed(
        [*AEROFIELD, "train", *data_of(work / "train"), "-o", model, "--overwrite", *options]
    )
    print(training.printed, file=sys.stderr)
    score = ["eval", *data_of(work / "test"), "--model", model, "--match-distance", MATCH_METRES]
    scores = json.loads(timed([*AEROFIELD, *score, "--json", "-q"]).printed)
    print("| Options | Training | Precision | Recall | F1 | Count |\n|---|---|---|---|---|---|")
    figures = " | ".join(f"{scores[key] or 0:.1f}" for key in ("precision", "recall", "f1"))
    print(
        f"| {' '.join(options) or 'None'} | {training.seconds:.0f} s | {figures} "
        f"| {scores['count_error']:+.1f}% |"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
