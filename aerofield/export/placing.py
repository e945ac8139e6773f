"""From boxes in pixels to the rows of the output's two layers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from aerofield.boxes import Floats, to_quads
from aerofield.fields.layout import FieldLayout
from aerofield.geo.crs import ground_offsets, reproject, same_crs, to_lonlat, unwrap_longitudes
from aerofield.results import CanvasDetections
from aerofield.tiling.canvas import Canvas

Columns = dict[str, NDArray[Any]]

EDGE_PIXELS = 512
"""Long edges are broken this short, so that they can bend into another CRS."""


def place_objects(
    outcome: CanvasDetections, layout: FieldLayout, names: Mapping[str, str], crs: str | None
) -> Columns:
    """The ``detections`` layer. Each ring starts with the front left and front right corners."""
    canvas, objects = outcome.canvas, outcome.objects
    quads = to_quads(objects.boxes)
    corners, centres = canvas.to_map(quads), canvas.to_map(objects.boxes[:, :2])
    front_and_side = canvas.to_map((quads[:, :2] + quads[:, 1:3]) / 2)
    along, across = 2 * ground_offsets(centres[:, None], front_and_side, canvas.crs).transpose(
        1, 2, 0
    )
    length, width = np.hypot(*along), np.hypot(*across)
    has_front = layout.has_front[objects.class_ids]
    is_lengthwise = length >= width
    in_order = has_front | is_lengthwise
    metres = canvas.metres_per_unit or np.nan
    lon, lat = to_lonlat(centres, canvas.crs).T
    corners = reproject(corners, canvas.crs, crs)
    scenes = np.array([names[source.path] for source in canvas.sources], object)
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
        "cut": outcome.is_cut,
        "scene": scenes[outcome.source_ids],
        "geometry": np.asarray(
            shapely.polygons(unwrap_longitudes(corners, corners[:, :1, 0], crs))
        ),
    }


def _bearing(east_north: Floats, turn: int) -> Floats:
    return (np.degrees(np.arctan2(*east_north)) % turn).round(2) % turn


def place_footprint(shape: shapely.Geometry, canvas: Canvas, crs: str | None) -> shapely.Geometry:
    def to_map(pixels: Floats) -> Floats:
        points = reproject(canvas.to_map(pixels), canvas.crs, crs)
        return unwrap_longitudes(points, points[0, 0], crs)

    if shape.is_empty:
        return shapely.MultiPolygon()
    shape = shape.simplify(1 if shapely.get_num_coordinates(shape) > 100 else 0)
    if not (canvas.anchor.is_affine and same_crs(canvas.crs, crs)):
        shape = shape.segmentize(EDGE_PIXELS)
    return shapely.multipolygons(shapely.get_parts(shapely.transform(shape, to_map)))
