"""How much of each zone was scanned."""

import numpy as np
import shapely
from numpy.typing import NDArray

from aerofield.boxes import Floats
from aerofield.geo.crs import parse_crs, reproject, same_crs, unwrap_longitudes

Shapes = NDArray[np.object_]

EDGE_PARTS = 32
"""A footprint's longest edges are broken into about this many, to bend into another CRS."""
PIECE_VERTICES = 64
ZONES_AT_ONCE = 20_000


def reprojected(footprints: Shapes, source: str | None, target: str | None) -> Shapes:
    """Footprints in ``target``. Those that cross its antimeridian stay in one piece."""
    if not same_crs(source, target) and len(footprints):
        bounds = shapely.bounds(footprints)
        longest = (bounds[:, 2:] - bounds[:, :2]).max(axis=1)
        footprints = shapely.segmentize(footprints, longest / EDGE_PARTS)
        points, owners = shapely.get_coordinates(footprints, return_index=True)
        points = reproject(points, source, target)
        points = unwrap_longitudes(points, points[np.searchsorted(owners, owners), 0], target)
        # Far from home a projection gives up, and no zone in it can lie there.
        footprints = shapely.set_coordinates(footprints, points)
        footprints[owners[~np.isfinite(points).all(axis=1)]] = None
    return footprints


def repaired(shapes: Shapes) -> Shapes:
    """The same shapes, with those that cross themselves made valid."""
    shapes, is_broken = shapes.copy(), ~shapely.is_valid(shapes)
    shapes[is_broken] = shapely.make_valid(shapes[is_broken])
    return shapes


def dissolved(footprints: Shapes) -> shapely.Geometry:
    """The union of some footprints, as one multipolygon.

    A scan of 100,000 parcels has a footprint of as many parts, which GEOS takes minutes to overlay
    or validate whole. So only the parts that meet another footprint's are merged.
    """
    parts, owners = shapely.get_parts(footprints, return_index=True)
    parts, is_shared = repaired(parts), np.zeros(len(parts), bool)
    if len(footprints) > 1:
        one, other = shapely.STRtree(parts).query(parts)
        one, other = one[owners[one] != owners[other]], other[owners[one] != owners[other]]
        is_shared[one[shapely.intersects(parts[one], parts[other])]] = True
    merged = np.append(parts[~is_shared], shapely.union_all(parts[is_shared]))
    polygons = shapely.get_parts(shapely.get_parts(merged))
    polygons = polygons[shapely.area(polygons) > 0]
    return shapely.multipolygons(polygons) if len(polygons) else shapely.MultiPolygon()


def scanned_shares(zones: Shapes, footprints: Shapes, crs: str | None, sliver: float) -> Floats:
    """The share of each zone's area that the footprints cover, from 0 to 1.

    Both are in ``crs``. A strip ``sliver`` wide along a zone's outline is ignored, whether it is
    lacking or is all there is: a footprint follows the pixels, and never quite matches a zone.
    """
    if len(footprints) and crs and parse_crs(crs).is_geographic:
        footprints = _on_both_sides(footprints, crs)
    pieces = _small_pieces(dissolved(footprints))
    tree, areas = shapely.STRtree(pieces), np.nan_to_num(shapely.area(zones))
    shapely.prepare(pieces)
    covered, outlines = np.zeros((2, len(zones)))
    for first in range(0, len(zones), ZONES_AT_ONCE):
        which, near = tree.query(zones[first : first + ZONES_AT_ONCE])
        which += first
        is_inside = shapely.covers(pieces[near], zones[which])
        covered[which[is_inside]] = areas[which[is_inside]]
        is_open = covered[which] == 0
        which, near = which[is_open], near[is_open]
        meets = shapely.intersects(pieces[near], zones[which])
        shared = shapely.intersection(pieces[near[meets]], zones[which[meets]])
        np.add.at(covered, which[meets], shapely.area(shared))
        np.add.at(outlines, which[meets], shapely.length(shared))
    shares = np.divide(covered, areas, out=np.zeros(len(zones)), where=areas > 0)
    shares[(shares < 0.5) & (covered <= sliver * outlines)] = 0
    shares[(shares > 0.5) & (areas - covered <= sliver * shapely.length(zones))] = 1
    return shares.clip(0, 1)


def _on_both_sides(footprints: Shapes, crs: str) -> Shapes:
    """Add a copy a turn away of each footprint whose longitudes could be written either way."""
    turn = 2 * np.pi / parse_crs(crs).axis_info[0].unit_conversion_factor
    west, _, east, _ = shapely.bounds(footprints).T
    eastward = shapely.transform(footprints[west < 0], lambda points: points + np.array([turn, 0]))
    beyond = footprints[east > turn / 2]
    westward = shapely.transform(beyond, lambda points: points - np.array([turn, 0]))
    return np.concatenate([footprints, eastward, westward])


def _small_pieces(shape: shapely.Geometry) -> Shapes:
    """Halve polygons until each is simple, so that meeting a zone costs little however intricate
    the whole is (as PostGIS's ST_Subdivide does)."""
    done, pending = [], shapely.get_parts(shape)
    while len(pending := pending[shapely.area(pending) > 0]):
        is_small = shapely.get_num_coordinates(pending) <= PIECE_VERTICES
        done.append(pending[is_small])
        large = pending[~is_small]
        one, other = shapely.bounds(large), shapely.bounds(large)
        rows, axes = np.arange(len(large)), (one[:, 2:] - one[:, :2]).argmax(axis=1)
        one[rows, axes + 2] = other[rows, axes] = (one[rows, axes] + one[rows, axes + 2]) / 2
        halves = shapely.intersection(np.tile(large, 2), shapely.box(*np.vstack([one, other]).T))
        pending = shapely.get_parts(halves)
    return np.concatenate([np.empty(0, object), *done])
