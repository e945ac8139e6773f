"""labelme's JSON, a file an image, also as X-AnyLabeling writes it."""

import math
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from aerofield.datasets.files import finite_numbers, malformed, read_json
from aerofield.datasets.formats.base import (
    Context,
    ImageLabels,
    difficulty,
    stated_size,
    unknown_shape,
)

SUFFIX = ".json"
KEY = re.compile(r'"(shapes"\s*:\s*\[|imageData"\s*:)')


def recognises(head: str) -> bool:
    """Say whether a file is an object with labelme's keys."""
    return head.startswith("{") and bool(KEY.search(head))


def read(file: Path, context: Context) -> Iterator[ImageLabels]:
    """Read a label file."""
    content = read_json(file)
    with malformed(f"{file} is not a labelme file: it needs a list of shapes"):
        size = stated_size(content.get("imageWidth"), content.get("imageHeight"))
        found = ImageLabels(file, str(content.get("imagePath") or ""), size)
        shapes = list(content["shapes"])
    for number, shape in enumerate(shapes, start=1):
        where = f"{file}, shape {number},"
        with malformed(f"{where} is not a labelme shape: give it a label and points"):
            _add_shape(found, shape, where)
    yield found


def _add_shape(found: ImageLabels, shape: dict[str, Any], where: str) -> None:
    name, kind = shape["label"], (shape.get("shape_type") or "polygon").strip().lower()
    points = [finite_numbers(point, 2) for point in shape["points"]]
    flag = difficulty(shape.get("difficult"))
    if kind in ("rectangle", "mask") and len(points) == 2:
        x, y = zip(*points, strict=True)
        found.add_box(name, (min(x), min(y), max(x), max(y)), flag=flag)
    elif kind in ("rectangle", "rotation", "oriented_rectangle"):  # the corners are already turned
        found.add_quad(name, chain(*points), flag)
    elif kind in ("polygon", "quadrilateral"):
        found.add_outline(name, chain(*points), flag)
    elif kind == "circle":
        diameter = 2 * math.dist(*points)
        found.add_centred(name, (*points[0], diameter, diameter), flag=flag)
    elif kind in ("point", "points"):
        for point in points:
            found.add_point(name, point, flag)
    elif kind in ("line", "linestrip"):
        found.add_line(name, chain(*points), flag)
    else:
        raise unknown_shape(where, kind)
