"""Fine-tune on a class that DOTA lacks: ``python benchmarks/fine_tuning.py TURBINES WORK``.

TURBINES is a clone of github.com/lbborkowski/wind-turbine-detector (MIT; USDA NAIP imagery). Its
300 px chips are joined into one scene to learn from and one to score on.
"""

import csv
import json
import sys
from collections import defaultdict
from pathlib import Path

import cv2
import geopandas
import numpy as np
import shapely
from run import AEROFIELD, timed
from scenes import CRS, GSD, JPEG, NORTH, WEST, create

CHIP = 300
BOUNDS = ("xmin", "ymin", "xmax", "ymax")


def join_chips(source: Path, split: str, work: Path) -> tuple[Path, geopandas.GeoDataFrame]:
    boxes = defaultdict(list)
    with (source / "annotations" / f"{split}_labels.csv").open() as file:
        for row in csv.DictReader(file):
            boxes[row["filename"]].append([float(row[key]) for key in BOUNDS])
    across, placed = int(np.ceil(np.sqrt(len(boxes)))), []
    image = np.zeros((across * CHIP, across * CHIP, 3), np.uint8)
    for number, name in enumerate(np.random.default_rng(0).permutation(sorted(boxes))):
        y, x = np.multiply(divmod(number, across), CHIP)
        chip = cv2.imread(str(source / "images" / split / name), cv2.IMREAD_COLOR_RGB)
        image[y : y + len(chip), x : x + chip.shape[1]] = chip
        placed += [np.add(box, [x, y, x, y]) for box in boxes[name]]
    with create(path := work / f"{split}.tif", *image.shape[:2], **JPEG) as scene:
        scene.write(image.transpose(2, 0, 1))
    bounds = np.array(placed) * ([GSD, -GSD] * 2) + [WEST, NORTH] * 2
    return path, geopandas.GeoDataFrame(
        {"class": ["turbine"] * len(bounds)}, geometry=shapely.box(*bounds.T), crs=CRS
    )


def main(source: Path, work: Path) -> None:
    work.mkdir(exist_ok=True)
    (scene, labels), (other, truth) = (
        join_chips(source, split, work) for split in ("train", "test")
    )
    truth.to_file(work / "truth.gpkg")
    eastings = labels.bounds.minx
    print("| Labelled | Labels | Training | AP50 on the other scene |\n|---|---|---|---|")
    for name, share in (("all", 1), ("a third", 1 / 3)):
        drawn, model = labels[eastings <= eastings.quantile(share)], work / f"{name}.safetensors"
        drawn.to_file(file := work / f"{name}.gpkg")
        run = timed(
            [*AEROFIELD, "train", scene, "--labels", file, "-o", model, "--overwrite", "-q"]
        )
        score = ["eval", other, "--labels", work / "truth.gpkg", "--model", model, "--json", "-q"]
        ap = json.loads(timed([*AEROFIELD, *score]).printed)["map50"]
        print(f"| {name} | {len(drawn)} | {run.seconds:.0f} s | {ap:.1f} |", flush=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
