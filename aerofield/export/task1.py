"""DOTA Task 1 results: a zip of one text file a class, as the evaluation server takes them."""

import tempfile
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import quote
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

from aerofield.boxes import to_quads
from aerofield.export.table import Layers


def write_task1(path: Path, layers: Layers) -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=path.parent)))
        parts = [folder / f"Task1_{quote(name, safe='')}.txt" for name in layers.layout.names]
        files = [
            stack.enter_context(part.open("w", encoding="utf-8", newline="")) for part in parts
        ]
        for outcome in layers.outcomes:
            for number, source in enumerate(outcome.canvas.sources):
                objects = outcome.objects[outcome.source_ids == number]
                quads = outcome.canvas.to_source(to_quads(objects.boxes), source)
                stem = Path(layers.names[source.path]).stem
                rows = np.column_stack([objects.scores, quads.reshape(-1, 8)]).tolist()
                for class_id, (score, *corners) in zip(objects.class_ids, rows, strict=True):
                    text = " ".join(f"{value:.2f}" for value in corners)
                    files[class_id].write(f"{stem} {score:.4f} {text}\n")
        with ZipFile(path, "w", ZIP_DEFLATED) as archive:
            for part, file in zip(parts, files, strict=True):
                file.close()
                archive.write(part, part.name)
