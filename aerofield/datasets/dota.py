"""DOTA's folder layout and label files."""

import math
from pathlib import Path

import numpy as np

from aerofield.datasets.labels import LabelledScene, Labels
from aerofield.errors import DatasetError, one_line

IMAGE_SUFFIXES = {".tif", ".tiff", ".png", ".jpg", ".jpeg", ".jp2", ".bmp", ".vrt"}
LABELLED_CLASSES_FILE = "labelled-classes.txt"
HEADERS = ("imagesource:", "gsd:", "acquisition dates:")


def find_split(folder: Path, split: str) -> Path:
    """``folder`` itself if it holds images, else its subfolder for ``split``."""
    for candidate in (folder, folder / split):
        if (candidate / "images").is_dir() and (candidate / "labelTxt").is_dir():
            return candidate
    raise DatasetError(
        f"{folder} is not a DOTA folder: give one that holds images/ and labelTxt/, "
        f"or {split}/ with those inside"
    )


def read_folder(folder: Path) -> list[LabelledScene]:
    listing = folder / LABELLED_CLASSES_FILE
    labelled = frozenset(read_text(listing).lower().split()) if listing.exists() else None
    scenes = []
    for image in sorted((folder / "images").iterdir()):
        if image.suffix.lower() in IMAGE_SUFFIXES and not image.name.startswith("."):
            labels, gsd = read_labels(folder / "labelTxt" / f"{image.stem}.txt")
            scenes.append(LabelledScene(image, labels, gsd, labelled))
    if not scenes:
        raise DatasetError(f"{folder / 'images'} holds no images: check the path")
    return scenes


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise DatasetError(
            f"{path} is missing: add it, empty if the image holds no objects"
        ) from None
    except (OSError, UnicodeError) as error:
        raise DatasetError(f"Cannot read {path} ({one_line(error)}): save it as UTF-8") from error


def finite_numbers(words: list[str], count: int) -> list[float]:
    numbers = [float(word) for word in words]
    if len(numbers) != count or not all(map(math.isfinite, numbers)):
        raise ValueError(words)
    return numbers


def read_labels(path: Path) -> tuple[Labels, float | None]:
    """Return a label file's objects, and the pixel size if it states one."""
    corners, names, flags, gsd = [], [], [], None
    for number, raw in enumerate(read_text(path).splitlines(), start=1):
        line = raw.strip().lower()
        if line.startswith("gsd:"):
            gsd = _stated_gsd(line.removeprefix("gsd:"))
        if not line or line.startswith(HEADERS):
            continue
        words = line.split()
        try:
            corners.append(finite_numbers(words[:8], 8))
            name, flag = words[8:] if len(words) > 9 else (*words[8:], "0")
            flags.append(int(flag))
        except ValueError:
            raise DatasetError(
                f"{path}, line {number}, is not a DOTA label: "
                "write 'x1 y1 x2 y2 x3 y3 x4 y4 class flag'"
            ) from None
        names.append(name)
    quads = np.array(corners, float).reshape(-1, 4, 2)
    return Labels(quads, np.array(names, str), np.array(flags, np.int64)), gsd


def _stated_gsd(text: str) -> float | None:
    try:
        (gsd,) = finite_numbers([text], 1)
    except ValueError:  # DOTA writes "null" and "None"
        return None
    return gsd if gsd > 0.001 else None  # some are in degrees
