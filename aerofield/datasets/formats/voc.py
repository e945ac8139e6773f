"""PASCAL VOC's XML, also as labelImg, roLabelImg, CVAT, Roboflow and ArcGIS Pro write it."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from aerofield.datasets.files import finite_numbers, malformed, read_json, read_xml
from aerofield.datasets.formats.base import (
    Context,
    ImageLabels,
    difficulty,
    files_by_name,
    stated_size,
)
from aerofield.errors import DatasetError
from aerofield.labels import Metric

SUFFIX = ".xml"
ROOT = re.compile(r"(?:<[?!][^>]*>\s*)*<(?:\w+:)?annotation[\s>/]", re.I)
EDITION = re.compile(r"voc[\W_]?(20\d\d)", re.I)
ALL_POINTS_SINCE = 2010
ESRI_DEFINITION = "esri_model_definition.emd"


def recognises(head: str) -> bool:
    """Say whether a file's root element is ``annotation``."""
    return bool(ROOT.match(head))


def read(file: Path, context: Context) -> Iterator[ImageLabels]:
    """Read a label file."""
    root, names = read_xml(file), esri_class_names(file, context)
    size = stated_size(root.findtext("size/width"), root.findtext("size/height"))
    found = ImageLabels(file, root.findtext("filename", ""), size, metric=_metric(file, root))
    for number, element in enumerate(root.findall("object"), start=1):
        with malformed(
            f"{file}, object {number}, has no box: "
            "give it a <bndbox> with numbers in xmin, ymin, xmax and ymax"
        ):
            name = element.findtext("name", "").strip()
            _add_object(found, names.get(name, name), element)
    if not found.names and any(element.tag in ("bndbox", "box") for element in root.iter()):
        raise DatasetError(f"{file} has boxes outside <object>: export it as PASCAL VOC")
    yield found


def esri_class_names(file: Path, context: Context) -> dict[str, str]:
    """Return the names of the class values in an export of ArcGIS Pro; none for other data."""
    return context.nearest(file.parents[:2], _esri_names_in) or {}


def _esri_names_in(folder: Path) -> dict[str, str]:
    if not (file := files_by_name(folder).get(ESRI_DEFINITION)):
        return {}
    with malformed(f"{file} lists no classes: export the training data again"):
        return {str(kind["Value"]): str(kind["Name"]) for kind in read_json(file)["Classes"]}


def _add_object(found: ImageLabels, name: str, element: Element) -> None:
    flag = difficulty(element.findtext("difficult"))
    if element.find("robndbox/cx") is not None:  # roLabelImg: radians, clockwise
        *box, angle = _numbers(element, "robndbox", "cx", "cy", "w", "h", "angle")
        found.add_centred(name, box, math.degrees(angle), flag)
    elif outline := _coordinates(element, "robndbox") or _coordinates(element, "polygon"):
        found.add_outline(name, outline, flag)
    else:
        left, top, right, bottom = _numbers(element, "bndbox", "xmin", "ymin", "xmax", "ymax")
        stated = element.findtext("attributes/attribute[name='rotation']/value")  # CVAT
        if degrees := float(stated or 0):
            found.add_box(name, (left, top, right, bottom), degrees, flag)
        else:  # VOC counts pixels from 1, and a box includes its last one
            found.add_box(name, (left - 1, top - 1, right, bottom), flag=flag)


def _numbers(element: Element, parent: str, *tags: str) -> list[float]:
    return finite_numbers(element.findtext(f"{parent}/{tag}", "") for tag in tags)


def _coordinates(element: Element, tag: str) -> list[str | None]:
    """x1, y1, x2, y2 ... under a child, however their tags are numbered or nested."""
    leaves = element.findall(f"{tag}//")
    x, y = ([leaf.text for leaf in leaves if leaf.tag.startswith(axis)] for axis in "xy")
    return [text for point in zip(x, y, strict=True) for text in point]


def _metric(file: Path, root: Element) -> Metric:
    """Not by ``<database>``: later editions keep "VOC2007" there for the images they took over."""
    folder = file.parent.parent if file.parent.name.lower() == "annotations" else file.parent
    years = EDITION.findall(folder.name) or EDITION.findall(root.findtext("folder", ""))
    is_early = max(map(int, years), default=ALL_POINTS_SINCE) < ALL_POINTS_SINCE
    return Metric.VOC2007 if is_early else Metric.VOC2010
