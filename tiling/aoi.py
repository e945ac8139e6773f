"""The area of interest."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from aerofield.errors import OptionError, error_summary
from aerofield.geo.crs import antimeridian_copies, crs_name, reproject
from aerofield.geo.vector_paths import readable
from aerofield.tiling.canvas import Canvas
from aerofield.tiling.grid import PixelBounds


@dataclass(frozen=True)
class AreaOfInterest:
    polygons: shapely.STRtree
    crs: str | None

    def on(self, canvas: Canvas) -> shapely.Geometry:
        """The part of it that is near the canvas, in the canvas's pixels."""
        if self.crs and not canvas.crs:
            raise OptionError(
                f"--aoi is in {crs_name(self.crs)} but {canvas.sources[0].path} has no CRS: "
                "give an area with no CRS, in the image's own coordinates"
            )
        crs = self.crs or canvas.crs
        # Cut first: far from home a projection folds over, and a long edge bends.
        around = PixelBounds.of(canvas.shape).padded(max(canvas.shape) // 20 + 8).outline(16)
        outline = reproject(canvas.to_map(around), canvas.crs, crs)
        if not np.isfinite(outline).all():
            return shapely.Polygon()
        windows = shapely.envelope(antimeridian_copies(outline, crs))
        which, near = self.polygons.query(windows)
        pieces = shapely.intersection(self.polygons.geometries[near], windows[which])
        pieces = shapely.segmentize(pieces, windows[0].length / 2000)
        pixels = shapely.transform(pieces, partial(canvas.from_map, crs=crs))
        return shapely.union_all(shapely.make_valid(pixels)).buffer(0)


def read_aoi(source: Any) -> AreaOfInterest:
    is_file = isinstance(source, str | os.PathLike)
    name = source if is_file else "aoi"
    shapes = _read(source) if is_file else source
    if not hasattr(shapes, "crs"):
        raise OptionError("aoi must be a vector file, a GeoDataFrame or a GeoSeries")
    geometries = shapely.make_valid(shapely.force_2d(shapes.geometry.to_numpy()))
    parts = shapely.get_parts(shapely.get_parts(geometries))
    if not len(polygons := parts[shapely.area(parts) > 0]):
        raise OptionError(f"{name} holds no polygons: draw the area as one, or buffer its lines")
    return AreaOfInterest(shapely.STRtree(polygons), shapes.crs and shapes.crs.to_wkt())


def _read(path: Any) -> Any:
    import pyogrio
    from pyogrio.errors import DataLayerError, DataSourceError

    try:
        with readable(Path(path)) as plain:
            layers = {name: kind for name, kind in pyogrio.list_layers(plain) if kind}
            areas = [name for name, kind in layers.items() if "Polygon" in kind] or list(layers)
            if len(areas) != 1:
                found = f"the layers {', '.join(areas)}" if areas else "no geometry"
                raise OptionError(f"{path} has {found}: give a file with one layer of polygons")
            return pyogrio.read_dataframe(plain, layer=areas[0], columns=[])
    except (DataLayerError, DataSourceError) as error:
        cause = error_summary(error).split(";")[0]
        raise OptionError(f"Cannot read --aoi ({cause}): give a vector file of polygons") from error
