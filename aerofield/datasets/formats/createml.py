"""Create ML's JSON, as labelImg and Roboflow write it."""

import re
from collections.abc import Iterator
from pathlib import Path

from aerofield.datasets.files import malformed, read_json
from aerofield.datasets.formats.base import Context, ImageLabels

SUFFIX = ".json"
KEY = re.compile(r'"coordinates"\s*:\s*\{|"verified"\s*:')


def recognises(head: str) -> bool:
    """Say whether a file is a list with Create ML's keys."""
    return head.startswith("[") and '"annotations"' in head and bool(KEY.search(head))


def read(file: Path, context: Context) -> Iterator[ImageLabels]:
    """Read a file of one image or many. A box's x and y are its centre."""
    for number, entry in enumerate(read_json(file), start=1):
        with malformed(
            f"{file}, image {number}, is not in Create ML's format: give it an image, and "
            "annotations with a label and coordinates (x, y, width, height)"
        ):
            found = ImageLabels(file, str(entry.get("image") or entry["imagefilename"]))
            for annotation in entry["annotations"]:
                box = [annotation["coordinates"][key] for key in ("x", "y", "width", "height")]
                found.add_centred(annotation["label"], box)
        yield found
