"""Build the data sets that the shipped models train on beside DOTA, as DOTA folders.

    python recipes/training_sets.py CLONES OUT [SET...]

CLONES holds git clones at OWNER/NAME; the script names any that is missing. docs/model.md credits
the data. Each folder's ``labelled-classes.txt`` says which classes are known there: the others may
be present without a label.
"""

import json
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import NamedTuple

import cv2
import numpy as np
from clones import Clone
from rasterio.io import MemoryFile

from aerofield.classes import DOTA_CLASSES
from aerofield.datasets.formats.dota import LABELLED_CLASSES_FILE, PATCHES_FILE, read_labels
from aerofield.labels import Flag, upright_quads

DOTA_LABELS = "cristian20021/Anchor-Free_OBB", "c5ed3459e3"
DOTA_SCENES = "youziqing100/dota1.5", "44cf91a590"
DOTA_CROPS = "Ronin-1124/nio12l-model-zoo", "135818d709"
NWPU_IMAGES = "lavish619/DeepLab_NWPU-VHR-10_Dataset_coco", "0c0c89f784"
NWPU_OUTLINES = "chaozhong2010/VHR-10_dataset_coco", "ce0ba0f5f6"
UC_MERCED = "siddhant3c/GNR638_Assignment1", "e6ad4f752b"
RSSCN7 = "palewithout/RSSCN7", "6d77849df8"
NAIP = "jonathanventura/urban-tree-detection-data", "78e81bdbb4"
ROADS = "BBerabi/Road-Segmentation-From-Aerial-Images", "fc1a0fefbf"
SHIPS = "beemabee/Ship_Detection", "35dd954dcc"

ALL = [kind.name for kind in DOTA_CLASSES]
NOT_IN_TOWNS = ["plane", "helicopter", "ship", "harbor", "storage-tank"]
# Its planes, ships and vehicles have no heading, and its harbours are not DOTA's.
NWPU_CLASSES = [
    "baseball-diamond", "basketball-court", "bridge", "ground-track-field", "storage-tank",
    "tennis-court",
]  # fmt: skip
MASATI_MARGIN = 2
"""MASATI's boxes stand about this many pixels clear of their ships."""


class Scene(NamedTuple):
    name: str
    bgr: np.ndarray
    labels: list[tuple[np.ndarray, str, int]]
    """Each object's corners (4, 2), class and flag."""


def dota_parts(clones: Path) -> Iterator[Scene]:
    """Republished scenes and crops of DOTA's training split, with their original labels."""
    originals = Clone(clones, *DOTA_LABELS)
    known = {path.stem: path for path in originals.files(r"^DOTA/train/labelTxt/")}
    for source in (DOTA_SCENES, DOTA_CROPS):
        clone = Clone(clones, *source)
        for path in clone.files(r"images/train/P\d{4}.*\.jpg$"):
            if path.stem[:5] not in known:
                continue
            with TemporaryDirectory() as folder:
                (file := Path(folder, "labels.txt")).write_bytes(
                    originals.read(known[path.stem[:5]])
                )
                labels = read_labels(file)[0]
            bgr = clone.image(path)
            size = bgr.shape[1::-1]
            corner = np.zeros(2)
            if path.stem not in known:
                corner = _crop_corner(clone.yolo_bounds(path, size), labels.quads)
            if corner is None:
                continue
            quads = labels.quads - corner
            inside = ((quads >= -2) & (quads <= np.add(size, 2))).all(axis=2).sum(axis=1)
            flags = np.where(inside > 2, labels.flags, Flag.CUT)
            touches = ((quads.max(axis=1) > 0) & (quads.min(axis=1) < size)).all(axis=1)
            columns = (column[touches] for column in (quads, labels.names, flags))
            yield Scene(path.stem, bgr, list(zip(*columns, strict=True)))


def _crop_corner(bounds: np.ndarray, quads: np.ndarray) -> np.ndarray | None:
    """Find where a crop lies in its scene: the shift on which most of its own labels agree."""
    if not len(bounds) or not len(quads):
        return None
    in_crop, in_scene = (bounds[:, :2] + bounds[:, 2:]) / 2, (quads.min(1) + quads.max(1)) / 2
    shifts = (in_scene[None] - in_crop[:300, None]).reshape(-1, 2).round()
    corners, votes = np.unique(shifts, axis=0, return_counts=True)
    return corners[votes.argmax()] if votes.max() >= 3 else None


def nwpu(clones: Path) -> Iterator[Scene]:
    """NWPU VHR-10, for DOTA's thinnest classes. Each box is its outline's least rectangle."""
    images, folder = Clone(clones, *NWPU_IMAGES), "NWPU VHR-10_dataset_coco"
    coco = json.loads(Clone(clones, *NWPU_OUTLINES).read(f"{folder}/annotations.json"))
    names = {kind["id"]: kind["name"].replace("_", "-") for kind in coco["categories"]}
    labels = defaultdict(list)
    for annotation in coco["annotations"]:
        if (name := names[annotation["category_id"]]) in NWPU_CLASSES:
            outline = np.concatenate(annotation["segmentation"]).reshape(-1, 2).astype(np.float32)
            quad = cv2.boxPoints(cv2.minAreaRect(outline))
            if name == "storage-tank":
                quad = upright_quads(np.array([[*outline.min(0), *outline.max(0)]]))[0]
            labels[annotation["image_id"]].append((quad, name, Flag.ORDINARY))
    for image in coco["images"]:
        if image["id"] in labels:
            bgr = images.image(f"{folder}/positive image set/{image['file_name']}")
            yield Scene(Path(image["file_name"]).stem, bgr, labels[image["id"]])


def _unlabelled(clone: Clone, paths: Iterable[PurePosixPath]) -> Iterator[Scene]:
    return (Scene(f"{path.parent.name}-{path.stem}", clone.image(path), []) for path in paths)


def empty_land(clones: Path) -> Iterator[Scene]:
    """Farmland, forest, scrub, beaches and rivers."""
    merced, rsscn = Clone(clones, *UC_MERCED), Clone(clones, *RSSCN7)
    kinds = "agricultural|beach|chaparral|forest|river"
    yield from _unlabelled(merced, merced.files(rf"^data/train/({kinds})/"))
    # The first two of every four tiles are kept for testing.
    tiles = rsscn.files(r"^(aGrass|bField|eForest)/")
    yield from _unlabelled(rsscn, tiles[2::4] + tiles[3::4])


def towns(clones: Path) -> Iterator[Scene]:
    """Streets, housing and car parks, where nothing is a ship, a tank or an aircraft."""
    merced, rsscn, roads = (Clone(clones, *source) for source in (UC_MERCED, RSSCN7, ROADS))
    kinds = r"buildings|\w+residential|freeway|golfcourse|intersection|mobilehomepark|parkinglot"
    yield from _unlabelled(merced, merced.files(rf"^data/train/({kinds})/"))
    yield from _unlabelled(rsscn, rsscn.files(r"^(fResident|gParking)/")[::2])
    yield from _unlabelled(roads, roads.files(r"^data/(training/images|test_images)/.*png$"))
    naip = Clone(clones, *NAIP)
    # Riverside, Chico and Bishop are kept for testing.
    for path in naip.files(r"^images/(claremont|long_beach|palm_springs|santa_monica)_"):
        with MemoryFile(naip.read(path)) as file, file.open() as tile:
            bgr = np.dstack(tile.read([3, 2, 1]))
        # From 0.6 m to 0.3 m, as a scan enlarges it.
        yield Scene(path.stem, cv2.resize(bgr, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC), [])


def ships(prefixes: str, clones: Path) -> Iterator[Scene]:
    """Ships with upright boxes, from Google Earth and MASATI: one copy of each source image."""
    clone = Clone(clones, *SHIPS)
    done = {source_name(path) for path in clone.files(r"^ships-aerial-images/(valid|test)/images/")}
    for path in clone.files(rf"^ships-aerial-images/train/images/({prefixes})"):
        if source_name(path) in done:
            continue
        bgr = clone.image(path)
        bounds = clone.yolo_bounds(path, bgr.shape[1::-1])
        if re.match(r"[sxmy]\d", path.name):
            if not all(_holds_an_object(bgr, box) for box in bounds):
                continue
            margins = np.minimum((bounds[:, 2:] - bounds[:, :2]) / 8, MASATI_MARGIN)
            bounds += np.hstack([margins, -margins])
        done.add(source_name(path))
        yield Scene(
            source_name(path), bgr, [(q, "ship", Flag.ORDINARY) for q in upright_quads(bounds)]
        )


def source_name(path: PurePosixPath) -> str:
    """Name the image of which a file is a copy: Roboflow adds ``.rf.`` and a hash to each."""
    return path.stem.split(".rf.")[0]


def _holds_an_object(bgr: np.ndarray, bounds: np.ndarray) -> bool:
    """Whether a box stands out from the water round it. Some of MASATI's are off their ships."""
    left, top, right, bottom = np.round(bounds).astype(int).clip(0)
    around = bgr[max(top - 12, 0) : bottom + 12, max(left - 12, 0) : right + 12]
    water = np.median(around, axis=(0, 1))
    inside, outside = (abs(part - water).max(2) for part in (bgr[top:bottom, left:right], around))
    return bool(inside.size) and np.quantile(inside, 0.96) > 10 + 2.5 * np.quantile(outside, 0.6)


SETS = {
    # DOTA-v1.0 leaves most cars unlabelled.
    "dota-parts": (dota_parts, [name for name in ALL if name != "small-vehicle"]),
    "nwpu": (nwpu, NWPU_CLASSES),
    "empty-land": (empty_land, ALL),
    "towns": (towns, NOT_IN_TOWNS),
    "ships-at-sea": (partial(ships, r"PE_|Test|[sm]\d"), ALL),
    "ships-on-coasts": (partial(ships, r"GE_|SA_|bck_|[xy]\d"), ["ship", "plane", "helicopter"]),
}


def write_set(folder: Path, scenes: Iterable[Scene], labelled: list[str]) -> None:
    """Write scenes as a DOTA folder."""
    for part in ("images", "labelTxt"):
        (folder / part).mkdir(parents=True)
    for name, bgr, labels in scenes:
        cv2.imwrite(str(folder / "images" / f"{name}.jpg"), bgr, [cv2.IMWRITE_JPEG_QUALITY, 97])
        lines = (
            f"{' '.join(f'{value:.1f}' for value in quad.ravel())} {kind} {flag:d}\n"
            for quad, kind, flag in labels
        )
        (folder / "labelTxt" / f"{name}.txt").write_text("".join(lines))
    (folder / LABELLED_CLASSES_FILE).write_text("\n".join(labelled))
    if folder.name.startswith("ships"):
        facts = {"upright": True, "classes_without_heading": ["ship"]}
        (folder / PATCHES_FILE).write_text(json.dumps(facts))


if __name__ == "__main__":
    clones, out = map(Path, sys.argv[1:3])
    for name in sys.argv[3:] or SETS:
        read_scenes, labelled = SETS[name]
        write_set(out / name, read_scenes(clones), labelled)
