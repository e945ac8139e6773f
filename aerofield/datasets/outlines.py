"""From outlines on the map to quads in a scene's pixels."""

from collections import Counter
from functools import partial

import numpy as np
import shapely

from aerofield.boxes import Floats, Ints, Shapes
from aerofield.geo.crs import antimeridian_copies, reproject
from aerofield.tiling.grid import PixelBounds
from aerofield.tiling.raster.source import Source


def split_outlines(geometries: Shapes) -> tuple[Shapes, Ints, Counter[str]]:
    """The hull of each polygon, the row that it is a part of, and the faults."""
    is_empty = shapely.is_missing(geometries) | shapely.is_empty(geometries)
    members, rows = shapely.get_parts(shapely.force_2d(geometries), return_index=True)
    parts, within = shapely.get_parts(members, return_index=True)
    is_finite = np.isfinite(shapely.length(parts))
    parts, rows = parts[is_finite], rows[within][is_finite]
    hulls = shapely.convex_hull(parts)
    # Some editors leave a traced outline as a closed line.
    is_outline = (shapely.get_dimensions(parts) == 2) | shapely.is_closed(parts)
    kept = is_outline & (shapely.area(hulls) > 1e-9 * shapely.length(hulls) ** 2)
    faults = Counter(
        empty=int(is_empty.sum()),
        invalid=int((~is_empty).sum()) - len(np.unique(rows[kept])),
        repaired=int(np.sum(~shapely.is_valid(parts[kept]))),
    )
    return hulls[kept], rows[kept], faults


def near_scene(outlines: shapely.STRtree, crs: str | None, source: Source) -> Ints:
    """Far from home a projection folds over, so only these may be brought to its pixels."""
    place = source.georeference
    border = reproject(place.to_map(PixelBounds.of(source.shape).outline(16)), place.crs, crs)
    if not np.isfinite(border).all():
        return np.empty(0, np.int64)
    return np.unique(outlines.query(shapely.envelope(antimeridian_copies(border, crs)))[1])


def to_quads_on(source: Source, outlines: Shapes, bearings: Floats, crs: str | None) -> Floats:
    """Each outline's least rectangle on the ground, where pixels need not be square.

    Its front is the side that faces nearest to the bearing; with no bearing, a short side.
    """
    axes = source.pixel_axes
    pixels = shapely.transform(outlines, partial(source.georeference.to_pixels, crs=crs))
    rectangles = shapely.oriented_envelope(shapely.transform(pixels, lambda xy: xy @ axes.T))
    corners = shapely.get_coordinates(shapely.normalize(rectangles)).reshape(-1, 5, 2)
    # Normalised rings run clockwise, so each side faces to its left.
    east, north = np.diff(corners, axis=1).transpose(2, 0, 1)
    facing = np.cos(np.arctan2(-north, east) - np.radians(bearings)[:, None])
    front = np.where(np.isnan(facing), -np.hypot(east, north), facing).argmax(axis=1)
    order = (front[:, None] + np.arange(4)) % 4
    return np.take_along_axis(corners, order[..., None], axis=1) @ np.linalg.inv(axes).T


def fractions_inside(quads: Floats, span: PixelBounds) -> Floats:
    polygons = shapely.polygons(quads)
    return np.asarray(shapely.area(shapely.clip_by_rect(polygons, *span)) / shapely.area(polygons))
