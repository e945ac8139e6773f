"""From boxes in pixels to the rows of the ``detections`` layer, on the map."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow
import shapely
from geopandas import GeoDataFrame
from numpy.typing import NDArray

from aerofield.boxes import Floats, to_quads
from aerofield.fields.layout import FieldLayout
from aerofield.files import as_unicode
from aerofield.geo.crs import ground_offsets, reproject, same_crs, to_lonlat, unwrap_longitudes
from aerofield.results import CanvasDetections
from aerofield.tiling.canvas import Canvas

Columns = dict[str, NDArray[Any]]

ROWS_AT_ONCE = 20_000
"""Bounds the memory that placing and writing take."""
EDGE_PIXELS = 512
"""A footprint's long edges are broken this short, so that they can bend into another CRS."""
MAX_HOLES_SIMPLIFIED = 500
"""The time that GEOS takes to simplify a polygon grows with the square of its holes."""
MAX_PLAIN_CORNERS = 100
"""A footprint with more is a mask's staircase, and is simplified by up to a pixel."""
TEXT, NUMBER = pyarrow.string(), pyarrow.float64()
SCHEMA = pyarrow.schema(
    [
        ("label", TEXT),
        *((name, NUMBER) for name in ("score", "heading_deg", "heading_conf", "axis_deg")),
        *((name, NUMBER) for name in ("length_m", "width_m", "lon", "lat")),
        ("cut", pyarrow.bool_()),
        ("scene", TEXT),
        ("id", pyarrow.int64()),
        ("geometry", pyarrow.binary()),
    ]
)


class DetectionRows:
    """Places one canvas's objects after another in ``crs``, and numbers them from 1.

    Args:
        layout: The model's classes.
        names: The name to give each source's path in the ``scene`` column.
        crs: The layer's CRS.
    """

    def __init__(self, layout: FieldLayout, names: Mapping[str, str], crs: str | None) -> None:
        self.count = 0
        self._layout, self._names, self._crs = layout, names, crs

    def place(self, found: CanvasDetections) -> Iterator[Columns]:
        """Yield the columns of :data:`SCHEMA`, in batches, with shapely geometries."""
        for first in range(0, len(found.objects), ROWS_AT_ONCE):
            part = found.only(slice(first, first + ROWS_AT_ONCE))
            columns = place_objects(part, self._layout, self._names, self._crs or found.canvas.crs)
            ids = np.arange(len(part.objects)) + self.count + 1
            self.count += len(ids)
            yield columns | {"id": ids}


def detections_frame(
    canvases: Iterable[CanvasDetections],
    layout: FieldLayout,
    names: Mapping[str, str],
    crs: str | None,
) -> GeoDataFrame:
    """Return the ``detections`` layer in memory, with the ids that it has in a file."""
    rows = DetectionRows(layout, names, crs)
    parts = [columns for found in canvases for columns in rows.place(found)]
    if not parts:
        return GeoDataFrame(SCHEMA.empty_table().to_pandas().assign(geometry=[]), crs=crs)
    return GeoDataFrame(concat_columns(parts), columns=SCHEMA.names, crs=crs)


def concat_columns(parts: list[Columns]) -> Columns:
    """Join batches that have the same columns."""
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def place_objects(
    found: CanvasDetections, layout: FieldLayout, names: Mapping[str, str], crs: str | None
) -> Columns:
    """Measure each box on the ground, and turn it into a polygon in ``crs``.

    Sizes are geodesic metres, and bearings degrees clockwise from true north. Each ring starts with
    the front left and front right corners. A class of points gets points, and no size or bearing.
    """
    canvas, objects = found.canvas, found.objects
    quads = to_quads(objects.boxes)
    corners, centres = canvas.to_map(quads), canvas.to_map(objects.boxes[:, :2])
    front_and_side = canvas.to_map((quads[:, :2] + quads[:, 1:3]) / 2)
    half_axes = ground_offsets(centres[:, None], front_and_side, canvas.crs)
    is_point = layout.is_point[objects.class_ids]
    half_axes[is_point] = np.nan
    along, across = 2 * half_axes.transpose(1, 2, 0)
    length, width = np.hypot(*along), np.hypot(*across)
    has_front = layout.has_front[objects.class_ids]
    is_lengthwise = length >= width
    in_order = has_front | is_lengthwise
    metres = canvas.metres_per_unit or np.nan
    lon, lat = to_lonlat(centres, canvas.crs).T
    corners = reproject(corners, canvas.crs, crs)
    corners = unwrap_longitudes(corners, corners[:, :1, 0], crs)
    shapes = np.asarray(shapely.polygons(corners))
    shapes[is_point] = shapely.points(corners[is_point, 0])
    scenes = np.array([as_unicode(names[source.path]) for source in canvas.sources], object)
    return {
        "label": np.array(layout.names, object)[objects.class_ids],
        "score": objects.scores.round(4),
        "heading_deg": np.where(has_front, _bearing(along, 360), np.nan),
        "heading_conf": objects.heading_conf.round(3),
        "axis_deg": _bearing(np.where(is_lengthwise, along, across), 180),
        "length_m": (np.where(in_order, length, width) * metres).round(3),
        "width_m": (np.where(in_order, width, length) * metres).round(3),
        "lon": lon.round(8),
        "lat": lat.round(8),
        "cut": found.is_cut,
        "scene": scenes[found.source_ids],
        "geometry": shapes,
    }


def _bearing(east_north: Floats, turn: int) -> Floats:
    return (np.degrees(np.arctan2(*east_north)) % turn).round(2) % turn


def place_footprint(shape: shapely.Geometry, canvas: Canvas, crs: str | None) -> shapely.Geometry:
    """Turn an area in a canvas's pixels into a multipolygon in ``crs``."""

    def to_map(pixels: Floats) -> Floats:
        points = reproject(canvas.to_map(pixels), canvas.crs, crs)
        return unwrap_longitudes(points, points[0, 0], crs)

    if shape.is_empty:
        return shapely.MultiPolygon()
    parts = shapely.get_parts(shape)
    is_detailed = shapely.get_num_coordinates(parts) > MAX_PLAIN_CORNERS
    is_detailed &= shapely.get_num_interior_rings(parts) <= MAX_HOLES_SIMPLIFIED
    if is_detailed.any():
        # Part by part, because GEOS is slow to simplify an AOI's many parcels together.
        simpler = parts.copy()
        simpler[is_detailed] = shapely.simplify(parts[is_detailed], 1)
        parts = simpler if shapely.is_valid(shapely.multipolygons(simpler)) else parts
    if not (canvas.anchor.is_affine and same_crs(canvas.crs, crs)):
        parts = shapely.segmentize(parts, EDGE_PIXELS)
    return shapely.multipolygons(shapely.transform(parts, to_map))
