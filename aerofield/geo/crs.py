"""Metres, bearings and longitudes, from coordinates in any CRS. A CRS is WKT, or None."""

import math
import sys
from functools import lru_cache

import numpy as np
import shapely
from numpy.typing import NDArray
from pyproj import CRS, Geod, Transformer
from pyproj.exceptions import ProjError

Points = NDArray[np.floating]
"""(..., 2): x, then y."""

WGS84 = "EPSG:4326"
EARTH = Geod(ellps="WGS84")

parse_crs = lru_cache(256)(CRS.from_user_input)


def to_wkt(crs: object) -> str:
    """Spell a CRS as WKT: a code, a PROJ string, any dialect of WKT, or a library's CRS object.

    Raises ``ValueError`` unless it is a CRS of two horizontal axes.
    """
    try:
        parsed = CRS.from_user_input(crs)
    except ProjError as error:
        raise ValueError("it names no CRS") from error
    if not (parsed.is_projected or parsed.is_geographic or parsed.is_engineering):
        raise ValueError("it names no horizontal CRS")
    return sys.intern(parsed.to_wkt())


@lru_cache(256)
def _transformer(source: str, target: str) -> Transformer:
    return Transformer.from_crs(
        parse_crs(source).to_2d(), parse_crs(target).to_2d(), always_xy=True
    )


@lru_cache(256)
def is_on_earth(crs: str | None) -> bool:
    """Tell whether a CRS can be converted to longitude and latitude. A local one cannot."""
    if crs is None or parse_crs(crs).geodetic_crs is None:
        return False
    try:
        _transformer(crs, WGS84)
    except ProjError:
        return False
    return True


@lru_cache(256)
def same_crs(one: str | None, other: str | None) -> bool:
    """Tell whether two CRSs are equivalent, whatever their spelling and axis order."""
    if one is None or other is None or one == other:
        return one == other
    return parse_crs(one).equals(parse_crs(other), ignore_axis_order=True)


def crs_name(crs: str | None) -> str:
    """Name a CRS for a message: by its code, such as EPSG:4326, if it has one."""
    if crs is None:
        return "no CRS"
    code = parse_crs(crs).to_json_dict().get("id")
    return f"{code['authority']}:{code['code']}" if code else parse_crs(crs).name


def reproject(points: Points, source: str | None, target: str | None) -> Points:
    """Convert points (..., 2) from one CRS to another. One that has no place there is infinite."""
    if same_crs(source, target):
        return points
    return np.stack(_transformer(source, target).transform(points[..., 0], points[..., 1]), axis=-1)


def unwrap_longitudes(points: Points, near_x: Points | float, crs: str | None) -> Points:
    """Shift longitudes by whole turns to lie near ``near_x``, so shapes span the antimeridian."""
    if not (turn := _full_turn(crs)):
        return points
    x = points[..., 0]
    return np.stack([x - turn * np.round((x - near_x) / turn), points[..., 1]], axis=-1)


def to_lonlat(points: Points, crs: str | None) -> Points:
    """Convert points (..., 2) to WGS 84 degrees; NaN if the CRS is not on the Earth."""
    if not is_on_earth(crs):
        return np.full_like(points, np.nan)
    return unwrap_longitudes(reproject(points, crs, WGS84), 0, WGS84)


def metres_per_unit(crs: str | None) -> float | None:
    """Return the length of the unit that :func:`ground_offsets` measures in, if the CRS says."""
    if is_on_earth(crs):
        return 1.0
    if crs is None or parse_crs(crs).is_geographic:
        return None
    axis = parse_crs(crs).axis_info[0]
    return None if axis.unit_name == "unknown" else axis.unit_conversion_factor


def ground_offsets(starts: Points, ends: Points, crs: str | None) -> Points:
    """Measure how far east and north each end (..., 2) is from its start.

    In geodesic metres if the CRS is on the Earth, and otherwise in map units.
    """
    if not is_on_earth(crs):
        return ends - starts
    starts, ends = np.broadcast_arrays(to_lonlat(starts, crs), to_lonlat(ends, crs))
    azimuth, _, distance = EARTH.inv(starts[..., 0], starts[..., 1], ends[..., 0], ends[..., 1])
    return np.stack([distance * f(np.radians(azimuth)) for f in (np.sin, np.cos)], axis=-1)


def antimeridian_copies(ring: Points, crs: str | None) -> NDArray[np.object_]:
    """Make a ring (n, 2) into a polygon; and a second, a turn away, if it reaches 180 degrees."""
    ring = unwrap_longitudes(ring, ring[0, 0], crs)
    rings = [ring]
    if (turn := _full_turn(crs)) and np.abs(ring[:, 0]).max() > 0.4999 * turn:
        rings.append(ring - [np.sign(ring[0, 0]) * turn, 0])
    return np.asarray(shapely.polygons(rings))


@lru_cache(256)
def _full_turn(crs: str | None) -> int | None:
    if crs is None or not parse_crs(crs).is_geographic:
        return None
    return round(2 * math.pi / parse_crs(crs).axis_info[0].unit_conversion_factor)
