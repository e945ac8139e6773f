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
from aerofield.export import geopackage
from aerofield.export.placing import Columns
from aerofield.geo.crs import WGS84, is_on_earth, reproject, same_crs, unwrap_longitudes
from aerofield.geo.georeference import Georeference


class SceneRows(NamedTuple):
    place: Georeference
    polygons: NDArray[np.object_]
    columns: Columns


def write_scene_layers(
    path: Path, scenes: Sequence[SceneRows], names: tuple[str, str], style: str
) -> None:
    """The second layer is for scenes with no place on the map, where others have one."""
    placed = [scene for scene in scenes if is_on_earth(scene.place.crs)]
    unplaced = [scene for scene in scenes if not is_on_earth(scene.place.crs)]
    groups = dict(zip(names, filter(None, (placed, unplaced)), strict=False))
    for name, group in groups.items():
        geopackage.write_layer(path, name, _frame(group), "Polygon")
    geopackage.add_styles(path, dict.fromkeys(groups, style))


def _frame(scenes: Sequence[SceneRows]) -> GeoDataFrame:
    crs = scenes[0].place.crs
    if not all(same_crs(scene.place.crs, crs) for scene in scenes):
        crs = WGS84 if is_on_earth(crs) else None
    columns = {
        name: np.concatenate([scene.columns[name] for scene in scenes])
        for name in scenes[0].columns
    }
    polygons = [
        shapely.transform(scene.polygons, partial(_to_map, scene.place, crs)) for scene in scenes
    ]
    return GeoDataFrame(columns, geometry=np.concatenate(polygons), crs=crs)


def _to_map(place: Georeference, crs: str | None, pixels: Floats) -> Floats:
    points = reproject(place.to_map(pixels), crs and place.crs, crs)
    return unwrap_longitudes(points, points[:1, 0], crs)
