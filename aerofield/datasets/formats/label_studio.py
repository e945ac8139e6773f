"""Label Studio's JSON and JSON-MIN exports. Coordinates are in percent of the image's sides."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from aerofield.datasets.files import finite_numbers, malformed, read_json
from aerofield.datasets.formats.base import Context, ImageLabels, stated_size, unknown_shape
from aerofield.datasets.images import IMAGE_SUFFIXES

SUFFIX = ".json"
KEY = re.compile(r'"(original_width|was_cancelled|from_name|annotation_id)"\s*:')

Region = dict[str, Any]


def recognises(head: str) -> bool:
    """Say whether a file has Label Studio's keys."""
    return head.startswith(("[", "{")) and bool(KEY.search(head)) and '"image_id"' not in head


def read(file: Path, context: Context) -> Iterator[ImageLabels]:
    """Read a file of tasks. One that was skipped, or that nobody has labelled, is left out."""
    content = read_json(file)
    for number, task in enumerate(content if isinstance(content, list) else [content], start=1):
        where = f"{file}, task {number},"
        with malformed(f"{where} is not a Label Studio task on an image: export it again as JSON"):
            if (regions := _regions(task)) is None:
                continue
            found = ImageLabels(file, _image_name(task.get("data", task)), is_normalised=True)
            for region in regions:
                _add_region(found, region, where)
        yield found


def _regions(task: dict[str, Any]) -> list[Region] | None:
    """The last annotation's regions, flat as in JSON-MIN. One may be stated in several results."""
    if "data" not in task:
        lists = (value for value in task.values() if isinstance(value, list))
        return [row for row in chain(*lists) if isinstance(row, dict) and "original_width" in row]
    annotations = task.get("annotations", task.get("completions", []))
    if not (done := [one for one in annotations if not one.get("was_cancelled")]):
        return None
    regions: dict[object, Region] = {}
    for number, result in enumerate(done[-1]["result"]):
        if "original_width" in result:  # the rest describe the whole image
            regions.setdefault(result.get("id", number), {}).update(result | result["value"])
    return list(regions.values())


def _image_name(data: dict[str, Any]) -> str:
    """From an upload's path, a URL, or ``/data/local-files/?d=folder/a.jpg``."""
    texts = (value for value in data.values() if isinstance(value, str))
    names = [unquote(re.split(r"[?&]", text.split("?d=")[-1])[0]) for text in texts]
    image, *_ = (name for name in names if Path(name).suffix.lower() in IMAGE_SUFFIXES)
    return image


def _add_region(found: ImageLabels, region: Region, where: str) -> None:
    names = [value for key, value in region.items() if key.endswith("labels") and value]
    name, degrees = names[0][0] if names else "", region.get("rotation") or 0
    found.size = stated_size(region["original_width"], region["original_height"])
    if not found.size or min(found.size) <= 0:
        raise ValueError(found.size)

    def fractions(*keys: str) -> list[float]:
        return [number / 100 for number in finite_numbers(region[key] for key in keys)]

    def add_turned(left: float, top: float, right: float, bottom: float) -> None:
        """It turns clockwise about x and y, in pixels, which are not square in fractions."""
        offsets = np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
        turn = np.exp(1j * np.radians(finite_numbers([degrees])))
        turned = ((offsets * found.size).view(complex) * turn).view(float) / found.size
        found.add_quad(name, (turned + fractions("x", "y")).ravel())

    if "points" in region:
        found.add_outline(name, [n / 100 for n in finite_numbers(chain(*region["points"]))])
    elif "radiusX" in region:
        radius_x, radius_y = fractions("radiusX", "radiusY")
        add_turned(-radius_x, -radius_y, radius_x, radius_y)
    elif "height" in region:
        add_turned(0, 0, *fractions("width", "height"))
    elif "x" in region:
        found.add_point(name, fractions("x", "y"))
    else:
        raise unknown_shape(where, region.get("type", "mask"))
