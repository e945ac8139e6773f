"""Labels from any format, written as a DOTA folder that reads back the same."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

import numpy as np

from aerofield.datasets.dota import LABELLED_CLASSES_FILE, PATCHES_FILE
from aerofield.errors import DatasetError
from aerofield.labels import Flag, LabelledScene, Labels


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
