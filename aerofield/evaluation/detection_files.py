"""Reading saved detections back into their scenes' pixels."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas
import shapely
from geopandas import GeoDataFrame

from aerofield.boxes import Floats, Shapes, front_angles
from aerofield.class_names import class_key
from aerofield.classes import DOTA_CLASSES
from aerofield.datasets.files import finite_numbers
from aerofield.datasets.images import read_header
from aerofield.datasets.vector import near_scene
from aerofield.detection.selection import MinScore, parse_min_score
from aerofield.errors import DatasetError, error_summary
from aerofield.geo.georeference import Georeference
from aerofield.geo.vector_io import crs_on, read_objects
from aerofield.labels import LabelledScene
from aerofield.metrics.matching import NO_PREDICTIONS, Predictions

TASK1_PREFIX = "Task1_"
WITH_FRONT = [kind.name for kind in DOTA_CLASSES if kind.has_front]
SUFFIX = re.compile(r"\.[a-z][a-z0-9]{1,3}$", re.I)


def read_detections(
    path: Path, scenes: Sequence[LabelledScene], min_score: MinScore | None = None
) -> list[Predictions]:
    """Read a vector layer or DOTA Task 1 files. Return each scene's predictions, in its pixels."""
    if not path.exists():
        raise DatasetError(f"There is no {path}: give a file that `aerofield scan` wrote")
    images = [scene.image for scene in scenes]
    is_task1 = path.is_dir() or path.suffix.lower() in (".zip", ".txt")
    predictions = _read_task1(path, images) if is_task1 else _read_layer(path, images)
    if min_score is None:
        return predictions
    return [own[own.scores >= _thresholds(own, parse_min_score(min_score))] for own in predictions]


def _thresholds(predictions: Predictions, min_score: float | dict[str, float]) -> Floats | float:
    if not isinstance(min_score, dict):
        return min_score
    by_key = {class_key(name): score for name, score in min_score.items()}
    names, rows = np.unique(predictions.names, return_inverse=True)
    return np.array([by_key.get(class_key(name), 0.0) for name in names.tolist()])[rows]


def _saved_names(images: Sequence[Path], names: Collection[str], path: Path) -> list[str | None]:
    """Find the name under which each image was saved; None if it has no detection.

    A scan names a scene by as much of its path as tells it from the others: ``2021/a.tif``, which
    in Task 1 is ``2021_a``. The image may have been converted to another format since.
    """

    def loosely(name: str) -> str:
        return re.sub(r"[\s/\\]", "_", SUFFIX.sub("", unquote(name))).lower()

    alike = defaultdict(list)
    for name in names:
        alike[loosely(name)].append(name)
    owners: dict[str, Path] = {}
    for image in images:
        parts = image.absolute().parts
        tails = ["/".join(parts[-depth:]) for depth in range(1, len(parts))]
        found = [name for tail in tails for name in (tail, SUFFIX.sub("", tail)) if name in names]
        found = found[:1] or next((alike[k] for k in map(loosely, tails) if k in alike), [])
        for name in found:
            if len(found) > 1 or owners.setdefault(name, image) != image:
                raise DatasetError(
                    f"Cannot tell whether {name} in {path} is {image} or another scene of that "
                    "name: scan these scenes together, or score one folder at a time"
                )
    if names and not owners:
        raise DatasetError(
            f"No scene in {path} (such as {min(names)}) is in the data set: check that they match"
        )
    by_image = {image: name for name, image in owners.items()}
    return [by_image.get(image) for image in images]


def _read_task1(path: Path, images: Sequence[Path]) -> list[Predictions]:
    rows = defaultdict(list)
    for file, text in _task1_texts(path).items():
        class_name = unquote(file[len(TASK1_PREFIX) :])
        for number, line in enumerate(text.splitlines(), start=1):
            if not line.strip():
                continue
            scene, *words = line.strip().rsplit(maxsplit=9)
            try:
                rows[scene].append((class_name, finite_numbers(words, 9)))
            except ValueError:
                raise DatasetError(
                    f"{path}: line {number} of {file} is not 'scene score x1 y1 x2 y2 x3 y3 x4 y4'"
                ) from None

    def as_predictions(found: list[tuple[str, list[float]]]) -> Predictions:
        names, values = map(np.array, zip(*found, strict=True))
        quads = values[:, 1:].reshape(-1, 4, 2)
        headings = np.where(np.isin(np.char.lower(names), WITH_FRONT), front_angles(quads), np.nan)
        return Predictions(quads, names, values[:, 0], headings, np.full(len(names), np.nan))

    return [
        NO_PREDICTIONS if name is None else as_predictions(rows[name])
        for name in _saved_names(images, rows, path)
    ]


def _task1_texts(path: Path) -> dict[str, str]:
    def is_result(name: str) -> bool:
        return Path(name.lower()).match(f"{TASK1_PREFIX.lower()}*.txt")

    try:
        if path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as archive:
                contents = {
                    name: archive.read(name) for name in filter(is_result, archive.namelist())
                }
        else:
            files = sorted(path.iterdir()) if path.is_dir() else [path]
            contents = {file.name: file.read_bytes() for file in files if is_result(file.name)}
        texts = {Path(name).stem: content.decode("utf-8-sig") for name, content in contents.items()}
    except (OSError, UnicodeError, zipfile.BadZipFile) as error:
        remedy = "save it as UTF-8" if isinstance(error, UnicodeError) else "copy it again"
        raise DatasetError(f"Cannot read {path} ({error_summary(error)}): {remedy}") from error
    if not texts:
        raise DatasetError(f"{path} holds no DOTA results: name the files Task1_<class>.txt")
    return texts


def _read_layer(path: Path, images: Sequence[Path]) -> list[Predictions]:
    """Rows go to the scene that their ``scene`` column names; with none, to those under them."""
    frame = read_objects(path)[0].rename(columns={"heading": "heading_deg"})
    if "label" not in frame:
        raise DatasetError(f"{path} has no column 'label': put each detection's class there")
    frame = frame[frame.geometry.notna() & ~frame.geometry.is_empty].reset_index(drop=True)
    if "scene" in frame:
        groups = frame.groupby(frame["scene"].astype(str)).indices
        return [
            NO_PREDICTIONS
            if name is None
            else _in_pixels(frame.iloc[groups[name]], read_header(image).georeference)
            for image, name in zip(images, _saved_names(images, groups, path), strict=True)
        ]
    tree, predictions = shapely.STRtree(frame.geometry.to_numpy()), []
    for source in map(read_header, images):
        if len(images) > 1 and source.georeference == Georeference():
            raise DatasetError(
                f"{source.path} has no georeference: put each detection's file name in a column "
                f"'scene' of {path}"
            )
        near = near_scene(tree, crs_on(frame, source.georeference), source)
        own = _in_pixels(frame.iloc[near], source.georeference)
        centres = own.quads.mean(axis=1)
        predictions.append(own[((centres >= 0) & (centres < source.shape[::-1])).all(axis=1)])
    return predictions


def _in_pixels(rows: GeoDataFrame, place: Georeference) -> Predictions:
    if rows.empty:
        return NO_PREDICTIONS
    quads = place.to_pixels(_corners(rows.geometry.to_numpy()), crs_on(rows, place))
    # From the column, since some formats turn a ring around.
    bearings = np.radians(_numbers(rows, "heading_deg"))
    to_pixels = np.linalg.inv(place.pixel_axes(quads.mean(axis=(0, 1))))
    dx, dy = to_pixels @ np.stack([np.sin(bearings), np.cos(bearings)])
    # An object that someone added by hand has no score, and is certain.
    scores = np.nan_to_num(_numbers(rows, "score"), nan=1)
    names = rows["label"].to_numpy(str)
    return Predictions(quads, names, scores, np.arctan2(dy, dx), np.full(len(rows), np.nan))


def _corners(shapes: Shapes) -> Floats:
    """(n, 4, 2): a quad's own corners, a point four times, or else the least rectangle."""
    counts = shapely.get_num_coordinates(shapes)
    is_point, is_outline = counts == 1, (counts != 1) & (counts != 5)
    shapes = shapes.copy()
    shapes[is_outline] = shapely.oriented_envelope(shapely.buffer(shapes[is_outline], 1e-9))
    corners = np.empty((len(shapes), 4, 2))
    corners[is_point] = shapely.get_coordinates(shapes[is_point])[:, None]
    corners[~is_point] = shapely.get_coordinates(shapes[~is_point]).reshape(-1, 5, 2)[:, :4]
    return corners


def _numbers(rows: GeoDataFrame, column: str) -> Floats:
    if column not in rows:
        return np.full(len(rows), np.nan)
    return pandas.to_numeric(rows[column], errors="coerce").to_numpy(float, na_value=np.nan)
