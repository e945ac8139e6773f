"""DOTA's folder layout and label files, as versions 1.0, 1.5 and 2.0 unpack."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote, unquote

import numpy as np

from aerofield.datasets.files import (
    IMAGE_SUFFIXES,
    by_stem,
    entries,
    files_under,
    finite_numbers,
    numbered_lines,
    read_text,
    subfolder,
    whole_number,
)
from aerofield.errors import DatasetError
from aerofield.labels import Flag, LabelledScene, Labels

LABELLED_CLASSES_FILE = "labelled-classes.txt"
PATCHES_FILE = "patches.json"
"""What ``aerofield tile`` knew of the labels that DOTA's lines cannot say."""
HEADER = re.compile(r"(imagesource|gsd|acquisition dates)\s*:(.*)", re.I)
UPRIGHT_COPIES = re.compile("hbb|reclabeltxt|task2", re.I)
"""The downloads hold every label a second time, as an upright box."""


def recognises(folder: Path) -> bool:
    return bool(subfolder(folder, "images") and _label_folders(folder))


def splits(folder: Path) -> list[str]:
    """None of its own: each split is a folder."""
    return []


def read(folder: Path, split: str) -> Iterator[LabelledScene]:
    versions, listing = _label_folders(folder), folder / LABELLED_CLASSES_FILE
    files = _label_files(versions[0])
    labelled = frozenset(map(unquote, read_text(listing).split())) if listing.exists() else None
    upright, headless = _patch_facts(folder / PATCHES_FILE)
    images = files_under(subfolder(folder, "images") or folder, *IMAGE_SUFFIXES)
    for stem, image in by_stem(images).items():
        if stem not in files:
            raise DatasetError(
                f"{versions[0] / image.stem}.txt is missing: "
                "add it, empty if the image holds no objects"
            )
        labels, gsd = read_labels(files[stem])
        labels = replace(labels, has_heading=labels.has_heading & ~np.isin(labels.names, headless))
        yield LabelledScene(image, labels, gsd, labelled, upright)


def _label_folders(folder: Path) -> list[Path]:
    """Plain ``labelTxt`` first, then the newest version."""
    found = [
        entry
        for entry in entries(folder)
        if re.match(r"labeltxt|dota-v\d", entry.name, re.I)
        and not UPRIGHT_COPIES.search(entry.name)
        and entry.is_dir()
    ]
    return sorted(
        found,
        key=lambda path: (path.name.lower() == "labeltxt", re.findall(r"\d+", path.name)),
        reverse=True,
    )


def _label_files(folder: Path) -> dict[str, Path]:
    return by_stem(
        file
        for file in files_under(folder, ".txt")
        if not UPRIGHT_COPIES.search(str(file.parent.relative_to(folder)))
    )


def _patch_facts(path: Path) -> tuple[bool, list[str]]:
    if not path.exists():
        return False, []
    try:
        facts = json.loads(read_text(path))
        return bool(facts["upright"]), list(facts["classes_without_heading"])
    except (ValueError, KeyError, TypeError):
        raise DatasetError(f"{path} is not as `aerofield tile` wrote it: tile again") from None


def read_labels(path: Path) -> tuple[Labels, float | None]:
    """Return a label file's objects, and the pixel size if it states one."""
    corners, names, flags, gsd = [], [], [], None
    for number, line in numbered_lines(path):
        if header := HEADER.match(line):
            gsd = _stated_gsd(header[2]) if header[1].lower() == "gsd" else gsd
            continue
        words = line.replace(",", " ").split()
        try:
            corners.append(finite_numbers(words[:8], 8))
            name, flag = words[8:] if len(words) > 9 else (*words[8:], "0")
            flags.append(whole_number(flag))
        except ValueError:
            raise DatasetError(
                f"{path}, line {number}, is not a DOTA label: "
                "write 'x1 y1 x2 y2 x3 y3 x4 y4 class flag'"
            ) from None
        names.append(unquote(name))
    labels = Labels.without_heading(corners, names, flags)
    return replace(labels, has_heading=labels.flags != Flag.NO_HEADING), gsd


def _stated_gsd(text: str) -> float | None:
    try:
        (gsd,) = finite_numbers([text], 1)
    except ValueError:  # DOTA writes "null" and "None"
        return None
    return gsd if gsd > 0.001 else None  # some are in degrees


def start_folder(folder: Path, scenes: Sequence[LabelledScene]) -> list[LabelledScene]:
    """Write what holds for all scenes, and return them with the flags that say the rest."""
    every = Labels.concat([scene.labels for scene in scenes])
    headless = np.setdiff1d(every.names, every.names[every.has_heading]).tolist()
    kinds = {(s.upright, s.labelled_classes) for s in scenes if len(s.labels)} or {(False, None)}
    if len(kinds) > 1:
        raise DatasetError(
            "These scenes differ in their labelled classes, or mix upright and oriented boxes: "
            "tile each kind into a folder of its own"
        )
    ((upright, labelled),) = kinds
    for name in ("images", "labelTxt"):
        (folder / name).mkdir(parents=True)
    facts = {"upright": upright, "classes_without_heading": headless}
    (folder / PATCHES_FILE).write_text(json.dumps(facts, indent=2), "utf-8")
    if labelled is not None:
        listing = "".join(f"{as_word(name)}\n" for name in sorted(labelled))
        (folder / LABELLED_CLASSES_FILE).write_text(listing, "utf-8")
    return [replace(scene, labels=_flag_exceptions(scene.labels, headless)) for scene in scenes]


def _flag_exceptions(labels: Labels, headless: list[str]) -> Labels:
    is_exception = ~labels.has_heading & ~np.isin(labels.names, headless)
    flags = np.where(is_exception & (labels.flags != Flag.CUT), Flag.NO_HEADING, labels.flags)
    return replace(labels, flags=flags)


def as_word(name: str) -> str:
    """
    >>> as_word("Båt 50%")
    'Båt%2050%25'
    """
    return re.sub(r"[\s,%]", lambda found: quote(found[0]), name)


def label_text(labels: Labels, gsd: float | None) -> str:
    rows = zip(
        labels.quads.reshape(-1, 8).round(2).tolist(),
        labels.names.tolist(),
        labels.flags.tolist(),
        strict=True,
    )
    lines = [f"{' '.join(map(str, quad))} {as_word(name)} {flag}\n" for quad, name, flag in rows]
    return "".join([f"gsd:{gsd}\n", *lines] if gsd else lines)
