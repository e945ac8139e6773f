"""Build the field sets: labelled imagery from other places and sensors than DOTA's.

    python recipes/field_sets.py CLONES OUT

CLONES holds git clones at OWNER/NAME; the script names any that is missing. Each set becomes a
folder of GeoTIFFs, with its labels in SET.gpkg. Their places on the map are made up. Only half of
each source is taken, so that the other half stays unseen. No model may be trained on either half.
"""

import json
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import rasterio
import shapely
from affine import Affine
from clones import Clone
from geopandas import GeoDataFrame
from training_sets import RSSCN7, SHIPS, source_name

from aerofield.labels import upright_quads

ESTONIA = "MajnunMan/High-resolution-aerial-imagery-dataset", "2320c53507"
KOMPSAT = "cha-suyeon/Object-Detection-In-Aerial-Images", "c1b72418d9"
CANNES = "K-Oussama/Swimming-Pool-Detection", "e7c34a0b33"

CRS = "EPSG:32633"
SCENE_SPACING_M = 5000
ESTONIA_SIDE_M, ESTONIA_LABEL_GSD = 200, 0.2
THEIR_NAMES = {
    "small-vehicle": ("car", "small car"),
    "large-vehicle": ("bus", "truck"),
    "ship": ("watercraft", "small ship", "large ship"),
    "swimming-pool": ("swimming pool",),
}
OUR_NAME = {theirs: ours for ours, names in THEIR_NAMES.items() for theirs in names}


class Scene(NamedTuple):
    name: str
    bgr: np.ndarray
    gsd: float
    labels: list[tuple[np.ndarray, str]]
    """Each object's corners (4, 2) in pixels, and its class."""


def estonia(gsd: float, clones: Path) -> Iterator[Scene]:
    """Orthophotos of towns. They are published at 0.2 m and 0.4 m; the rest are averaged down."""
    clone, side = Clone(clones, *ESTONIA), round(ESTONIA_SIDE_M / gsd)
    coco = json.loads(clone.read("data/test/annotations-test_20.json"))
    classes = {kind["id"]: OUR_NAME.get(kind["name"].lower()) for kind in coco["categories"]}
    ids = {image["file_name"]: image["id"] for image in coco["images"]}
    folder = "data/test/testing_40" if gsd == 0.4 else "data/test/testing_20"
    zoom = side * ESTONIA_LABEL_GSD / ESTONIA_SIDE_M
    for file in sorted(ids)[::2]:
        labels = []
        for label in coco["annotations"]:
            if label["image_id"] == ids[file] and (name := classes[label["category_id"]]):
                x, y, width, height = label["bbox"]
                quad = upright_quads(np.array([[x, y, x + width, y + height]]))[0]
                labels.append((quad * zoom, name))
        bgr = clone.image(f"{folder}/{file}")
        bgr = cv2.resize(bgr, (side, side), interpolation=cv2.INTER_AREA)
        yield Scene(Path(file).stem.replace(" ", "_"), bgr, ESTONIA_SIDE_M / side, labels)


def kompsat(clones: Path) -> Iterator[Scene]:
    """Satellite scenes: 0.55 m from KOMPSAT-3A, and 0.7 m from KOMPSAT-3."""
    clone = Clone(clones, *KOMPSAT)
    for path in clone.files(r"^sample_dataset/train/.*png$")[::2]:
        if path.name.startswith("OBJ05245"):  # its car parks have no labels
            continue
        labels = []
        for feature in json.loads(clone.read(f"sample_dataset/label/{path.stem}.json"))["features"]:
            if name := OUR_NAME.get(feature["properties"]["type_name"]):
                corners = feature["properties"]["object_imcoords"].split(",")
                labels.append((np.array(corners, float).reshape(4, 2), name))
        yield Scene(path.stem, clone.image(path), 0.55 if "_K3A_" in path.name else 0.7, labels)


def _yolo_scenes(clone: Clone, paths: Iterable, name: str, gsd: float) -> Iterator[Scene]:
    for path in paths:
        bgr = clone.image(path)
        quads = upright_quads(clone.yolo_bounds(path, bgr.shape[1::-1]))
        yield Scene(source_name(path), bgr, gsd, [(quad, name) for quad in quads])


def cannes(clones: Path) -> Iterator[Scene]:
    """Villas with pools."""
    clone = Clone(clones, *CANNES)
    paths = clone.files(r"^UNet_Approach/dataset/images/CANNES")[::8]
    return _yolo_scenes(clone, paths, "swimming-pool", 0.2)


def ships(prefix: str, nominal_gsd: float, clones: Path) -> Iterator[Scene]:
    """Ships on open water, one copy of each source image. Their true pixel sizes are unknown."""
    clone = Clone(clones, *SHIPS)
    copies = clone.files(rf"^ships-aerial-images/valid/images/{prefix}")
    last_copies = {source_name(path): path for path in copies}
    return _yolo_scenes(clone, last_copies.values(), "ship", nominal_gsd)


def countryside(clones: Path) -> Iterator[Scene]:
    """Grass, fields and forest, with no labels and next to nothing to find. 0.4 m is nominal."""
    clone = Clone(clones, *RSSCN7)
    paths = clone.files(r"^(aGrass|bField|eForest)/")[::4]
    return (Scene(path.stem, clone.image(path), 0.4, []) for path in paths)


SETS = {f"estonia-{cm}": partial(estonia, cm / 100) for cm in (20, 30, 40, 60)} | {
    "kompsat": kompsat,
    "cannes": cannes,
    "ships": partial(ships, "GE_", 0.4),
    "masati": partial(ships, r"s\d{4}_", 1.5),
    "countryside": countryside,
}


def write_set(folder: Path, scenes: Iterable[Scene]) -> None:
    """Write scenes in a column on the map, far enough apart that none is joined to the next."""
    folder.mkdir(parents=True)
    polygons, names = [], []
    for number, (name, bgr, gsd, labels) in enumerate(scenes):
        transform = Affine(gsd, 0, 500_000, 0, -gsd, 1_000_000 + number * SCENE_SPACING_M)
        profile = {"height": bgr.shape[0], "width": bgr.shape[1], "count": 3, "dtype": "uint8"}
        path = folder / f"{name}.tif"
        with rasterio.open(path, "w", crs=CRS, transform=transform, **profile) as image:
            image.write(np.moveaxis(bgr, 2, 0)[::-1])
        polygons += [shapely.Polygon([transform * tuple(xy) for xy in quad]) for quad, _ in labels]
        names += [kind for _, kind in labels]
    if names:
        GeoDataFrame({"label": names}, geometry=polygons, crs=CRS).to_file(f"{folder}.gpkg")


if __name__ == "__main__":
    clones, out = map(Path, sys.argv[1:])
    for name, read_scenes in SETS.items():
        write_set(out / name, read_scenes(clones))
