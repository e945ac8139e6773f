"""The canvas: one grid of square ground pixels, and the sources that fill it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from itertools import product

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray

from aerofield.files import digest
from aerofield.geo.crs import Points
from aerofield.geo.georeference import Georeference, apply
from aerofield.geo.polygons import as_geometry, clip, coarse_buffer, dissolve, polygons_in
from aerofield.tiling.grid import PixelBounds, Shape
from aerofield.tiling.raster.source import Source
from aerofield.tiling.raster.sparse import occupied_blocks

TOLERANCE = 0.03
"""Pixels this near to square, or to the range of sizes, are not worth resampling."""
DEFAULT_ENLARGEMENT = 2
"""Coarser imagery is left as it is: small objects are lost anyway, and blur harms large ones."""
AOI_MARGIN = 256
"""Pixels read around an area of interest, so that objects on its border are seen whole."""
QUARTER_TURNS_AND_FLIPS = [
    np.diag(signs)[:, order] for order in ([0, 1], [1, 0]) for signs in product((1, -1), repeat=2)
]


@dataclass(frozen=True)
class Canvas:
    """A virtual mosaic of rasters, at the scale that is scanned. It holds no pixels.

    Points are (..., 2) arrays of x and y, and (0, 0) is the top left corner of the first pixel.
    """

    shape: Shape
    anchor: Georeference
    """The first source's georeference."""
    to_anchor: Affine
    """From the canvas's pixels to those that ``anchor`` places."""
    metres_per_unit: float | None
    gsd: float | None
    """The side of a pixel in metres (ground sample distance), if it is known."""
    sources: tuple[Source, ...]
    """Where they overlap, the first valid pixel is used."""
    extents: NDArray[np.int64]
    """(sources, 4): each one's left, top, right and bottom on the canvas."""
    area: shapely.Geometry
    """Nothing outside this is read. In the canvas's pixels, like ``aoi``."""
    key: str
    """The same for canvases on the same grid and area of interest."""
    aoi: shapely.Geometry | None = None

    @property
    def crs(self) -> str | None:
        """The CRS of its map coordinates, as WKT."""
        return self.anchor.crs

    @property
    def source_gsd(self) -> float | None:
        """The pixel size in metres of the imagery itself, before any resampling."""
        return self.gsd and self.gsd / abs(self.to_anchor.determinant) ** 0.5

    def to_map(self, pixels: Points) -> Points:
        """Convert its pixels to map coordinates."""
        return self.anchor.to_map(apply(self.to_anchor, pixels))

    def to_source(self, pixels: Points, source: Source) -> Points:
        """Convert its pixels to a source's own."""
        if source.georeference == self.anchor:
            return apply(self.to_anchor, pixels)
        return source.georeference.to_pixels(self.to_map(pixels), self.crs)

    def from_source(self, pixels: Points, source: Source) -> Points:
        """Convert a source's pixels to its own."""
        return apply(~self.to_anchor, _to_anchor(pixels, source, self.anchor))

    def from_map(self, points: Points, crs: str | None) -> Points:
        """Convert coordinates in ``crs`` to its pixels."""
        return apply(~self.to_anchor, self.anchor.to_pixels(points, crs))

    def touching(self, span: PixelBounds) -> list[int]:
        """List the numbers of the sources that reach into ``span``."""
        reaches = (self.extents[:, :2] < span[2:]) & (self.extents[:, 2:] > span[:2])
        return np.flatnonzero(reaches.all(axis=1)).tolist()

    def paths_in(self, span: PixelBounds) -> list[str]:
        """List the paths of the sources that reach into ``span``."""
        return [self.sources[number].path for number in self.touching(span)]

    def select_sources(self, numbers: list[int]) -> "Canvas":
        """Return the same grid with only these sources."""
        sources = tuple(self.sources[number] for number in numbers)
        return replace(self, sources=sources, extents=self.extents[numbers])

    def near(self, span: PixelBounds) -> "Canvas":
        """Return only what it takes to read ``span``: small enough to send to a worker."""
        near = self._area_parts.geometries[np.sort(self._area_parts.query(shapely.box(*span)))]
        area = as_geometry(clip(near, shapely.box(*span)))
        return replace(self.select_sources(self.touching(span)), area=area, aoi=None)

    @cached_property
    def _area_parts(self) -> shapely.STRtree:
        return shapely.STRtree(shapely.get_parts(self.area))

    @cached_property
    def _aoi_parts(self) -> shapely.STRtree:
        return shapely.STRtree(shapely.get_parts(self.aoi))

    @cached_property
    def _box(self) -> PixelBounds | None:
        """The area, in the usual case that it is a rectangle."""
        if self.area.is_empty or self.area.area < self.area.envelope.area:
            return None
        return PixelBounds.around(np.reshape(self.area.bounds, (2, 2)))

    def filter_nonempty(
        self, spans: Sequence[PixelBounds], reduction: int = 1
    ) -> list[PixelBounds]:
        """Keep the spans that overlap the area. Their pixels are ``reduction`` times as large."""
        if box := self._box:
            return [span for span in spans if not span.scaled(reduction).clipped(box).is_empty]
        # Shrunk, so that a span that only touches the area does not count.
        inner = np.array(spans, float).reshape(-1, 4) * reduction + [0.25, 0.25, -0.25, -0.25]
        hits, _ = self._area_parts.query(shapely.box(*inner.T), "intersects")
        return [spans[number] for number in np.unique(hits)]

    def within(self, aoi: shapely.Geometry) -> "Canvas":
        """Return the same grid, read only around ``aoi``, which is in its pixels."""
        area = as_geometry(clip(polygons_in(coarse_buffer(aoi, AOI_MARGIN)), self.area))
        return replace(self, area=area, key=digest(self.key, sha256(aoi.wkb).digest()), aoi=aoi)

    def in_aoi(self, pixels: Points) -> NDArray[np.bool_]:
        """Tell which points (n, 2) lie in the area of interest; all do if there is none."""
        if self.aoi is None:
            return np.ones(len(pixels), bool)
        shapely.prepare(self.aoi)
        return np.asarray(shapely.intersects_xy(self.aoi, pixels))

    def clip_to_aoi(self, footprint: shapely.Geometry) -> shapely.Geometry:
        """Return the part of a footprint, in the canvas's pixels, in the area of interest."""
        if self.aoi is None:
            return footprint
        near = self._aoi_parts.geometries[np.sort(self._aoi_parts.query(footprint))]
        return as_geometry(clip(near, footprint))


def plan_canvas(
    sources: Sequence[Source],
    gsd_range: tuple[float, float] | None = None,
    max_enlargement: float = DEFAULT_ENLARGEMENT,
) -> Canvas:
    """Lay a grid over the sources, along the first one's own; unscaled without ``gsd_range``."""
    first = sources[0]
    linear = _steps(first, gsd_range, max_enlargement)
    outlines = [
        _to_anchor(PixelBounds.of(s.shape).outline(8), s, first.georeference) for s in sources
    ]
    corners = PixelBounds.around(np.concatenate(outlines)).outline() @ np.linalg.inv(linear).T
    to_anchor = Affine(*np.column_stack([linear, linear @ corners.min(axis=0)]).ravel().tolist())
    extent = PixelBounds.around(corners - corners.min(axis=0))
    pixel = float(np.sqrt(abs(np.linalg.det(first.pixel_axes @ linear))))
    canvas = Canvas(
        shape=(max(extent.bottom, 1), max(extent.right, 1)),
        anchor=first.georeference,
        to_anchor=to_anchor,
        metres_per_unit=first.metres_per_unit,
        gsd=pixel if first.gsd else None,
        sources=tuple(sources),
        extents=np.array([PixelBounds.around(apply(~to_anchor, outline)) for outline in outlines]),
        area=shapely.Polygon(),
        key=digest(extent, first.georeference, to_anchor[:6]),
    )
    parts = [_occupied(canvas, *pair) for pair in zip(sources, canvas.extents, strict=True)]
    return replace(canvas, area=dissolve(polygons_in(np.concatenate(parts))).simplify(0))


def _occupied(canvas: Canvas, source: Source, extent: NDArray[np.int64]) -> NDArray[np.object_]:
    if (blocks := occupied_blocks(source)) is None:
        return np.array([shapely.box(*extent)])
    corners = canvas.from_source(blocks[:, [[0, 1], [2, 1], [2, 3], [0, 3]]].astype(float), source)
    return np.asarray(
        shapely.box(*np.floor(corners.min(axis=1)).T, *np.ceil(corners.max(axis=1)).T)
    )


def _to_anchor(pixels: Points, source: Source, anchor: Georeference) -> Points:
    own = source.georeference
    return pixels if own == anchor else anchor.to_pixels(own.to_map(pixels), own.crs)


def _steps(source: Source, gsd_range: tuple[float, float] | None, max_enlargement: float) -> Points:
    """The matrix from canvas steps to source steps.

    The image is turned and flipped to be as near north-up as it can without resampling, so the
    same ground gives the same objects however its file is laid out.
    """
    axes = source.pixel_axes
    units = axes / np.hypot(*axes)
    upright = max(QUARTER_TURNS_AND_FLIPS, key=lambda turn: _northness(units @ turn))
    right, down = (axes @ upright).T
    sides = np.array([np.hypot(*right), np.hypot(*down)])
    size = sides.min()
    if gsd_range and source.gsd and size <= max_enlargement * gsd_range[1]:
        size = np.clip(size, *gsd_range)
    if abs(right @ down) / sides.prod() > TOLERANCE:
        east, north = right / sides[0]
        return np.linalg.solve(axes, size * np.array([[east, north], [north, -east]]))
    scales = size / sides
    return upright * (1.0 if np.abs(scales - 1).max() <= TOLERANCE else scales)


def _northness(units: Points) -> float:
    is_mirrored = np.linalg.det(units) > 0
    return -np.inf if is_mirrored else units[0, 0] - units[1, 1]
