"""Styled layers in a GeoPackage, beside any that it already has."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from geopandas import GeoDataFrame
from numpy.typing import NDArray

from aerofield.boxes import Floats
from aerofield.export.table import Columns, concat_columns
from aerofield.export.vectors import Layer, free_name, require_whole, write_with_gdal
from aerofield.files import as_unicode
from aerofield.files.layers import MARK, STYLE_NAME
from aerofield.geo.crs import WGS84, is_on_earth, reproject, same_crs, unwrap_longitudes
from aerofield.geo.georeference import Georeference
from aerofield.geo.vector_paths import writable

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


class SceneRows(NamedTuple):
    """Polygons in one scene's pixels, with a value for each in every column."""

    place: Georeference
    polygons: NDArray[np.object_]
    columns: Columns


def write_scene_layers(
    path: Path, scenes: Sequence[SceneRows], names: tuple[str, str], style: str
) -> None:
    """Write the scenes' rows into a draft GeoPackage, as the layer ``names[0]``.

    If only some scenes have a place on the map, the others go into the layer ``names[1]``.
    """
    placed = [scene for scene in scenes if is_on_earth(scene.place.crs)]
    unplaced = [scene for scene in scenes if not is_on_earth(scene.place.crs)]
    groups = dict(zip(names, filter(None, (placed, unplaced)), strict=False))
    with writable(path) as plain:
        for name, group in groups.items():
            write_geopackage(plain, Layer.from_frame(name, _frame(group), style))


def _frame(scenes: Sequence[SceneRows]) -> GeoDataFrame:
    """Join the scenes' rows, in their CRS if they share one, or else in WGS 84."""
    crs = scenes[0].place.crs
    if not all(same_crs(scene.place.crs, crs) for scene in scenes):
        crs = WGS84 if is_on_earth(crs) else None
    columns = concat_columns([scene.columns for scene in scenes])
    if "scene" in columns:
        columns["scene"] = np.array([as_unicode(name) for name in columns["scene"]], object)
    polygons = [
        shapely.transform(scene.polygons, partial(_to_map, scene.place, crs)) for scene in scenes
    ]
    return GeoDataFrame(columns, geometry=np.concatenate(polygons), crs=crs)


def _to_map(place: Georeference, crs: str | None, pixels: Floats) -> Floats:
    points = reproject(place.to_map(pixels), crs and place.crs, crs)
    return unwrap_longitudes(points, points[:1, 0], crs)
