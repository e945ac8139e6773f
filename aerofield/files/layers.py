"""The layers of an existing GeoPackage: which are aerofield's, and which must be carried over."""

import sqlite3
from collections.abc import Collection
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from aerofield.errors import OutputError

MARK = "Written by aerofield"
"""The description of a layer that aerofield may replace."""
STYLE_NAME = "aerofield"
JOURNALS = ("-wal", "-shm", "-journal")


class Layers(NamedTuple):
    """A GeoPackage's tables, as a command that is about to write into it sees them."""

    replaced: list[str]
    others: list[str]


def list_layers(path: Path, own: Collection[str]) -> Layers:
    """Sort a file's tables into those that writing the layers ``own`` replaces, and the others.

    Raises:
        OutputError: Someone else wrote a layer of one of those names.
    """
    try:
        with closing(sqlite3.connect(path)) as db:
            query = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view')"
            tables = [name for (name,) in db.execute(query)]
            ours = set()
            if "gpkg_contents" in tables:
                query = "SELECT table_name FROM gpkg_contents WHERE description = ?"
                ours = {name for (name,) in db.execute(query, [MARK])} & set(own)
            query = "SELECT 1 FROM layer_styles WHERE styleName IS NOT ?"
            if "layer_styles" in tables and not db.execute(query, [STYLE_NAME]).fetchone():
                tables.remove("layer_styles")
    except sqlite3.Error as error:
        if error.sqlite_errorcode in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
            return Layers([], [])
        raise OutputError(
            f"Cannot tell what {path} holds ({error}): close it or remove it, or give another name"
        ) from error
    others = [
        name
        for name in tables
        if name not in ours and not name.startswith(("gpkg_", "rtree_", "sqlite_"))
    ]
    if taken := [name for name in others if name.lower() in own]:
        raise OutputError(
            f"{path} has a layer {taken[0]!r} that aerofield did not write: "
            "rename that layer, or give another output"
        )
    if others and "gpkg_contents" not in tables:
        raise OutputError(f"{path} is a database but no GeoPackage: give another output")
    return Layers(sorted(ours), others)


def copy_database(source: Path, target: Path) -> None:
    """Copy a SQLite file, with the edits that QGIS has saved but not yet merged into it."""
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)
        new.execute("PRAGMA journal_mode = DELETE")


def is_held_open(path: Path) -> bool:
    """Tell whether another program is editing a SQLite file: a journal outlives our look at it."""
    return any(Path(f"{path}{suffix}").exists() for suffix in ("-wal", "-journal"))
