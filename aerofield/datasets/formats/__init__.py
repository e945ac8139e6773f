"""One reader for each format of label file that counts an image's pixels."""

from pathlib import Path

from aerofield.datasets.formats import (
    coco,
    createml,
    cvat,
    dota,
    kitti,
    label_studio,
    labelme,
    table,
    voc,
    yolo,
)
from aerofield.datasets.formats.base import Format

FORMATS: tuple[Format, ...] = (
    dota, kitti, yolo, voc, labelme, createml, label_studio, coco, cvat, table,
)  # fmt: skip
"""In order of preference, where an image is labelled in several."""


def identify(file: Path, head: str) -> Format | None:
    """Return the format of a file that starts with ``head``; None if it is of none."""
    suffix = file.suffix.lower()
    return next((kind for kind in FORMATS if suffix == kind.SUFFIX and kind.recognises(head)), None)
