"""DOTA's label files (Xia et al., 2018): a line of four corners, a class and a flag an object."""

import json
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote, unquote

import numpy as np

from aerofield.datasets.files import (
    finite_numbers,
    malformed,
    numbered_lines,
    read_json,
    read_text,
    whole_number,
)
from aerofield.datasets.formats.base import Context, ImageLabels
from aerofield.errors import DatasetError
from aerofield.labels import Flag, LabelledScene, Labels

SUFFIX = ".txt"
LABELLED_CLASSES_FILE = "labelled-classes.txt"
PATCHES_FILE = "patches.json"
"""What ``aerofield tile`` knew of the labels that DOTA's lines cannot say."""
HEADER = re.compile(r"(imagesource|gsd|acquisition dates)\s*:(.*)", re.I)
LINE = re.compile(r"([-+.\de]+[ \t,]+){8}[^-+.\d\s,]")
FOLDER = re.compile(r"labeltxt|dota-v\d|annfiles", re.I)
UPRIGHT_COPIES = re.compile("hbb|reclabeltxt|task2", re.I)
"""The downloads hold every label a second time, as an upright box."""
MIN_GSD = 0.001
"""A stated pixel size below this is in degrees."""

log = logging.getLogger(__name__)


def recognises(head: str) -> bool:
    """Say whether a file starts with DOTA's header, or with eight numbers and a word."""
    return bool(HEADER.match(head) or LINE.match(head))


def superseded(files: Sequence[Path], root: Path) -> set[Path]:
    """Return the label files that are upright copies, or of a version that is not preferred.

    Plain ``labelTxt`` comes first, then the newest version.
    """
    folders = {file.parent for file in files}
    versions = {f: v for f in folders if (v := label_folder(f)) and v.is_relative_to(root)}
    copies = {f for f, v in versions.items() if UPRIGHT_COPIES.search(str(f.relative_to(v.parent)))}
    ranked = sorted(
        (version for folder, version in versions.items() if folder not in copies),
        key=lambda path: (path.name.lower() == "labeltxt", re.findall(r"\d+", path.name), path),
    )
    best = {version.parent: version for version in ranked}
    older = {f for f, v in versions.items() if best.get(v.parent, v) != v}
    dropped = (copies if ranked else set()) | older
    return {file for file in files if file.parent in dropped}


def label_folder(folder: Path) -> Path | None:
    """Return the ``labelTxt`` or the like that a folder is, or lies just inside."""
    near = [folder, *folder.parents[:2]]
    named = [path for path in near if FOLDER.match(path.name)]
    # "DOTA-v1.5" may also be the name of the whole data set.
    plain = [path for path in named if not path.name.lower().startswith("dota")]
    return plain[-1] if plain else folder if folder in named else None


def read(file: Path, context: Context) -> Iterator[ImageLabels]:
    """Read a label file, with what the files beside its ``labelTxt`` say of it."""
    found = _read_lines(file)
    folder = (context.parsed(label_folder, file.parent) or file).parent
    found.labelled_classes = context.parsed(_labelled_classes, folder / LABELLED_CLASSES_FILE)
    if facts := context.parsed(_patch_facts, folder / PATCHES_FILE):
        (found.upright, headless), found.is_own = facts, True
        rows = zip(found.has_heading, found.names, strict=True)
        found.has_heading = [has_heading and name not in headless for has_heading, name in rows]
    yield found


def read_labels(path: Path) -> tuple[Labels, float | None]:
    """Return a label file's objects as they stand, and the pixel size if it states one."""
    found = _read_lines(path)
    labels = Labels.without_heading(found.corners, found.names, found.flags)
    return replace(labels, has_heading=np.array(found.has_heading, bool)), found.gsd


def _read_lines(path: Path) -> ImageLabels:
    found = ImageLabels(path)
    for number, line in numbered_lines(path):
        if header := HEADER.match(line):
            found.gsd = _stated_gsd(header[2]) if header[1].lower() == "gsd" else found.gsd
            continue
        with malformed(
            f"{path}, line {number}, is not a DOTA label: "
            "write 'x1 y1 x2 y2 x3 y3 x4 y4 class flag'"
        ):
            words = line.replace(",", " ").split()
            # Other tools leave the spaces in a class name.
            name = " ".join([words[8], *words[9:-1]])
            flag = whole_number(words[-1]) if len(words) > 9 else Flag.ORDINARY
            found.add_quad(unquote(name), words[:8], flag, has_heading=flag != Flag.NO_HEADING)
    return found


def _stated_gsd(text: str) -> float | None:
    try:
        (gsd,) = finite_numbers([text], 1)
    except ValueError:  # DOTA writes "null" and "None"
        return None
    return gsd if gsd > MIN_GSD else None


def _labelled_classes(path: Path) -> frozenset[str] | None:
    return frozenset(map(unquote, read_text(path).split())) if path.exists() else None


def _patch_facts(path: Path) -> tuple[bool, set[str]] | None:
    if not path.exists():
        return None
    with malformed(f"{path} is not as `aerofield tile` wrote it: tile again"):
        facts = read_json(path)
        return bool(facts["upright"]), set(facts["classes_without_heading"])


def start_folder(folder: Path, scenes: Sequence[LabelledScene]) -> list[LabelledScene]:
    """Make a DOTA folder, with the files that say what holds for all its scenes.

    Return the scenes with the flags that say the rest, so that the folder reads back the same.
    """
    every = Labels.concat([scene.labels for scene in scenes])
    headless = np.setdiff1d(every.names, every.names[every.has_heading]).tolist()
    if any(scene.points for scene in scenes):
        raise DatasetError(
            "Patches hold boxes, and these labels are points: give them straight to train or eval"
        )
    filled = [scene for scene in scenes if len(scene.labels)]
    labelled, *others = {scene.labelled_classes for scene in filled} or {None}
    if others:
        raise DatasetError(
            "These scenes differ in their labelled classes: tile each kind into a folder of its own"
        )
    upright = {scene.upright for scene in filled} == {True}
    if not upright and any(scene.upright for scene in filled):
        log.warning("Some scenes have only upright boxes, which the patches hold as oriented ones")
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
    """Percent-encode what would break a class name into several words.

    >>> as_word("Båt 50%")
    'Båt%2050%25'
    """
    return re.sub(r"[\s,%]", lambda found: quote(found[0]), name)


def label_text(labels: Labels, gsd: float | None) -> str:
    """Return the text of a label file."""
    rows = zip(
        labels.quads.reshape(-1, 8).round(2).tolist(),
        labels.names.tolist(),
        labels.flags.tolist(),
        strict=True,
    )
    lines = [f"{' '.join(map(str, quad))} {as_word(name)} {flag}\n" for quad, name, flag in rows]
    return "".join([f"gsd:{gsd}\n", *lines] if gsd else lines)
