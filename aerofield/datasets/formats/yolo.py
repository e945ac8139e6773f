"""YOLO's label files, with upright boxes, oriented boxes or outlines; and their ``data.yaml``."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from aerofield.datasets.files import (
    finite_numbers,
    malformed,
    numbered_lines,
    read_head,
    read_text,
    whole_number,
)
from aerofield.datasets.formats.base import Context, ImageLabels, files_by_name
from aerofield.errors import DatasetError

SUFFIX = ".txt"
CONFIG_SUFFIXES = (".yaml", ".yml")
LINE = re.compile(r"[\d.]+([ \t]+[-+.\de]+){4}", re.I)
CONFIG_KEY = re.compile(r"""^[ "'{]*(names|nc|train|val)["' ]*:""", re.I | re.M)
NAME_LISTS = re.compile(r"classes\.txt|.*\.names|_darknet\.labels|labelmap\.txt")
"""As labelImg and Label Studio, Darknet and CVAT, and Roboflow write them."""
MAX_CONFIG_BYTES = 2**18
MAX_FRACTION = 3
"""Corners may overhang the image, but a coordinate beyond this is in pixels."""
SEARCHED_FOLDERS = 4
"""Class names are looked for this far up from a label file: ``train/labels/site/a.txt``."""


def recognises(head: str) -> bool:
    """Say whether a file starts with a class number and at least four more."""
    return bool(LINE.match(head))


def read(file: Path, context: Context) -> Iterator[ImageLabels]:
    """Read a label file. With no list of names, a class is called by its number."""
    classes = context.class_file and context.parsed(_config_names, context.class_file)
    classes = classes or context.nearest(file.parents[:SEARCHED_FOLDERS], _names_in)
    if not classes:
        context.notes["no classes.txt or data.yaml names the classes, so they are numbers"] = None
    found, lengths = ImageLabels(file, is_normalised=True), set()
    for number, line in numbered_lines(file):
        where = f"{file}, line {number},"
        with malformed(
            f"{where} is not a YOLO label: "
            "write 'class x y width height', or 'class x1 y1 x2 y2 x3 y3 ...'"
        ):
            first, *words = line.split()
            class_id, values = whole_number(first), finite_numbers(words)
            if classes and class_id not in classes:
                raise DatasetError(f"{where} has class {class_id}: add it to the names")
            name = classes[class_id] if classes else class_id
            if len(values) == 4:
                found.add_centred(name, values)
            elif len(values) == 8:
                found.add_quad(name, values)
            elif len(values) >= 6:
                found.add_outline(name, values)
            else:
                raise ValueError(line)
        if max(values) > MAX_FRACTION:
            raise DatasetError(f"{where} is in pixels: divide by the image's width and height")
        lengths.add(len(values))
    found.upright = True if lengths == {4} else None
    yield found


def is_config(file: Path) -> bool:
    """Say whether a file is a ``data.yaml``, whatever its name."""
    if file.suffix.lower() not in CONFIG_SUFFIXES or not file.is_file():
        return False
    keys = {key.lower() for key in CONFIG_KEY.findall(read_head(file))}
    # A training run's args.yaml has "val: true".
    return bool(keys & {"names", "nc"} or (keys and file.stem.lower().startswith("data")))


def read_config(file: Path) -> dict[str, Any]:
    """Parse a ``data.yaml``. Its keys are put in lower case."""
    try:
        # This loader leaves all values as text: a class may be called "no" or "007".
        config = yaml.load(read_text(file, MAX_CONFIG_BYTES), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{file}, line {mark.line + 1}," if mark else file
        raise DatasetError(f"{where} is not valid YAML: correct it") from None
    with malformed(f"{file} describes no data set: write 'train:', 'val:' and 'names:' in it"):
        return {key.lower(): value for key, value in config.items()}


def _config_names(file: Path) -> dict[int, str]:
    with malformed(f"{file} lists no classes: write 'names: [first, second]'"):
        names = read_config(file).get("names") or {}
        pairs = enumerate(names) if isinstance(names, list) else names.items()
        return {int(number): name.strip() for number, name in pairs}


def _names_in(folder: Path) -> dict[int, str]:
    files = files_by_name(folder)
    configs = sorted(filter(is_config, files.values()), key=lambda f: not f.stem.startswith("data"))
    if configs and (names := _config_names(configs[0])):
        return names
    listing = next((file for name, file in files.items() if NAME_LISTS.fullmatch(name)), None)
    return dict(enumerate(line for _, line in numbered_lines(listing))) if listing else {}
