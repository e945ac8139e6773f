"""KITTI's label files, as ArcGIS Pro and CVAT export them: 15 columns, with the box in 5 to 8."""

import re
from collections.abc import Iterator
from pathlib import Path

from aerofield.datasets.files import malformed, numbered_lines
from aerofield.datasets.formats.base import Context, ImageLabels
from aerofield.datasets.formats.voc import esri_class_names
from aerofield.labels import Flag

SUFFIX = ".txt"
LINE = re.compile(r"(\S+)((?:[ \t]+-?[.\d]+){14,15})[ \t]*(?:[\r\n]|$)")
IGNORED_CLASS = "dontcare"


def recognises(head: str) -> bool:
    """Say whether a file starts with such a line, and not with a YOLO outline of seven points."""
    if not (line := LINE.match(head)):
        return False
    is_in_pixels = any(re.match(r"[1-9]\d|[2-9]", word) for word in line[2].split()[3:7])
    return is_in_pixels and re.fullmatch(r"-?\d(\.0*)?", line[2].split()[1]) is not None


def read(file: Path, context: Context) -> Iterator[ImageLabels]:
    """Read a label file."""
    found, names = ImageLabels(file, upright=True), esri_class_names(file, context)
    for number, line in numbered_lines(file):
        with malformed(
            f"{file}, line {number}, is not a KITTI label: "
            "write 'class 0 0 0 left top right bottom 0 0 0 0 0 0 0'"
        ):
            name, *words = line.split()
            flag = Flag.CUT if name.lower() == IGNORED_CLASS else Flag.ORDINARY
            found.add_box(names.get(name, name), words[3:7], flag=flag)
    yield found
