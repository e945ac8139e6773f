"""CVAT's own XML: "CVAT for images 1.1"."""

import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from aerofield.datasets.files import finite_numbers, malformed, read_xml, whole_number
from aerofield.datasets.formats.base import Context, ImageLabels, stated_size, unknown_shape
from aerofield.errors import DatasetError

SUFFIX = ".xml"
ROOT = re.compile(r"(?:<[?!][^>]*>\s*)*<annotations[\s>]", re.I)


def recognises(head: str) -> bool:
    """Say whether a file's root element is ``annotations``."""
    return bool(ROOT.match(head))


def read(file: Path, context: Context) -> Iterator[ImageLabels]:
    """Read a file of many images. A project's export keeps each subset's in a folder of its own."""
    root = read_xml(file)
    if root.find("image") is None:
        raise DatasetError(f"{file} lists no images: export it as 'CVAT for images'")
    for image in root.findall("image"):
        name = image.get("name", "")
        size = stated_size(image.get("width"), image.get("height"))
        found = ImageLabels(file, "/".join(filter(None, [image.get("subset"), name])), size)
        for number, shape in enumerate(image, start=1):
            where = f"{file}, shape {number} of {name[:100]},"
            with malformed(f"{where} is not a CVAT {shape.tag}: export it again"):
                _add_shape(found, shape, where)
        yield found


def _add_shape(found: ImageLabels, shape: Element, where: str) -> None:
    def numbers(*keys: str) -> list[float]:
        return finite_numbers(shape.attrib[key] for key in keys)

    name, degrees = shape.get("label"), shape.get("rotation", 0)
    points = re.split("[,;]", shape.get("points", ""))
    if shape.tag == "box":
        found.add_box(name, numbers("xtl", "ytl", "xbr", "ybr"), degrees)
    elif shape.tag == "ellipse":
        x, y, radius_x, radius_y = numbers("cx", "cy", "rx", "ry")
        found.add_centred(name, (x, y, 2 * radius_x, 2 * radius_y), degrees)
    elif shape.tag == "polygon":
        found.add_outline(name, points)
    elif shape.tag == "polyline":
        found.add_line(name, points)
    elif shape.tag == "points":
        for point in zip(points[::2], points[1::2], strict=True):
            found.add_point(name, point)
    elif shape.tag == "mask":
        runs = [whole_number(run) for run in shape.attrib["rle"].split(",")]
        found.add_outline(name, _mask_outline(runs, *numbers("left", "top", "width")))
    elif shape.tag != "tag":  # a tag describes the whole image
        raise unknown_shape(where, shape.tag)


def _mask_outline(runs: list[int], left: float, top: float, width: float) -> list[float]:
    """Points whose hull is a mask's. Its runs go along rows, and the first is of background."""
    if width < 1:
        raise ValueError(width)
    stops = np.cumsum(runs, dtype=float)
    first, last = stops[:-1:2], stops[1::2] - 1
    # A run that wraps also holds the ends of the rows that it leaves and enters.
    second_row, last_row = (first // width + 1) * width, last // width * width
    ends = np.clip([first, last, second_row - 1, second_row, last_row - 1, last_row], first, last)
    rows, cols = np.divmod(ends.ravel(), width)
    pixels = np.column_stack([left + cols, top + rows])
    return (pixels[:, None] + [[0, 0], [1, 0], [1, 1], [0, 1]]).ravel().tolist()
