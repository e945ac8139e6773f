"""Convert public data to DOTA folders, to train on beside DOTA itself.

    python recipes/extra_data.py nwpu IMAGES ANNOTATIONS.json OUT
    python recipes/extra_data.py empty-land UC_MERCED OUT
    python recipes/extra_data.py towns UC_MERCED OUT
    python recipes/extra_data.py dota-parts YOLO_FOLDER DOTA_TRAIN_LABELS OUT

NWPU VHR-10 (Cheng, Han et al.; outlines by Su, Wei et al.) adds to DOTA's thinnest classes.
UC Merced Land Use (Yang and Newsam) gives land on which there is nothing to find, and streets on
which there are no ships, aircraft or playing fields. ``dota-parts`` is for those who lack the
official download: it gives republished scenes and crops of DOTA their original labels back.
"""

import json
import shutil
import sys
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

from aerofield.classes import DOTA_CLASSES
from aerofield.datasets.dota import LABELLED_CLASSES_FILE, read_labels
from aerofield.datasets.files import IMAGE_SUFFIXES
from aerofield.labels import Flag

# Its planes, ships and vehicles have no heading, and its harbours are not DOTA's.
NWPU_CLASSES = {
    "baseball_diamond": "baseball-diamond",
    "basketball_court": "basketball-court",
    "bridge": "bridge",
    "ground_track_field": "ground-track-field",
    "storage_tank": "storage-tank",
    "tennis_court": "tennis-court",
}
EMPTY_LAND = ("agricultural", "beach", "chaparral", "forest", "river")
TOWNS = (
    "buildings", "denseresidential", "freeway", "golfcourse", "intersection", "mediumresidential",
    "mobilehomepark", "parkinglot", "sparseresidential",
)  # fmt: skip
NOT_IN_TOWNS = (
    "plane", "helicopter", "ship", "harbor", "baseball-diamond", "ground-track-field",
    "soccer-ball-field", "roundabout", "storage-tank",
)  # fmt: skip


def add_scene(out: Path, image: Path, lines: list[str]) -> None:
    for folder in ("images", "labelTxt"):
        (out / folder).mkdir(parents=True, exist_ok=True)
    shutil.copyfile(image, out / "images" / image.name)
    (out / "labelTxt" / f"{image.stem}.txt").write_text("".join(lines))


def label_line(outline: np.ndarray, name: str) -> str:
    if name == "storage-tank":
        x, y, width, height = cv2.boundingRect(outline)
        rectangle = ((x + width / 2, y + height / 2), (width, height), 0)
    else:
        rectangle = cv2.minAreaRect(outline)
    return quad_line(cv2.boxPoints(rectangle), name, Flag.ORDINARY)


def quad_line(quad: np.ndarray, name: str, flag: int) -> str:
    return f"{' '.join(f'{value:.1f}' for value in quad.ravel())} {name} {flag:d}\n"


def nwpu(images: Path, annotations: Path, out: Path) -> None:
    coco = json.loads(annotations.read_text())
    names = {kind["id"]: NWPU_CLASSES.get(kind["name"]) for kind in coco["categories"]}
    lines = defaultdict(list)
    for found in coco["annotations"]:
        if name := names[found["category_id"]]:
            outline = np.concatenate(found["segmentation"]).reshape(-1, 2).astype(np.float32)
            lines[found["image_id"]].append(label_line(outline, name))
    for image in coco["images"]:
        if image["id"] in lines:
            add_scene(out, images / image["file_name"], lines[image["id"]])
    (out / LABELLED_CLASSES_FILE).write_text("\n".join(NWPU_CLASSES.values()))


def empty_land(source: Path, out: Path, kinds: tuple[str, ...] = EMPTY_LAND) -> None:
    for image in sorted(source.rglob("*")):
        if image.parent.name in kinds and image.suffix in IMAGE_SUFFIXES:
            add_scene(out, image, [])


def towns(source: Path, out: Path) -> None:
    empty_land(source, out, TOWNS)
    (out / LABELLED_CLASSES_FILE).write_text("\n".join(NOT_IN_TOWNS))


def dota_parts(yolo: Path, originals: Path, out: Path) -> None:
    for image in sorted((yolo / "images" / "train").iterdir()):
        listed = yolo / "labels" / "train" / f"{image.stem}.txt"
        original = originals / f"{image.stem[:5]}.txt"
        if not (original.exists() and listed.exists()):
            continue
        labels, size = read_labels(original)[0], cv2.imread(str(image)).shape[1::-1]
        corner = crop_corner(image.stem, listed, size, labels.quads)
        if corner is None:
            continue
        quads = labels.quads - corner
        inside = ((quads >= -2) & (quads <= np.add(size, 2))).all(axis=2).sum(axis=1)
        flags = np.where(inside > 2, labels.flags, Flag.CUT)
        touches = ((quads.max(axis=1) > 0) & (quads.min(axis=1) < size)).all(axis=1)
        kept = (part[touches] for part in (quads, labels.names, flags))
        add_scene(out, image, list(map(quad_line, *kept)))
    # Version 1.0 leaves most cars out.
    names = (kind.name for kind in DOTA_CLASSES if kind.name != "small-vehicle")
    (out / LABELLED_CLASSES_FILE).write_text("\n".join(names))


def crop_corner(stem: str, listed: Path, size: tuple, quads: np.ndarray) -> np.ndarray | None:
    """Where a crop lies in its scene: the shift on which most of its own labels agree."""
    if len(stem) == len("P0000"):
        return np.zeros(2)
    own = np.array([line.split()[1:] for line in listed.read_text().splitlines()], float)
    if not len(own) or not len(quads):
        return None
    points = own.reshape(len(own), -1, 2) * size
    middles = points[:, 0] if points.shape[1] == 2 else (points.min(1) + points.max(1)) / 2
    theirs = (quads.min(axis=1) + quads.max(axis=1)) / 2
    shifts = (theirs[None] - middles[:300, None]).reshape(-1, 2).round()
    corners, votes = np.unique(shifts, axis=0, return_counts=True)
    return corners[votes.argmax()] if votes.max() >= 3 else None


if __name__ == "__main__":
    converters = {"nwpu": nwpu, "empty-land": empty_land, "towns": towns, "dota-parts": dota_parts}
    converters[sys.argv[1]](*map(Path, sys.argv[2:]))
