"""Ultralytics' layout, with oriented (YOLO-OBB) or upright boxes."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from aerofield.datasets.files import (
    IMAGE_SUFFIXES,
    SPLIT_WORDS,
    by_stem,
    choose_split,
    entries,
    files_in,
    files_under,
    finite_numbers,
    numbered_lines,
    read_text,
    subfolder,
    whole_number,
)
from aerofield.datasets.images import image_shape
from aerofield.errors import DatasetError
from aerofield.labels import Flag, LabelledScene, Labels, upright_corners

SUFFIXES = (".yaml", ".yml")
MAX_SHARE = 3
"""Corners may overhang the image, but a coordinate beyond this is in pixels."""


def recognises(path: Path) -> bool:
    if path.is_file():
        return path.suffix.lower() in SUFFIXES
    return bool(_configs(path)) and any(subfolder(f, "labels") for f in [path, *entries(path)])


def splits(path: Path) -> list[str]:
    file = _configs(path)[0]
    return list(_split_entries(file.parent, _read_config(file)))


def read(path: Path, split: str) -> Iterator[LabelledScene]:
    file = _configs(path)[0]
    config = _read_config(file)
    images = _images(file, config, split)
    folders = {parent: _label_folder(parent) for parent in {image.parent for image in images}}
    listed = {parent: by_stem(files_in(folder, ".txt")) for parent, folder in folders.items()}
    label_files = [listed[image.parent].get(image.stem.lower()) for image in images]
    if images and not any(label_files):
        raise DatasetError(
            f"No image of {path} has a label file in {folders[images[0].parent]}: add them there"
        )
    for image, label_file in zip(images, label_files, strict=True):
        labels, upright = _read_labels(label_file, config["names"])
        labels = replace(labels, quads=labels.quads * image_shape(image)[::-1])
        yield LabelledScene(image, labels, upright=upright)


def _configs(folder: Path) -> list[Path]:
    if folder.is_file():
        return [folder]
    found = sorted(files_in(folder, *SUFFIXES), key=lambda file: not file.stem.startswith("data"))
    return found + [file for file in [folder / "classes.txt"] if file.exists()]


def _read_config(file: Path) -> dict[str, Any]:
    if file.suffix == ".txt":
        return {"names": dict(enumerate(line for _, line in numbered_lines(file)))}
    try:
        # This loader leaves all values as text: a class may be called "no" or "007".
        config = yaml.load(read_text(file), yaml.BaseLoader)
        config = {key.lower(): value for key, value in config.items()}
        names = config["names"]
        pairs = enumerate(names) if isinstance(names, list) else names.items()
        return config | {"names": {int(number): name.strip() for number, name in pairs}}
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{file}, line {mark.line + 1}," if mark else file
        raise DatasetError(f"{where} is not valid YAML: correct it") from None
    except (AttributeError, KeyError, ValueError):
        raise DatasetError(f"{file} lists no classes: add 'names: [first, second]'") from None


def _split_entries(root: Path, config: dict[str, Any]) -> dict[str, Any]:
    stated = {n: config[n] for n in SPLIT_WORDS if config.get(n, "") not in ("", "null", "~")}
    usual = {
        name: entry
        for name in SPLIT_WORDS
        for entry in (f"images/{name}", f"{name}/images")
        if (root / entry).is_dir()
    }
    return usual | stated or {"images": "images"}


def _images(file: Path, config: dict[str, Any], split: str) -> list[Path]:
    root, offered = file.parent, _split_entries(file.parent, config)
    chosen = offered[choose_split(list(offered), split, file)]
    images: list[Path] = []
    for entry in chosen if isinstance(chosen, list) else [chosen]:
        found = _locate(str(entry), [root / str(config.get("path", "")), root], file)
        if found.is_dir():
            images += files_under(found, *IMAGE_SUFFIXES)
        else:
            images += [_locate(line, [found.parent], found) for _, line in numbered_lines(found)]
    return images


def _locate(entry: str, bases: list[Path], stated_in: Path) -> Path:
    """Data sets move, and their paths stay as written: so the path's tails are tried too."""
    parts = Path(entry.replace("\\", "/")).parts
    for start in range(len(parts) or 1):
        for base in bases:
            if (path := base.joinpath(*parts[start:])).exists():
                return path
    raise DatasetError(f"{stated_in} names {entry}, which is not there: correct the path")


def _label_folder(images: Path) -> Path:
    """The same path with ``labels`` for its last ``images``; with none, the folder itself."""
    images = images.absolute()
    for folder in (images, *images.parents):
        if folder.name.lower() == "images":
            labels = subfolder(folder.parent, "labels") or folder.with_name("labels")
            return labels / images.relative_to(folder)
    return images


def _read_labels(path: Path | None, classes: dict[int, str]) -> tuple[Labels, bool]:
    """In shares of the image's sides, and whether all are upright. No file means no objects."""
    corners, names, upright = [], [], True
    for number, line in numbered_lines(path) if path else ():
        first, *words = line.split()
        try:
            class_id = whole_number(first)
            values = finite_numbers(words, 4 if len(words) == 4 else 8)
        except ValueError:
            raise DatasetError(
                f"{path}, line {number}, is not a YOLO label: "
                "write 'class x1 y1 x2 y2 x3 y3 x4 y4' or 'class x y width height'"
            ) from None
        if class_id not in classes:
            raise DatasetError(f"{path}, line {number}, has class {class_id}: add it to the names")
        if max(values) > MAX_SHARE:
            raise DatasetError(
                f"{path}, line {number}, is in pixels: divide by the image's width and height"
            )
        if len(values) == 4:
            x, y, width, height = values
            values = upright_corners(x - width / 2, y - height / 2, x + width / 2, y + height / 2)
        upright &= len(words) == 4
        corners.append(values)
        names.append(classes[class_id])
    labels = Labels.without_heading(corners, names, [Flag.ORDINARY] * len(names))
    return labels, upright and bool(names)
