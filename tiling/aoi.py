"""The area of interest (AOI): polygons on the map, and where they fall on a canvas."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import shapely

from aerofield.errors import DatasetError, OptionError, option
from aerofield.geo.crs import antimeridian_copies, crs_name, reproject
from aerofield.geo.polygons import clip, dissolve, polygons_in
from aerofield.geo.vector_io import read_layer
from aerofield.tiling.canvas import Canvas
from aerofield.tiling.grid import PixelBounds
from aerofield.tiling.raster.gdal import redact_url

if TYPE_CHECKING:
    from geopandas import GeoDataFrame, GeoSeries

AoiLike: TypeAlias = (
    "str | os.PathLike[str] | GeoDataFrame | GeoSeries | shapely.Geometry | Sequence[float]"
)
"""A vector file, a frame or series; or, in the scene's CRS, a geometry or its bounds."""

EDGE_PARTS = 2000
"""Edges are cut to this fraction of the canvas's outline, so that they can bend into its CRS."""


@dataclass(frozen=True)
class AreaOfInterest:
    """Valid polygons in ``crs``; with None, in those of the scene they are laid on."""

    polygons: shapely.STRtree
    crs: str | None

    def on(self, canvas: Canvas) -> shapely.Geometry:
        """Return the union of the polygons near a canvas, in the canvas's pixels."""
        if self.crs and not canvas.crs:
            raise OptionError(
                f"{option('aoi')} is in {crs_name(self.crs)} but "
                f"{redact_url(canvas.sources[0].path)} has no CRS: state it with {option('crs')}, "
                "or give an area with no CRS, in the image's own coordinates"
            )
        crs = self.crs or canvas.crs
        # Cut first: far from home a projection folds over.
        around = PixelBounds.of(canvas.shape).padded(max(canvas.shape) // 20 + 8).outline(16)
        outline = reproject(canvas.to_map(around), canvas.crs, crs)
        if not np.isfinite(outline).all():
            return shapely.Polygon()
        windows = shapely.envelope(antimeridian_copies(outline, crs))
        near = [clip(self.polygons.geometries[np.sort(self.polygons.query(w))], w) for w in windows]
        pieces = shapely.segmentize(np.concatenate(near), windows[0].length / EDGE_PARTS)
        return dissolve(polygons_in(shapely.transform(pieces, partial(canvas.from_map, crs=crs))))


def read_aoi(source: AoiLike) -> AreaOfInterest:
    """Read the polygons of an area of interest. Points and lines beside them are ignored."""
    name = option("aoi")
    if isinstance(source, str | os.PathLike):
        name = redact_url(os.fspath(source))
        try:
            source, _ = read_layer(Path(source), as_area=True)
        except DatasetError as error:
            problem = str(error).replace(str(Path(source)), name)
            raise OptionError(f"{option('aoi')} is unusable. {redact_url(problem)}") from error
    if hasattr(source, "crs") and hasattr(source, "geometry"):
        shapes, crs = source.geometry.to_numpy(), source.crs and source.crs.to_wkt()
    else:
        shapes, crs = source if isinstance(source, shapely.Geometry) else _box(source), None
    if not len(polygons := polygons_in(shapely.force_2d(shapes))):
        raise OptionError(f"{name} holds no polygons: draw the area as one, or buffer its lines")
    return AreaOfInterest(shapely.STRtree(polygons), crs)


def _box(bounds: object) -> shapely.Polygon:
    try:
        corners = np.array(bounds, float).reshape(2, 2)
        if np.isfinite(corners).all() and (corners[0] < corners[1]).all():
            return shapely.box(*corners.ravel())
    except (TypeError, ValueError):
        pass
    raise OptionError(
        f"{option('aoi')} takes a vector file, a GeoDataFrame, a GeoSeries, a shapely geometry, "
        "or bounds as (xmin, ymin, xmax, ymax)"
    )
