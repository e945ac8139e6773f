"""Finding the label files in a folder, and dividing a data set into its splits.

Tools lay their exports out in many ways. So a file's content tells its format, and the names of
its folders tell its split, unless a ``data.yaml`` or a ``train.txt`` lists the images.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath

from aerofield.datasets.files import numbered_lines, read_head
from aerofield.datasets.formats import coco, dota, identify, table, yolo
from aerofield.datasets.formats.base import Format, files_by_name
from aerofield.datasets.images import IMAGE_FOLDER, IMAGE_SUFFIXES, LABEL_FOLDER, ImageIndex
from aerofield.datasets.splits import SPLIT_WORDS, UNSPLIT, split_of
from aerofield.errors import DatasetError
from aerofield.folders import walk_files

TEXT_SUFFIXES = {".txt", ".xml", ".json", ".csv", ".geojson", ".jsonl", ".ndjson"}
BINARY_SUFFIXES = {".shp", ".gpkg", ".mat", ".tfrecord"}
LABEL_NAME = re.compile(
    r"label(?!led-classes|map|_colors)|annotation|coco(?![a-z])|instances", re.I
)
LABEL_WORDS = re.compile(r'["<](shapes|regions|annotations|bndbox|robndbox)[">]', re.I)
"""No scene's metadata has these."""
OBJECT_WORDS = re.compile(r'["<_](objects?|labels?|boxes|featurecollection)[">]|\0', re.I)
NUMBERS = re.compile(r"(\S+[ ,;\t]+)?([-\d.]+[ ,;\t]+)+[-\d.]+")

LabelFiles = dict[Path, Format | None]
"""Each label file's format; None for one that seems to hold labels, and is not understood."""


@dataclass(frozen=True)
class Part:
    """One split of a data set."""

    files: LabelFiles
    images: Callable[[], list[Path]]
    """Called only when the split is read, so that a fault in another does no harm."""
    is_listed: bool = False
    """The images say what belongs to it, and the label files are those of every split."""
    is_absent: bool = False
    """A ``data.yaml`` names it out of habit."""


@dataclass(frozen=True)
class Layout:
    """A data set's images and its splits."""

    index: ImageIndex
    parts: dict[str, Part] = field(default_factory=dict)
    config: Path | None = None


def find_layout(path: Path) -> Layout:
    """Survey a data set, given by its folder, its ``data.yaml`` or its one label file.

    It has no parts if it holds no label files.
    """
    path = Path(os.path.abspath(path))
    root, is_config = (path if path.is_dir() else path.parent), yolo.is_config(path)
    is_label_file = path.is_file() and path.suffix.lower() in (".json", ".xml", ".csv")
    if not (path.is_dir() or is_config or is_label_file):
        return Layout(ImageIndex([], root))
    if is_label_file and LABEL_FOLDER.fullmatch(root.name):
        root = root.parent
    found = list(walk_files(root, DatasetError))
    configs = [path] if is_config else [] if is_label_file else list(filter(yolo.is_config, found))
    config = min(configs, key=lambda f: (len(f.parts), not f.stem.startswith("data")), default=None)
    entries = _config_entries(config) if config else {}
    found += _beyond(root, entries)

    everything = ImageIndex((f for f in found if f.suffix.lower() in IMAGE_SUFFIXES), root)
    # A picture among the labels is a mask, unless all the labels lie beside their images.
    masks = {image for image in everything.images if _in_label_folder(image, everything)}
    apart = [image for image in everything.images if image not in masks]
    index = ImageIndex(apart, root) if masks and apart else everything
    files = identify_files([path] if is_label_file else found, index)
    if apart and not any(files.values()):
        files |= dict.fromkeys(sorted(masks))
    if not files:
        return Layout(index)
    parts = _parts_by_folder(files, index)
    listed = {} if is_label_file else _listed_parts(found, files, index)
    for split, stated in entries.items():
        images = partial(_stated_images, stated, index, config or path)
        is_absent = all(entry.path is None and entry.text.startswith("../") for entry in stated)
        listed[split] = Part(files, images, is_listed=True, is_absent=is_absent)
    if listed:
        parts.pop(UNSPLIT, None)
    return Layout(index, parts | listed, config)


def identify_files(candidates: Iterable[Path], index: ImageIndex) -> LabelFiles:
    """Pick out the label files from among a folder's, with the format of each."""
    files: LabelFiles = {}
    undecided = {}
    for file in candidates:
        suffix, has_image = file.suffix.lower(), index.has_stem(file.stem)
        if suffix not in TEXT_SUFFIXES | BINARY_SUFFIXES or file.name.startswith(coco.OTHER_TASKS):
            continue
        in_folder = _in_label_folder(file, index)
        if suffix == ".txt" and not (has_image or in_folder or "annotation" in file.stem.lower()):
            continue
        head = read_head(file) if suffix in TEXT_SUFFIXES else ""
        kind = identify(file, head)
        if kind is table and not table.is_in_pixels(head, has_image):
            kind = None
        if suffix == ".txt" and has_image and dota.label_folder(file.parent):
            files[file] = dota
        elif kind:
            files[file] = kind
        elif suffix == ".txt" and has_image:
            undecided[file] = bool(head) and bool(in_folder or NUMBERS.match(head) or "\0" in head)
        elif _seems_labels(file, head, has_image, in_folder):
            files[file] = None
    # A text file that is empty, or whose first line is spoilt, is of the others' format.
    texts = Counter(kind for kind in files.values() if kind and kind.SUFFIX == ".txt")
    if not (files or any(undecided.values())):  # a set of background has only empty files
        files = {file: yolo for file in undecided if not read_head(file)}
    for file, seems_labels in undecided.items():
        if texts or seems_labels:
            files[file] = texts.most_common(1)[0][0] if texts else None
    superseded = dota.superseded([file for file, kind in files.items() if kind is dota], index.root)
    return {file: kind for file, kind in files.items() if file not in superseded}


def file_split(file: Path, index: ImageIndex) -> str:
    """Return a label file's split. Its own name counts, unless that is an image's."""
    own = () if index.has_stem(file.stem) or file.suffix.lower() == ".txt" else (file.stem,)
    return split_of((*index.folders(file), *own))


def _in_label_folder(file: Path, index: ImageIndex) -> bool:
    return any(map(LABEL_FOLDER.fullmatch, index.folders(file)))


def _seems_labels(file: Path, head: str, has_image: bool, in_folder: bool) -> bool:
    if file.suffix.lower() == ".txt":
        return "annotation" in file.stem.lower()
    if file.name.lower().endswith(".aux.xml"):
        return False
    is_named_so = in_folder or LABEL_NAME.search(file.stem)
    return bool(
        is_named_so or LABEL_WORDS.search(head) or (has_image and OBJECT_WORDS.search(head))
    )


def _parts_by_folder(files: LabelFiles, index: ImageIndex) -> dict[str, Part]:
    """By the label files' folders and names; or if those tell nothing, by the images' folders."""
    by_split: dict[str, LabelFiles] = defaultdict(dict)
    for file, kind in files.items():
        by_split[file_split(file, index)][file] = kind
    images = defaultdict(list)
    for image in index.images:
        images[split_of(index.folders(image))].append(image)
    if list(by_split) == [UNSPLIT]:
        if {"train", "val"} <= images.keys():
            return {split: Part(files, own.copy, is_listed=True) for split, own in images.items()}
        return {UNSPLIT: Part(files, index.images.copy)}
    parts = {split: Part(own, images[split].copy) for split, own in by_split.items()}
    has_unsplit = any(by_split.get(UNSPLIT, {}).values())
    if has_unsplit and not parts.keys() & {"train", "trainval"}:
        parts["train"] = parts[UNSPLIT]
    if "train" in parts and (not has_unsplit or parts["train"] is parts[UNSPLIT]):
        parts.pop(UNSPLIT, None)
    return parts


def _listed_parts(found: Sequence[Path], files: LabelFiles, index: ImageIndex) -> dict[str, Part]:
    """By ``train.txt`` and its like, as in VOC's ``ImageSets/Main`` and in Darknet."""
    lists = [
        file
        for file in found
        if file.suffix.lower() == ".txt" and file.stem.lower() in SPLIT_WORDS and file not in files
    ]
    by_split = defaultdict(list)
    for file in [file for file in lists if file.parent.name.lower() == "main"] or lists:
        by_split[split_of([file.stem])].append(file)
    return {
        split: Part(files, partial(_listed_images, own, index), is_listed=True)
        for split, own in by_split.items()
    }


def _listed_images(lists: Sequence[Path], index: ImageIndex) -> list[Path]:
    images = []
    for listing in lists:
        for number, line in numbered_lines(listing):
            if not (image := index.find(line, listing)):
                raise DatasetError(
                    f"{listing}, line {number}, names {line[:200]}, which is not there: "
                    "add the image, or remove the line"
                )
            images.append(image)
    return images


@dataclass(frozen=True)
class _Entry:
    """A folder or a list of images that a ``data.yaml`` names for a split."""

    text: str
    path: Path | None


def _config_entries(file: Path) -> dict[str, list[_Entry]]:
    """Find each split's folders. All are read from the same base, so none is a neighbour's."""
    config, texts = yolo.read_config(file), defaultdict(list)
    for key in SPLIT_WORDS.keys() & config.keys():
        for text in config[key] if isinstance(config[key], list) else [config[key]]:
            if not isinstance(text, str):
                raise DatasetError(f"{file} has no path for {key}: write a folder, or a list file")
            if text not in ("", "null", "~"):
                texts[SPLIT_WORDS[key]].append(text.replace("\\", "/"))
    stated = config.get("path")
    base = file.parent / (stated.replace("\\", "/") if isinstance(stated, str) else "")
    # Roboflow writes ../train/images for the folder beside the file.
    ways = [(base, _as_written)] if stated else []
    ways += [(file.parent, _moved), (file.parent, _as_written)]
    for folder, locate in ways:
        entries = {
            split: [_Entry(text, locate(folder, text)) for text in own]
            for split, own in sorted(texts.items())
        }
        if any(entry.path for own in entries.values() for entry in own):
            break
    first: dict[Path, str] = {}
    for entry in (entry for own in entries.values() for entry in own):
        other = first.setdefault(entry.path, entry.text) if entry.path else entry.text
        if PurePosixPath(other) != PurePosixPath(entry.text):
            raise DatasetError(
                f"{file} names {other} and {entry.text}, but only {entry.path} is there: "
                "correct the paths"
            )
    return entries


def _as_written(base: Path, text: str) -> Path | None:
    return Path(os.path.abspath(base / text)) if os.path.exists(base / text) else None


def _moved(base: Path, text: str) -> Path | None:
    """The longest tail of the path that is there, in any letter case. It keeps its split's name."""
    names = [name for name in PurePosixPath(text).parts if name not in ("/", "..")][-8:]
    named = [number for number, name in enumerate(names) if split_of([name])]
    for start in range(named[-1] + 1 if named else len(names) or 1):
        path: Path | None = base
        for name in names[start:]:
            path = path and files_by_name(path).get(name.lower())
        if path:
            return path
    return None


def _beyond(root: Path, entries: dict[str, list[_Entry]]) -> list[Path]:
    """The images that a ``data.yaml`` names outside its folder, and the labels beside them."""
    folders = set()
    for path in {entry.path for own in entries.values() for entry in own if entry.path}:
        if path.is_dir():
            folders.add(path)
        else:
            listed = (_as_written(path.parent, line) for _, line in numbered_lines(path))
            folders |= {image.parent for image in listed if image}
    outside = {folder for folder in folders if not folder.is_relative_to(root)}
    for folder in list(outside):
        if images := next(
            (f for f in (folder, *folder.parents) if IMAGE_FOLDER.match(f.name)), None
        ):
            outside.add(images.with_name("labels") / folder.relative_to(images))
    return [file for folder in sorted(outside) for file in walk_files(folder, DatasetError)]


def _stated_images(entries: Sequence[_Entry], index: ImageIndex, config: Path) -> list[Path]:
    images = []
    for entry in entries:
        if entry.path is None:
            raise DatasetError(
                f"{config} names {entry.text[:200]}, which is not there: correct the path"
            )
        if entry.path.is_dir():
            images += [image for image in index.images if image.is_relative_to(entry.path)]
        else:
            images += _listed_images([entry.path], index)
    return images
