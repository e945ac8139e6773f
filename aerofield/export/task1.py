"""DOTA Task 1 results: a zip of one text file a class, as the evaluation server takes them."""

import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

from aerofield.boxes import to_quads
from aerofield.export.table import ROWS_AT_ONCE
from aerofield.export.vectors import require_whole
from aerofield.fields.layout import FieldLayout
from aerofield.files import unique_stems
from aerofield.results import CanvasDetections


def image_ids(names: Mapping[str, str]) -> dict[str, str]:
    """Turn each scene's name into the word that starts its lines. No two scenes share one.

    >>> list(image_ids({"1": "2021/a.tif", "2": "2023/a.tif", "3": "new quay.png"}).values())
    ['2021_a', '2023_a', 'new%20quay']
    """
    return unique_stems(
        {key: re.sub(r"\s", lambda space: quote(space[0]), name) for key, name in names.items()}
    )


class Task1Lines:
    """Gathers detections, in their scenes' own pixels, as a text file a class in ``folder``."""

    def __init__(self, folder: Path, layout: FieldLayout, names: Mapping[str, str]) -> None:
        self._ids = image_ids(names)
        self._files = {
            f"Task1_{quote(name, safe='')}.txt": folder / f"{number}.txt"
            for number, name in enumerate(layout.names)
        }
        for file in self._files.values():
            file.touch()

    def add(self, found: CanvasDetections) -> None:
        """Append a line for each object: its scene, its score and its four corners."""
        for first in range(0, len(found.objects), ROWS_AT_ONCE):
            part = found.only(slice(first, first + ROWS_AT_ONCE))
            lines = self._lines(part)
            for class_id, file in enumerate(self._files.values()):
                if text := "".join(lines[part.objects.class_ids == class_id]):
                    with file.open("a", encoding="utf-8", newline="") as stream:
                        stream.write(text)

    def _lines(self, found: CanvasDetections) -> np.ndarray:
        lines = np.empty(len(found.objects), object)
        for number in np.unique(found.source_ids).tolist():
            source, is_own = found.canvas.sources[number], found.source_ids == number
            objects, image = found.objects[is_own], self._ids[source.path]
            quads = found.canvas.to_source(to_quads(objects.boxes), source).reshape(-1, 8)
            lines[is_own] = [
                f"{image} {score:.4f} {' '.join(f'{value:.2f}' for value in corners)}\n"
                for score, corners in zip(objects.scores.tolist(), quads.tolist(), strict=True)
            ]
        return lines

    def write(self, path: Path) -> None:
        """Zip the files, and read the archive back."""
        with ZipFile(path, "w", ZIP_DEFLATED) as archive:
            for name, file in self._files.items():
                archive.write(file, name)
        with ZipFile(path) as archive:
            require_whole(archive.testzip() is None)
