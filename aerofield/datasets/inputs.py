"""What a caller may give as data and as labels. Importing this needs no GDAL."""

import glob
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from aerofield.errors import OptionError, option

if TYPE_CHECKING:
    from geopandas import GeoDataFrame, GeoSeries

Data: TypeAlias = str | Path | Sequence[str | Path]
"""Data sets' folders, or scenes: files, folders, globs or list files."""
LabelSource: TypeAlias = "str | Path | Sequence[str | Path] | GeoDataFrame | GeoSeries"
"""Label files, folders or globs; or the labels themselves."""


def as_names(data: Data) -> list[str]:
    """Return each path in ``data`` once, as text."""
    names = [os.fspath(name) for name in ([data] if isinstance(data, str | Path) else data)]
    if not names:
        raise OptionError(
            f"No data was given: name a data set's folder, or scenes with {option('labels')}"
        )
    return list(dict.fromkeys(names))


def label_paths(labels: "LabelSource | None") -> list[Path]:
    """Return the files and folders that ``labels`` names, with globs expanded.

    A GeoDataFrame names none.
    """
    if labels is None or hasattr(labels, "crs"):
        return []
    names = [labels] if isinstance(labels, str | os.PathLike) else labels
    is_list = isinstance(names, list | tuple) and len(names) > 0
    if not (is_list and all(isinstance(name, str | os.PathLike) for name in names)):
        raise OptionError(f"{option('labels')} takes files, a folder or a GeoDataFrame")
    paths: list[Path] = []
    for name in map(str, names):
        matches = [] if os.path.exists(name) else sorted(glob.glob(name, recursive=True))
        paths += map(Path, matches or [name])
    return list(dict.fromkeys(paths))
