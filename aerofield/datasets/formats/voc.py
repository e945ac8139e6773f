"""PASCAL VOC's layout, and folders where its XML files lie beside the images."""

import re
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

from aerofield.datasets.files import (
    IMAGE_SUFFIXES,
    SPLIT_WORDS,
    by_stem,
    choose_split,
    files_in,
    files_under,
    finite_numbers,
    numbered_lines,
    subfolder,
)
from aerofield.errors import DatasetError, error_summary
from aerofield.labels import Flag, LabelledScene, Labels, Metric, upright_corners

LISTS = Path("ImageSets", "Main")
EDITION = re.compile(r"voc[\W_]?(20\d\d)", re.I)
ALL_POINTS_SINCE = 2010


def recognises(folder: Path) -> bool:
    return bool(_annotations(folder))


def splits(folder: Path) -> list[str]:
    return [name for name in SPLIT_WORDS if (folder / LISTS / f"{name}.txt").exists()]


def read(folder: Path, split: str) -> list[LabelledScene]:
    pictures = subfolder(folder, "jpegimages", "images") or folder
    images = by_stem(files_under(pictures, *IMAGE_SUFFIXES))
    labelled, stated_folders = [], set()
    for file in _in_split(by_stem(_annotations(folder)), folder, split):
        root = _parse(file)
        stated = PureWindowsPath(root.findtext("filename", "").strip()).stem
        if not (image := images.get(file.stem.lower()) or images.get(stated.lower())):
            raise DatasetError(f"{file} has no image in {pictures}: add it, or remove the file")
        labelled.append((image, _labels(root, file)))
        stated_folders.add(root.findtext("folder", ""))
    metric = _metric(folder, stated_folders)
    return [LabelledScene(*scene, upright=True, metric=metric) for scene in labelled]


def _metric(folder: Path, stated_folders: set[str]) -> Metric:
    """Not by ``<database>``: later editions keep "VOC2007" there for the images they took over."""
    years = EDITION.findall(folder.resolve().name) or EDITION.findall("/".join(stated_folders))
    is_early = max(map(int, years), default=ALL_POINTS_SINCE) < ALL_POINTS_SINCE
    return Metric.VOC2007 if is_early else Metric.VOC2010


def _annotations(folder: Path) -> list[Path]:
    if annotations := subfolder(folder, "annotations"):
        return files_in(annotations, ".xml")
    # Scenes come with XML metadata too, so beside them only the content tells.
    return [file for file in files_in(folder, ".xml") if _is_annotation(file)]


def _is_annotation(file: Path) -> bool:
    with suppress(OSError), file.open("rb") as stream:
        return b"<annotation" in stream.read(512).lower()
    return False


def _in_split(files: dict[str, Path], folder: Path, split: str) -> list[Path]:
    if not (names := splits(folder)):
        return list(files.values())
    listing, chosen = folder / LISTS / f"{choose_split(names, split, folder)}.txt", []
    for number, stem in numbered_lines(listing):
        if stem.lower() not in files:
            raise DatasetError(
                f"{listing}, line {number}, names {stem}, which has no XML file: "
                "add the file, or remove the line"
            )
        chosen.append(files[stem.lower()])
    return chosen


def _parse(file: Path) -> ElementTree.Element:
    try:
        root = ElementTree.parse(file).getroot()
    except (ElementTree.ParseError, OSError, ValueError, LookupError) as error:
        raise DatasetError(
            f"Cannot read {file} ({error_summary(error)}): correct its XML, and save it as UTF-8"
        ) from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        raise DatasetError(f"{file} is no PASCAL VOC <annotation>: move it out of the data set")
    return root


def _labels(root: ElementTree.Element, file: Path) -> Labels:
    corners, names, flags = [], [], []
    for number, found in enumerate(root.findall("object"), start=1):
        edges = [found.findtext(f"bndbox/{edge}", "") for edge in ("xmin", "ymin", "xmax", "ymax")]
        try:
            left, top, right, bottom = finite_numbers(edges, 4)
        except ValueError:
            raise DatasetError(
                f"{file}, object {number}, has no box: "
                "give it a <bndbox> with numbers in xmin, ymin, xmax and ymax"
            ) from None
        # VOC counts pixels from 1, and a box includes its last one.
        corners.append(upright_corners(left - 1, top - 1, right, bottom))
        names.append(found.findtext("name", "").strip())
        is_difficult = found.findtext("difficult", "").strip().lower() in ("1", "true")
        flags.append(Flag.DIFFICULT if is_difficult else Flag.ORDINARY)
    return Labels.without_heading(corners, names, flags)
