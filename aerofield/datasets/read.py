"""Recognising a data set by its layout, and reading it."""

from pathlib import Path
from types import ModuleType

from aerofield.class_names import unify_class_names
from aerofield.datasets.files import choose_split, entries, names_split
from aerofield.datasets.formats import coco, dota, voc, yolo
from aerofield.datasets.inputs import Data, LabelSource, as_names, label_paths
from aerofield.datasets.validate import report_faults, validate_labels
from aerofield.datasets.vector import read_vector_labels
from aerofield.errors import DatasetError, OptionError
from aerofield.labels import LabelledScene

FORMATS = ((dota, yolo), (voc, coco))
"""The second pair is looked for last, since any folder may hold a stray XML or JSON file."""
MAX_DEPTH = 2
"""As in VOCdevkit/VOC2012, or an archive's own folder around train/ and val/."""


def read_dataset(folder: Path, split: str) -> list[LabelledScene]:
    """The scenes of ``split`` (``train`` or ``val``); all of them, if the set is not split."""
    if not folder.exists():
        raise DatasetError(f"There is no {folder}: check the path")
    if not (parts := _find_parts(folder)):
        raise DatasetError(
            f"{folder} is not a data set: give a DOTA (images/, labelTxt/), YOLO (data.yaml), "
            "PASCAL VOC (Annotations/) or COCO (annotations/) folder, or scenes with --labels"
        )
    part = choose_split(list(parts), split, folder)
    scenes = unify_class_names(
        [validate_labels(scene) for scene in parts[part].read(folder / part, split)]
    )
    if not scenes:
        raise DatasetError(f"{folder / part} holds no images: check the path")
    report_faults(scenes, folder)
    return scenes


def find_splits(folder: Path) -> list[str]:
    """Which of ``train`` and ``val`` a data set has; ``train`` if unsplit; none if it is no set."""
    if not (parts := _find_parts(folder)):
        return []
    names = [name for part, kind in parts.items() for name in (part, *kind.splits(folder / part))]
    return [s for s in ("train", "val") if any(names_split(n, s) for n in names)] or ["train"]


def _find_parts(folder: Path) -> dict[str, ModuleType]:
    """The format of the folder, or of each data set inside it, by its relative path."""
    for formats in FORMATS:
        level = [folder]
        for _ in range(MAX_DEPTH + 1):
            found = {
                path.relative_to(folder).as_posix(): kind
                for path in level
                for kind in reversed(formats)
                if kind.recognises(path)
            }
            if found:
                return found
            level = [entry for path in level for entry in entries(path) if entry.is_dir()]
    return {}


def read_labelled_scenes(
    data: Data,
    split: str,
    labels: "LabelSource | None" = None,
    class_column: str | None = None,
    heading_column: str | None = None,
) -> list[LabelledScene]:
    if labels is not None:
        return read_vector_labels(
            as_names(data), label_paths(labels)[0], class_column, heading_column
        )
    if class_column or heading_column:
        raise OptionError("--class-column and --heading-column describe --labels: give that too")
    return unify_class_names(
        [s for name in as_names(data) for s in read_dataset(Path(name), split)]
    )
