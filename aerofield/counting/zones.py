"""The zones to count by: polygons from a file, or the cells of a square grid."""

import math
import os
from pathlib import Path
from typing import TypeAlias

import numpy as np
import shapely
from affine import Affine
from geopandas import GeoDataFrame, GeoSeries
from rasterio.features import rasterize

from aerofield.counting.coverage import reprojected
from aerofield.counting.saved import SavedScan
from aerofield.counting.sites import Frame
from aerofield.errors import OptionError, option
from aerofield.geo.crs import (
    crs_name,
    is_on_earth,
    metres_per_unit,
    parse_crs,
    reproject,
    to_lonlat,
)
from aerofield.geo.vector_io import read_layer

Zones: TypeAlias = str | os.PathLike[str] | GeoDataFrame | GeoSeries

MAX_CELLS = 2_000_000
TRUE_SCALE = 0.01
"""A grid follows the result's CRS if that is this near to the ground's scale, and UTM if not."""


def choose_zones(scan: SavedScan, by: Zones | None, grid: float | None) -> GeoDataFrame | None:
    """The zones that the options ask for, if any."""
    if by is not None and grid is not None:
        raise OptionError(f"{option('by')} and {option('grid')} each give the zones: use one")
    if grid is not None:
        return grid_zones(scan, grid)
    return None if by is None else read_zones(by, scan)


def read_zones(source: Zones, scan: SavedScan) -> GeoDataFrame:
    """Polygons with their own columns. Without a CRS, they are taken to be in the scan's."""
    name = source if isinstance(source, str | os.PathLike) else "by"
    if isinstance(source, GeoSeries):
        zones = GeoDataFrame(geometry=source)
    elif isinstance(source, GeoDataFrame):
        zones = source
    elif isinstance(source, str | os.PathLike):
        zones = read_layer(Path(source), as_area=True, as_table=True)[0]
    else:
        raise OptionError("by must be a vector file, a GeoDataFrame or a GeoSeries")
    if not (shapely.get_dimensions(zones.geometry.to_numpy()) == 2).any():
        raise OptionError(
            f"{name} holds no polygons: give zones as polygons, or use {option('grid')}"
        )
    crs = zones.crs and zones.crs.to_wkt()
    if not is_on_earth(crs):
        return zones.set_crs(scan.crs, allow_override=True)
    if not is_on_earth(scan.crs):
        raise OptionError(
            f"{name} is in {crs_name(crs)} but {scan.name} has no place on the Earth: "
            "give zones with no CRS, in the image's own coordinates"
        )
    return zones


def grid_zones(scan: SavedScan, size: float) -> GeoDataFrame:
    """Square cells of ``size`` metres (or units, with no CRS) over the ground that was scanned.

    Their corners lie at multiples of the size, so two scans of one place share their cells.
    """
    if not 0 < size < math.inf:
        raise OptionError(f"A cell's side is in metres, above 0: give, say, {option('grid', 100)}")
    footprints = np.empty(0, object) if scan.scanned is None else scan.scanned.geometry.to_numpy()
    known = np.concatenate([scan.centres[:1], shapely.get_coordinates(footprints[:1])])
    if not len(known):
        raise OptionError(f"{scan.name} has neither objects nor coverage to lay a grid over")
    crs = _grid_crs(known[0], scan.crs)
    side = size
    if crs and metres_per_unit(crs):
        side /= parse_crs(crs).axis_info[0].unit_conversion_factor
    cells = [np.floor(reproject(scan.centres, scan.crs, crs) / side)]
    footprints = reprojected(footprints, scan.crs, crs)
    boxes = shapely.bounds(footprints).reshape(-1, 2, 2) / side
    lows, highs = np.floor(boxes[:, 0] + 1e-6), np.ceil(boxes[:, 1] - 1e-6)
    if (highs - lows).prod(axis=1).sum() > MAX_CELLS:
        raise OptionError(
            f"{option('grid', size)} makes over {MAX_CELLS:,} cells: give a larger size"
        )
    for footprint, low, high in zip(footprints, lows, highs, strict=True):
        cols, rows = np.maximum(high - low, 1).astype(int)
        to_map = Affine.scale(side) @ Affine.translation(*low)
        touched = rasterize([footprint], (rows, cols), transform=to_map, all_touched=True)
        cells.append(low + np.argwhere(touched)[:, ::-1])
    corners = np.unique(np.concatenate(cells) @ np.array([1, 1j]))
    x, y = corners.real, corners.imag
    squares = shapely.box(x * side, y * side, (x + 1) * side, (y + 1) * side)
    names = [f"{col:.0f}_{row:.0f}" for col, row in zip(x + 0.0, y + 0.0, strict=True)]
    return GeoDataFrame({"cell": names}, geometry=squares, crs=crs)


def _grid_crs(point: np.ndarray, crs: str | None) -> str | None:
    if crs is None or not is_on_earth(crs):
        return crs
    if parse_crs(crs).is_projected:
        unit = parse_crs(crs).axis_info[0].unit_conversion_factor
        scales = np.hypot(*np.reshape(Frame.at(point, crs).from_map.column_vectors[:2], (2, 2)).T)
        if np.abs(scales / unit - 1).max() < TRUE_SCALE:
            return crs
    lon, lat = to_lonlat(point, crs)
    return f"EPSG:{(32601 if lat >= 0 else 32701) + int((lon + 180) // 6) % 60}"
