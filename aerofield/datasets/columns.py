"""What the columns of a table of labels say: each object's class, heading and scene."""

import unicodedata
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas
from geopandas import GeoDataFrame
from numpy.typing import NDArray

from aerofield.boxes import Bools, Floats, Table
from aerofield.class_names import class_key
from aerofield.datasets.splits import split_of
from aerofield.errors import DatasetError, option

CLASS_COLUMNS = (
    "label", "class", "class_name", "classname", "category", "category_name", "type", "kind",
    "name", "class_id", "category_id", "classvalue",
)  # fmt: skip
VAGUE_COLUMNS = {"type": 0.5, "kind": 0.5, "name": 0.9}
"""These may mean something else, so they hold classes only if this fraction of rows is filled."""
FEW_CLASSES = 5
FORMAT_NAMES = ("csv", "json", "geojson", "gpkg", "shp", "labels", "annotations")
UNNAMED_CLASS = "object"
"""The class where neither a column nor a file's name gives one."""
HEADING_COLUMNS = ("heading_deg", "heading")
MAX_TEXT_LENGTH = 1000


@dataclass(frozen=True)
class Attributes(Table):
    """The columns that matter, a row a feature."""

    names: NDArray[np.str_]
    """Empty where the class is not known."""
    bearings: Floats
    """Degrees clockwise from true north; NaN where none is given."""
    is_cut: Bools
    scenes: NDArray[np.str_]


def read_classes(
    frame: GeoDataFrame, layer: str, path: Path, class_column: str | None, notes: dict[str, None]
) -> tuple[NDArray[np.str_], bool]:
    """Return each row's class, and whether a column gives it; if none does, it is ``layer``.

    The choice is added to ``notes``.
    """
    usual = tuple(name for name in CLASS_COLUMNS if not _means_otherwise(frame, name, path))
    column = _find(frame, class_column, usual, path)
    if class_column is None and len(frame):
        choice = f"the column {column!r}" if column else f"{layer!r}, as no column has a usual name"
        notes[f"the class is {choice} ({option('class_column')} names another)"] = None
    names = _texts(frame, column)
    classes = {class_key(name): name for name in np.unique(names).tolist() if name}
    if len(classes) <= 1:  # so a feature that was drawn and left blank can only be this
        names = np.where(names == "", next(iter(classes.values()), layer), names)
    return names, bool(classes)


def shared_class(name: str) -> str:
    """Name the class of files that divide one set of labels, after their folder or one of them.

    >>> shared_class("trees"), shared_class("GeoJSON"), shared_class("train")
    ('trees', 'object', 'object')
    """
    says_nothing = not name or name.lower() in FORMAT_NAMES or split_of([name])
    return UNNAMED_CLASS if says_nothing else name


def read_attributes(
    frame: GeoDataFrame, names: NDArray[np.str_], path: Path, heading_column: str | None
) -> Attributes:
    """Read the headings, and the ``cut`` and ``scene`` that a scan writes, beside the classes."""
    heading_column = _find(frame, heading_column, HEADING_COLUMNS, path)
    cut, scene = (_find(frame, None, (name,), path) for name in ("cut", "scene"))
    is_cut = np.isin(np.char.lower(_texts(frame, cut)), ("1", "true", "t", "yes"))
    return Attributes(names, _bearings(frame, heading_column, path), is_cut, _texts(frame, scene))


def as_numbers(texts: pandas.Series) -> Floats:
    """Parse numbers as people type them; NaN for what is none.

    >>> as_numbers(pandas.Series(["90,5", "1 234.5", "45°", "NE"])).tolist()
    [90.5, 1234.5, 45.0, nan]
    """
    plain = [_plain_number(text) for text in texts.tolist()]
    return np.asarray(pandas.to_numeric(np.array(plain, object), errors="coerce"), float)


def _plain_number(text: str) -> str:
    text = unicodedata.normalize("NFKC", text)
    return "".join(text.split()).rstrip("°").replace("\N{MINUS SIGN}", "-").replace(",", ".")


def _means_otherwise(frame: GeoDataFrame, name: str, path: Path) -> bool:
    """Whether a column is mostly blank, or tells objects apart as ships' names do."""
    if name not in VAGUE_COLUMNS:
        return False
    texts = _texts(frame, _find(frame, None, (name,), path))
    filled = texts[texts != ""]
    tells_apart = name == "name" and len(np.unique(filled)) > max(FEW_CLASSES, len(filled) / 2)
    return tells_apart or len(filled) < VAGUE_COLUMNS[name] * len(texts)


def _find(frame: GeoDataFrame, asked: str | None, usual: tuple[str, ...], path: Path) -> str | None:
    """The column that was asked for, or else the first usual one that is not wholly blank."""
    columns = [name for name in frame.columns if isinstance(name, str)]
    columns = [name for name in columns if name != frame.geometry.name]
    by_key = {class_key(name): name for name in columns}
    if asked is None:
        found = (by_key[key] for key in map(class_key, usual) if key in by_key)
        return next((name for name in found if (_texts(frame, name) != "").any()), None)
    if class_key(asked) not in by_key and len(frame):
        remedy = f"choose from {', '.join(columns)}" if columns else "leave the option out"
        raise DatasetError(f"{path} has no column {asked!r}: {remedy}")
    return asked if asked in columns else by_key.get(class_key(asked))


def _texts(frame: GeoDataFrame, column: str | None) -> NDArray[np.str_]:
    if column is None:
        return np.full(len(frame), "")
    # Whole numbers arrive as floats when some are null.
    values = frame[column].convert_dtypes().astype("string").fillna("")
    # An array gives every row the room of the longest.
    return np.asarray(values.str.strip().str.slice(0, MAX_TEXT_LENGTH).to_numpy(), str)


def _bearings(frame: GeoDataFrame, column: str | None, path: Path) -> Floats:
    texts = _texts(frame, column)
    bearings = as_numbers(pandas.Series(texts))
    is_stated = ~np.isin(np.char.lower(texts), ("", "nan", "null", "na", "n/a", "none"))
    if (bad := np.flatnonzero(is_stated & ~np.isfinite(bearings))).size:
        raise DatasetError(
            f"{path}, feature {bad[0] + 1}, has {str(texts[bad[0]])!r} for {column}: "
            "write degrees clockwise from north, or leave it empty"
        )
    return bearings
