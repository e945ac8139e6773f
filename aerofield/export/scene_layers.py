"""Polygons in many scenes' pixels, as one layer on the map."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from geopandas import GeoDataFrame
from numpy.typing import NDArray

from aerofield.boxes import Floats
from aerofield.export.geopackage import write_geopackage
from aerofield.export.table import Columns, concat_columns
from aerofield.export.vectors import Layer
from aerofield.files import as_unicode
from aerofield.geo.crs import WGS84, is_on_earth, reproject, same_crs, unwrap_longitudes
from aerofield.geo.georeference import Georeference
from aerofield.geo.vector_paths import writable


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
