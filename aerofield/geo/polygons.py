"""Set operations that stay fast on a hundred thousand polygons, such as a county's parcels.

GEOS's own union, buffer and intersection build one graph of every edge, which takes gigabytes.
"""

import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray

Polygons = NDArray[np.object_]

FEW = 200
"""So many polygons are quicker to hand to GEOS whole than to sort out."""


def polygons_in(shapes: ArrayLike) -> Polygons:
    """Split geometries into valid single polygons, and drop whatever has no area."""
    shapes = np.array(shapes, object, ndmin=1)
    is_broken = ~shapely.is_valid(shapes)
    shapes[is_broken] = shapely.make_valid(shapes[is_broken])
    while (is_multi := shapely.get_type_id(shapes) > shapely.GeometryType.POLYGON).any():
        shapes = np.concatenate([shapes[~is_multi], shapely.get_parts(shapes[is_multi])])
    return shapes[shapely.area(shapes) > 0]


def as_geometry(polygons: Polygons) -> shapely.Geometry:
    """Collect polygons that do not overlap into one geometry."""
    if len(polygons) > 1:
        return shapely.multipolygons(polygons)
    return polygons[0] if len(polygons) else shapely.Polygon()


def connected_groups(count: int, pairs: NDArray[np.integer]) -> list[list[int]]:
    """Group the numbers below ``count`` that ``pairs`` (2, n) link, in order of their first."""
    labels = np.arange(count)
    if pairs.size:
        # Imported here: it takes a fifth of a second, which a scan of one scene should not pay.
        from scipy.sparse import coo_array, csgraph

        links = coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), (count, count))
        _, labels = csgraph.connected_components(links.tocsr(), directed=False)
    groups: dict[int, list[int]] = {}
    for number, label in enumerate(labels.tolist()):
        groups.setdefault(label, []).append(number)
    return list(groups.values())


def dissolve(polygons: Polygons) -> shapely.Geometry:
    """Return the union of valid polygons. Only those whose bounds meet are worked on together."""
    if len(polygons) <= FEW:
        return as_geometry(polygons_in(shapely.union_all(polygons)))
    pairs = shapely.STRtree(polygons).query(polygons)
    pairs = pairs[:, pairs[0] < pairs[1]]
    pairs = pairs[:, shapely.intersects(*polygons[pairs])]
    merged = [
        polygons[group[0]] if len(group) == 1 else shapely.union_all(polygons[group])
        for group in connected_groups(len(polygons), pairs)
    ]
    return as_geometry(polygons_in(merged))


def clip(polygons: Polygons, window: shapely.Geometry) -> Polygons:
    """Return the parts of valid polygons inside a window. Only those on its border are cut."""
    shapely.prepare(window)
    polygons = polygons[shapely.intersects(window, polygons)]
    is_inside = shapely.covers(window, polygons)
    cut = polygons_in(shapely.intersection(polygons[~is_inside], window))
    return np.concatenate([polygons[is_inside], cut])


def coarse_buffer(shape: shapely.Geometry, distance: float) -> shapely.Geometry:
    """Return grid cells that cover a shape and all within ``distance`` of it.

    They reach at most twice as far along each axis. The cost grows with the length of the shape's
    outline, whatever its area or detail.
    """
    if shape.is_empty:
        return shapely.Polygon()
    # Each point of the outline is within a quarter of a cell of one of these.
    reach = 2
    side = distance / (reach - 0.25)
    points = shapely.get_coordinates(shapely.segmentize(shape, side / 2))
    cells = np.floor(points / side).astype(np.int64)
    origin = cells.min(axis=0) - reach
    width = int(cells[:, 0].max() - origin[0]) + reach + 2  # one spare, so that rows never join
    keys = np.unique((cells - origin) @ [1, width])
    for step in (1, width):
        keys = np.unique(keys[:, None] + np.arange(-reach, reach + 1) * step)
    # A gap between cells of one row is wholly inside the shape, or wholly outside.
    gaps = np.flatnonzero(np.diff(keys) > 1)
    rows, cols = np.divmod(keys[gaps] + 1, width)
    shapely.prepare(shape)
    gaps = gaps[
        ~shapely.intersects_xy(shape, (np.column_stack([cols, rows]) + origin + 0.5) * side)
    ]
    rows, firsts = np.divmod(keys[np.r_[0, gaps + 1]], width)
    lasts = keys[np.r_[gaps, -1]] % width
    runs = np.column_stack([firsts, rows, lasts + 1, rows + 1]) + np.tile(origin, 2)
    covered = dissolve(shapely.box(*(runs * side).T)).simplify(0, preserve_topology=False)
    return covered & shapely.box(*np.add(shape.bounds, np.array([-1, -1, 1, 1]) * distance))
