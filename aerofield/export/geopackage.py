"""Styled layers in a GeoPackage, beside any that it already has."""

import sqlite3
from contextlib import closing
from pathlib import Path

from aerofield.export.vectors import Layer, free_name, require_whole, write_with_gdal
from aerofield.files.layers import MARK, STYLE_NAME

# QGIS finds a default style only if this table is in gpkg_contents and f_table_schema is ''.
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
REMOVE_STYLE = "DELETE FROM layer_styles WHERE f_table_name = :layer AND styleName = :name"
ADD_STYLE = """
    INSERT INTO layer_styles (f_table_catalog, f_table_schema, f_table_name, f_geometry_column,
                              styleName, styleQML, styleSLD, useAsDefault, description, owner)
    VALUES ('', '', :layer, :geometry, :name, :qml, '', NOT EXISTS (
        SELECT 1 FROM layer_styles WHERE f_table_name = :layer AND useAsDefault), '', '')
"""


def write_geopackage(path: Path, layer: Layer) -> None:
    """Write or replace one layer, with its style, in a file that need not exist."""
    taken = {name.lower() for name in layer.rows.schema.names}
    geometry = free_name("geom", taken) if layer.geometry_type else ""
    options = {"DESCRIPTION": MARK, "FID": free_name("fid", taken)}
    write_with_gdal(
        path,
        layer,
        "GPKG",
        layer_metadata=dict(layer.metadata) or None,
        layer_options=options | ({"GEOMETRY_NAME": geometry} if geometry else {}),
        # Version 1.2 opens without a warning in every QGIS 3.
        dataset_options=None if path.exists() else {"VERSION": "1.2"},
    )
    with closing(sqlite3.connect(path)) as db, db:
        _read_back(db, layer, geometry)
        if layer.style:
            db.executescript(STYLES_TABLE)
            style = {"layer": layer.name, "geometry": geometry, "name": STYLE_NAME}
            db.execute(REMOVE_STYLE, style)
            db.execute(ADD_STYLE, style | {"qml": layer.style})


def _read_back(db: sqlite3.Connection, layer: Layer, geometry: str) -> None:
    """Check that each of GDAL's transactions was committed. SQLite makes each whole or nothing."""

    def count(table: str, condition: str = "1", *values: str) -> int:
        query = f'SELECT count(*) FROM "{table}" WHERE {condition}'
        return int(db.execute(query, values).fetchone()[0])

    own = "table_name = ?", layer.name
    require_whole(count(layer.name) == layer.count and count("gpkg_contents", *own) == 1)
    if layer.metadata:
        require_whole(count("gpkg_metadata_reference", *own) > 0)
    if geometry:
        indexed = count(f"rtree_{layer.name}_{geometry}_rowid")
        require_whole(indexed == layer.count or layer.has_null_geometry)
        require_whole(count("gpkg_extensions", *own) > 0)
