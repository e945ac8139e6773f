"""Detections that were saved earlier, brought back to their scenes' pixels."""

import zipfile
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import shapely

from aerofield.boxes import Floats, front_angles
from aerofield.classes import DOTA_CLASSES
from aerofield.errors import DatasetError, error_summary
from aerofield.geo.georeference import Georeference
from aerofield.geo.vector_io import crs_on, read_objects
from aerofield.metrics.scores import Predictions
from aerofield.tiling.raster.gdal import open_raster, reading

TASK1_PREFIX = "Task1_"
WITH_FRONT = [kind.name for kind in DOTA_CLASSES if kind.has_front]


def read_detections(path: Path, images: Mapping[str, Path]) -> dict[str, Predictions]:
    """Predictions by scene, for the scenes in ``images``; both are keyed by file stem."""
    if not path.exists():
        raise DatasetError(f"There is no {path}: give a file that `aerofield scan` wrote")
    is_task1 = path.is_dir() or path.suffix.lower() in (".zip", ".txt")
    predictions, stems = _read_task1(path) if is_task1 else _read_layer(path, images)
    if stems and not stems & images.keys():
        raise DatasetError(
            f"No scene in {path} (such as {min(stems)}) is in the data set: check that they match"
        )
    return predictions


def _read_task1(path: Path) -> tuple[dict[str, Predictions], set[str]]:
    rows = defaultdict(list)
    for file, text in _task1_texts(path).items():
        name = unquote(file.removeprefix(TASK1_PREFIX))
        for number, line in enumerate(text.splitlines(), start=1):
            if not line.strip():
                continue
            stem, *words = line.strip().rsplit(maxsplit=9)
            try:
                values = np.array(words, float).reshape(9)
                np.asarray_chkfinite(values)
            except ValueError:
                raise DatasetError(
                    f"{path}: line {number} of {file} is not 'scene score x1 y1 x2 y2 x3 y3 x4 y4'"
                ) from None
            rows[stem].append((name, values))
    predictions = {}
    for stem, found in rows.items():
        names, values = map(np.array, zip(*found, strict=True))
        quads = values[:, 1:].reshape(-1, 4, 2)
        headings = np.where(np.isin(np.char.lower(names), WITH_FRONT), front_angles(quads), np.nan)
        predictions[stem] = Predictions(
            quads, names, values[:, 0], headings, np.full(len(names), np.nan)
        )
    return predictions, set(predictions)


def _task1_texts(path: Path) -> dict[str, str]:
    try:
        if path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as archive:
                contents = {Path(name): archive.read(name) for name in archive.namelist()}
        else:
            files = sorted(path.glob("*.txt")) if path.is_dir() else [path]
            contents = {file: file.read_bytes() for file in files}
        texts = {
            file.stem: content.decode("utf-8-sig")
            for file, content in contents.items()
            if file.name.startswith(TASK1_PREFIX) and file.suffix == ".txt"
        }
    except (OSError, UnicodeError, zipfile.BadZipFile) as error:
        raise DatasetError(
            f"Cannot read {path} ({error_summary(error)}): save it as UTF-8"
        ) from error
    if not texts:
        raise DatasetError(f"{path} holds no DOTA results: name the files Task1_<class>.txt")
    return texts


def _read_layer(path: Path, images: Mapping[str, Path]) -> tuple[dict[str, Predictions], set[str]]:
    frame = read_objects(path)[0].rename(columns={"heading": "heading_deg"})
    if missing := [name for name in ("label", "score", "scene", "geometry") if name not in frame]:
        raise DatasetError(f"{path} has no column {missing[0]!r}: give what `aerofield scan` wrote")
    frame = frame[frame.geometry.notna() & ~frame.geometry.is_empty]
    stems = frame["scene"].map(lambda name: Path(str(name)).stem)
    predictions = {}
    for stem, rows in frame.groupby(stems):
        if stem in images:
            with reading(str(images[stem])), open_raster(str(images[stem])) as dataset:
                place = Georeference.of(dataset)
            quads = place.to_pixels(_corners(rows), crs_on(frame, place))
            names, scores = rows["label"].to_numpy(str), rows["score"].to_numpy(float)
            headings = _headings(rows, quads, place)
            predictions[stem] = Predictions(
                quads, names, scores, headings, np.full(len(rows), np.nan)
            )
    return predictions, set(stems)


def _corners(rows: Any) -> Floats:
    shapes = rows.geometry.to_numpy().copy()
    is_odd = shapely.get_num_coordinates(shapes) != 5
    shapes[is_odd] = shapely.oriented_envelope(shapely.buffer(shapes[is_odd], 1e-9))
    return np.asarray(shapely.get_coordinates(shapes)).reshape(-1, 5, 2)[:, :4]


def _headings(rows: Any, quads: Floats, place: Georeference) -> Floats:
    """From the column, since some formats turn a ring around."""
    if "heading_deg" not in rows:
        return np.full(len(rows), np.nan)
    bearings = np.radians(rows["heading_deg"].replace("", np.nan).to_numpy(float, na_value=np.nan))
    axes = place.pixel_axes(quads.mean(axis=(0, 1)))
    dx, dy = np.linalg.inv(axes) @ np.stack([np.sin(bearings), np.cos(bearings)])
    return np.arctan2(dy, dx)
