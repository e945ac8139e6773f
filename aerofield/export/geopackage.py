"""The GeoPackage: styled layers, beside any that were already there."""

import sqlite3
from collections.abc import Collection
from contextlib import closing
from pathlib import Path
from typing import Any

from geopandas import GeoDataFrame

from aerofield.errors import OutputError
from aerofield.export.style import coverage_style, detections_style
from aerofield.export.table import Layers
from aerofield.export.vectors import LAYER, write_detections, writing_with_gdal

COVERAGE = "coverage"
SCAN_LAYERS = (LAYER, COVERAGE)
MARK = "Written by aerofield"
"""In a layer's description: it is ours to replace."""
STYLE_NAME = "aerofield"
STYLES_TABLE = """
    CREATE TABLE IF NOT EXISTS layer_styles (
        id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, f_table_catalog TEXT(256),
        f_table_schema TEXT(256), f_table_name TEXT(256), f_geometry_column TEXT(256),
        styleName TEXT(30), styleQML TEXT, styleSLD TEXT, useAsDefault BOOLEAN, description TEXT,
        owner TEXT(30), ui TEXT(30),
        update_time DATETIME DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now')));
    INSERT OR IGNORE INTO gpkg_contents (table_name, data_type, identifier, srs_id)
        VALUES ('layer_styles', 'attributes', 'layer_styles', 0);
"""
ADD_STYLE = """
    INSERT INTO layer_styles (f_table_catalog, f_table_schema, f_table_name, f_geometry_column,
                              styleName, styleQML, styleSLD, useAsDefault, description, owner)
    VALUES ('', '', :layer, 'geom', :name, :qml, '', NOT EXISTS (
        SELECT 1 FROM layer_styles WHERE f_table_name = :layer AND useAsDefault), '', '')
"""


def write_geopackage(path: Path, layers: Layers) -> None:
    """Replace our two layers in ``path``, which need not exist."""
    write_detections(path, layers, "GPKG", layer_metadata=layers.metadata, **_options(path))
    coverage = GeoDataFrame(layers.coverage, crs=layers.crs).astype({"pixel_size_m": float})
    write_layer(path, COVERAGE, coverage, "MultiPolygon")
    add_styles(path, {LAYER: detections_style(layers.layout), COVERAGE: coverage_style()})


def _options(path: Path) -> dict[str, Any]:
    # Version 1.2 opens without a warning in every QGIS 3.
    version = {} if path.exists() else {"dataset_options": {"VERSION": "1.2"}}
    return {"layer_options": {"DESCRIPTION": MARK}} | version


def write_layer(path: Path, name: str, frame: GeoDataFrame, geometry_type: str) -> None:
    with writing_with_gdal():
        frame.to_file(path, "GPKG", layer=name, geometry_type=geometry_type, **_options(path))


def add_styles(path: Path, styles: dict[str, str]) -> None:
    """``styles`` holds each layer's QML."""
    try:
        with closing(sqlite3.connect(path)) as db, db:
            db.executescript(STYLES_TABLE)
            for layer, qml in styles.items():
                style = {"layer": layer, "name": STYLE_NAME, "qml": qml}
                db.execute(
                    "DELETE FROM layer_styles WHERE f_table_name = :layer AND styleName = :name",
                    style,
                )
                db.execute(ADD_STYLE, style)
    except sqlite3.Error as error:
        raise OSError(str(error)) from error


def other_layers(path: Path, own: Collection[str] = SCAN_LAYERS) -> list[str]:
    """What an existing file holds that we did not write; refused if it has one of our names."""
    try:
        with closing(sqlite3.connect(path)) as db:
            tables = [
                name
                for (name,) in db.execute(
                    "SELECT name FROM sqlite_master WHERE type IN ('table', 'view')"
                )
            ]
            ours = set()
            if "gpkg_contents" in tables:
                query = "SELECT table_name FROM gpkg_contents WHERE description = ?"
                ours = {name for (name,) in db.execute(query, [MARK])} & set(own)
            if "layer_styles" in tables:
                styled = db.execute("SELECT 1 FROM layer_styles WHERE styleName != ?", [STYLE_NAME])
                ours |= set() if styled.fetchone() else {"layer_styles"}
    except sqlite3.Error as error:
        if error.sqlite_errorname == "SQLITE_NOTADB":
            return []
        raise OutputError(
            f"Cannot tell what {path} holds ({error}): close it or remove it, or give another name"
        ) from error
    others = [
        t for t in tables if t not in ours and not t.startswith(("gpkg_", "rtree_", "sqlite_"))
    ]
    if taken := [name for name in others if name.lower() in own]:
        raise OutputError(
            f"{path} has a layer {taken[0]!r} that aerofield did not write: "
            "rename that layer, or give another output"
        )
    if others and "gpkg_contents" not in tables:
        raise OutputError(f"{path} is a database but no GeoPackage: give another output")
    return others


def copy_database(source: Path, target: Path) -> None:
    """Unlike a copy of the file, this includes what QGIS has saved but not yet merged."""
    try:
        with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
            old.backup(new)
            new.execute("PRAGMA journal_mode = DELETE")
    except sqlite3.Error as error:
        raise OSError(str(error)) from error


def is_held_open(path: Path) -> bool:
    """A journal that outlives our own look at the file is another program's."""
    return any(Path(f"{path}{suffix}").exists() for suffix in ("-wal", "-journal"))
