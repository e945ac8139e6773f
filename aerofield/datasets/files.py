"""Finding a data set's images, subfolders and splits."""

import logging
import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from aerofield.errors import DatasetError, error_summary

IMAGE_SUFFIXES = {".tif", ".tiff", ".png", ".jpg", ".jpeg", ".jp2", ".bmp", ".webp", ".vrt"}
SPLIT_NAMES = {
    "train": ("train", "training", "trainval"),
    "val": ("val", "valid", "validation"),
    "test": ("test",),
}
SPLIT_WORDS = [name for names in SPLIT_NAMES.values() for name in names]

log = logging.getLogger(__name__)


def entries(folder: Path) -> list[Path]:
    """What a folder holds, without what file managers and archivers leave in it."""
    try:
        names = os.listdir(folder) if folder.is_dir() else []
    except OSError as error:
        raise DatasetError(
            f"Cannot list {folder} ({error.strerror}): check its permissions"
        ) from error
    return [folder / name for name in sorted(names) if not name.startswith((".", "__MACOSX"))]


def subfolder(folder: Path, *names: str) -> Path | None:
    """The first of these that the folder has, in any letter case."""
    found = {entry.name.lower(): entry for entry in entries(folder)}
    return next((found[name] for name in names if name in found and found[name].is_dir()), None)


def files_in(folder: Path, *suffixes: str) -> list[Path]:
    return [entry for entry in entries(folder) if entry.suffix.lower() in suffixes]


def files_under(folder: Path, *suffixes: str) -> Iterator[Path]:
    for entry in entries(folder):
        if entry.suffix.lower() in suffixes:
            yield entry
        else:
            yield from files_under(entry, *suffixes)


def by_stem(files: Iterable[Path]) -> dict[str, Path]:
    """By their stems in lower case."""
    found: dict[str, Path] = {}
    for file in files:
        if (other := found.setdefault(file.stem.lower(), file)) != file:
            raise DatasetError(f"{other} and {file} have the same name: rename or remove one")
    return found


def names_split(name: str, split: str) -> bool:
    """
    >>> names_split("instances_val2017", "val"), names_split("trainval", "val")
    (True, False)
    """
    return not set(re.findall("[a-z]+", name.lower())).isdisjoint(SPLIT_NAMES.get(split, [split]))


def choose_split(names: Sequence[str], split: str, where: Path) -> str:
    """The name that stands for ``split``; or the only one, whatever it is."""
    fitting = [name for name in names if names_split(name, split)]
    fitting = [name for name in fitting if name.lower() == split] or fitting or list(names)
    if len(fitting) != 1:
        raise DatasetError(
            f"Cannot tell which part of {where} is the {split} split ({', '.join(fitting)}): "
            f"give that part itself, or name it {split}"
        )
    (name,) = fitting
    if not names_split(name, split) and any(names_split(name, other) for other in SPLIT_NAMES):
        log.warning("%s has no %s split, so %s is used", where, split, name)
    return name


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeError as error:
        raise DatasetError(
            f"Cannot read {path} ({error_summary(error)}): save it as UTF-8"
        ) from error
    except OSError as error:
        raise DatasetError(f"Cannot read {path} ({error.strerror}): check the path") from error


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, stripped, with the numbers that an editor gives them."""
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        if line.strip():
            yield number, line.strip()


def finite_numbers(words: Sequence[Any], count: int) -> list[float]:
    numbers = [float(word) for word in words]
    if len(numbers) != count or not all(map(math.isfinite, numbers)):
        raise ValueError(words)
    return numbers


def whole_number(word: Any) -> int:
    """Arrays and spreadsheets write 3 as 3.0."""
    if not (number := float(word)).is_integer() or not 0 <= number < 2**63:
        raise ValueError(word)
    return int(number)
