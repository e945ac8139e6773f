"""Where a scene's pixels lie on the map, by the same rules as QGIS."""

import sys
from dataclasses import dataclass

import numpy as np
from affine import Affine
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.io import DatasetReader
from rasterio.rpc import RPC
from rasterio.transform import GCPTransformer, RPCTransformer

from aerofield.geo.crs import (
    WGS84,
    Points,
    ground_offsets,
    is_on_earth,
    reproject,
    unwrap_longitudes,
)

UNREFERENCED = Affine.scale(1, -1)


def apply(transform: Affine, points: Points) -> Points:
    """Apply an affine transform to points (..., 2)."""
    a, b, c, d, e, f = transform[:6]
    x, y = points[..., 0], points[..., 1]
    return np.stack([a * x + b * y + c, d * x + e * y + f], axis=-1)


def as_matrix(transform: Affine) -> Points:
    """Return an affine transform as a (3, 3) matrix."""
    return np.reshape(list(transform), (3, 3))


@dataclass(frozen=True, slots=True)
class Georeference:
    """A CRS with an affine transform, ground control points or rational polynomials (RPCs).

    A pixel is (column, row), and (0, 0) is the top left corner of the first one.
    """

    crs: str | None = None
    transform: Affine = UNREFERENCED
    gcps: tuple[tuple[float, float, float, float], ...] = ()
    """Row, column, x, y."""
    rpcs: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, dataset: DatasetReader) -> "Georeference":
        """Read a dataset's georeference: its transform, else its control points, else its RPCs."""
        if not dataset.transform.is_identity:
            return cls(_wkt(dataset.crs), dataset.transform)
        gcps, gcp_crs = dataset.gcps
        if len(gcps) >= 3:
            return cls(_wkt(gcp_crs), gcps=tuple((p.row, p.col, p.x, p.y) for p in gcps))
        if dataset.rpcs:
            return cls(WGS84, rpcs=tuple(dataset.rpcs.to_gdal().items()))
        return cls()

    @property
    def is_affine(self) -> bool:
        """Whether the transform alone places it."""
        return not (self.gcps or self.rpcs)

    @property
    def space(self) -> str | None:
        """A name that is the same for rasters whose places can be compared; None if it has none.

        It is WGS 84 for all that are on the Earth, and empty for coordinates with no CRS.
        """
        if is_on_earth(self.crs):
            return WGS84
        return None if self == Georeference() else self.crs or ""

    def to_map(self, pixels: Points) -> Points:
        """Convert pixels (..., 2) to map coordinates."""
        if self.is_affine or not pixels.size:
            return apply(self.transform, pixels)
        cols, rows = pixels.reshape(-1, 2).T
        with self._transformer() as model:
            return np.column_stack(model.xy(rows, cols, offset="ul")).reshape(pixels.shape)

    def to_pixels(self, points: Points, crs: str | None) -> Points:
        """Convert points (..., 2) in ``crs`` to pixels."""
        points = reproject(points, crs, self.crs)
        points = unwrap_longitudes(points, self.to_map(np.zeros((1, 2)))[0, 0], self.crs)
        if self.is_affine or not points.size:
            return apply(~self.transform, points)
        with self._transformer() as model:
            rows, cols = model.rowcol(*points.reshape(-1, 2).T, op=float)
        return np.column_stack([cols, rows]).reshape(points.shape)

    def _transformer(self) -> GCPTransformer | RPCTransformer:
        if self.gcps:
            return GCPTransformer([GroundControlPoint(*point) for point in self.gcps])
        rpcs = RPC.from_gdal(dict(self.rpcs))
        return RPCTransformer(rpcs, rpc_height=rpcs.height_off, rpc_pixel_error_threshold=0.001)

    def pixel_axes(self, pixel: Points) -> Points:
        """Measure a pixel on the ground: (2, 2), a column each for a step right and down.

        The rows are east and north, in the unit of :func:`~aerofield.geo.crs.ground_offsets`.
        """
        points = self.to_map(pixel + np.array([[0, 0], [16, 0], [0, 16]]))
        return ground_offsets(points[:1], points[1:], self.crs).T / 16


def _wkt(crs: CRS | None) -> str | None:
    return sys.intern(crs.to_wkt(version="WKT2_2019")) if crs else None
