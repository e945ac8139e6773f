"""COCO's layout, and folders where its JSON file lies beside the images."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from aerofield.datasets.files import (
    choose_split,
    entries,
    files_in,
    finite_numbers,
    names_split,
    read_text,
    subfolder,
)
from aerofield.errors import DatasetError
from aerofield.labels import CocoLabels, Flag, LabelledScene, Metric, upright_quads

OTHER_TASKS = ("captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_")
LOOSE_NAMES = re.compile("coco|annotations|instances|^(labels|result|train|val|valid)$", re.I)


def recognises(path: Path) -> bool:
    return bool(_annotations(path))


def splits(path: Path) -> list[str]:
    return [file.stem for file in _annotations(path)]


def read(path: Path, split: str) -> Iterator[LabelledScene]:
    files = {file.stem: file for file in _annotations(path)}
    file = files[choose_split(list(files), split, path)]
    try:
        content = json.loads(read_text(file))
        classes = {str(kind["id"]): _name(kind["name"]) for kind in content["categories"]}
        # COCO's metric ranks equal scores in the order of the images' ids.
        listed = sorted(content["images"], key=lambda i: (isinstance(i["id"], str), i["id"]))
        images = {str(image["id"]): str(image["file_name"]) for image in listed}
        annotations = list(content["annotations"])
    except json.JSONDecodeError as error:
        raise DatasetError(
            f"{file}, line {error.lineno}, is not valid JSON ({error.msg}): correct it"
        ) from None
    except (KeyError, TypeError):
        raise DatasetError(
            f"{file} is not a COCO file: it needs images (id, file_name), "
            "categories (id, name) and annotations"
        ) from None
    rows = _rows_by_image(annotations, classes, images, file)
    folders = _image_folders(file, split)
    for image_id, name in images.items():
        labels = _labels(*rows[image_id])
        yield LabelledScene(_locate(name, folders, file), labels, upright=True, metric=Metric.COCO)


def _annotations(path: Path) -> list[Path]:
    if path.is_file():
        return [path] if path.suffix.lower() == ".json" else []
    if folder := subfolder(path, "annotations"):
        return [f for f in files_in(folder, ".json") if not f.name.startswith(OTHER_TASKS)]
    # Scenes come with JSON metadata too, so beside them only the name tells.
    return [file for file in files_in(path, ".json") if LOOSE_NAMES.search(file.stem)]


def _name(value: Any) -> str:
    return "" if value is None else str(value).strip()


def _rows_by_image(
    annotations: list[Any], classes: dict[str, str], images: dict[str, str], file: Path
) -> dict[str, tuple[list[str], list[list[float]]]]:
    """Class names, and rows of left, top, right, bottom, area and iscrowd."""
    rows: dict[str, Any] = {image_id: ([], []) for image_id in images}
    for number, found in enumerate(annotations, start=1):
        where = f"{file}, annotation {number},"
        try:
            names, values = rows[str(found["image_id"])]
            names.append(classes[str(found["category_id"])])
            x, y, width, height = finite_numbers(found["bbox"], 4)
            is_crowd = int(found.get("iscrowd") or 0)
        except (KeyError, TypeError, ValueError):
            raise DatasetError(
                f"{where} is not a COCO label: give it a bbox "
                "[x, y, width, height], and an image_id and a category_id that the file lists"
            ) from None
        area = _area(found.get("area"), abs(width * height), where)
        values.append([x, y, x + width, y + height, area, is_crowd])
    return rows


def _area(stated: Any, box_area: float, where: str) -> float:
    if stated in (None, ""):
        return box_area
    with suppress(TypeError, ValueError):
        if (area := finite_numbers([stated], 1)[0]) >= 0:
            return area
    raise DatasetError(f"{where} has the area {stated!r}: give square pixels, or leave it out")


def _labels(names: list[str], values: list[list[float]]) -> CocoLabels:
    table = np.array(values, float).reshape(-1, 6)
    quads, areas, is_crowd = upright_quads(table[:, :4]), table[:, 4], table[:, 5] != 0
    # A crowd is neither one object nor background, which is what this flag means.
    flags = np.where(is_crowd, Flag.CUT, Flag.ORDINARY)
    has_heading = np.zeros(len(names), bool)
    return CocoLabels(
        quads, np.array(names, str), flags, has_heading, table[:, :4], areas, is_crowd
    )


def _image_folders(file: Path, split: str) -> list[Path]:
    """Where its images may be. Those named for its split come first: file names may repeat."""
    beside = file.absolute().parent
    root = beside.parent if beside.name.lower() == "annotations" else beside
    bases = [subfolder(root, "images", "data") or root, root]
    inner = [entry for base in bases for entry in entries(base) if entry.is_dir()]
    named = [folder for folder in inner if file.stem.endswith(folder.name)]
    named += [folder for folder in inner if names_split(folder.name, split)]
    return [*named, *(folder / "images" for folder in named), *bases, *inner]


def _locate(name: str, folders: list[Path], file: Path) -> Path:
    for tail in (name.replace("\\", "/"), PureWindowsPath(name).name):
        for folder in folders:
            if (folder / tail).is_file():
                return folder / tail
    raise DatasetError(f"{file} names {name}, which is not in {folders[0]}: put the image there")
