"""The overview: every site's imagery, objects and zones, on one plane that can be panned."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from geopandas import GeoSeries

from aerofield.boxes import Floats, Ints
from aerofield.counting.coverage import repaired
from aerofield.counting.saved import SavedScan
from aerofield.geo.crs import is_on_earth, reproject
from aerofield.reporting import objects
from aerofield.reporting.imagery import ImagedSite
from aerofield.reporting.objects import Json
from aerofield.reporting.pictures import Album, View

TILE = 1024
MAX_SITES, MAX_ZONE_VERTICES = 1000, 60_000
LEAST_FILL = 0.05
"""Sites that fill less of a square map than this would be specks, so are set side by side."""
GUTTER, ASPECT = 0.08, 1.6
"""Of sites set side by side: the gap, as a share of a typical side; and the whole's shape."""


@dataclass(frozen=True)
class Overview:
    """Sites on a plane, whose unit is a pixel of the finest imagery."""

    sites: list[ImagedSite]
    offsets: Floats
    """(sites, 2): added to a site's own frame."""
    unit: float
    is_true_map: bool

    @classmethod
    def of(cls, scan: SavedScan, sites: Sequence[ImagedSite]) -> "Overview":
        """Lay out the sites, or the ``MAX_SITES`` with the most objects."""
        busiest = np.argsort([-len(site.rows) for site in sites], kind="stable")[:MAX_SITES]
        shown = [sites[number] for number in np.sort(busiest)]
        bounds = shapely.bounds([site.footprint for site in shown]).reshape(-1, 2, 2)
        unit = min(site.pixel for site in shown)
        origins = shown[0].frame.points(np.array([site.frame.origin for site in shown]))
        boxes = shapely.box(*(bounds + origins[:, None]).reshape(-1, 4).T)
        extent = np.ptp(shapely.get_coordinates(boxes), axis=0).max()
        is_true_map = len(shown) == 1 or (
            is_on_earth(scan.crs)
            and shapely.area(boxes).sum() > LEAST_FILL * extent**2
            and shapely.area(boxes).sum() < 1.2 * shapely.union_all(boxes).area
        )
        offsets = origins if is_true_map else _shelved(bounds[:, 1] - bounds[:, 0]) - bounds[:, 0]
        return cls(shown, offsets, unit, bool(is_true_map))

    def place(self, on_map: Floats, number: int) -> Floats:
        """From (..., 2) map coordinates at one site to the plane."""
        return (self.sites[number].frame.points(on_map) + self.offsets[number]) / self.unit

    def describe_sites(self, album: Album, pixels: float) -> list[Json]:
        """Each site's name, extent, scale, north and tiles, which have about ``pixels`` in all."""
        sizes = np.diff(shapely.bounds([s.footprint for s in self.sites]).reshape(-1, 2, 2), axis=1)
        coarsest = math.sqrt(sizes.prod(axis=2).sum() / pixels)
        described = []
        for site, offset in zip(self.sites, self.offsets, strict=True):
            tiles = [
                {"picture": album.add(view), "bounds": self._bounds(view.box, offset)}
                for view in _tiles(site, max(site.pixel, coarsest))
            ]
            more = f" and {len(site.scenes) - 1:,} more" if len(site.scenes) > 1 else ""
            described.append(
                {
                    "name": f"{site.scenes[0]}{more}" if site.scenes else "",
                    "bounds": self._bounds(site.footprint, offset),
                    "metres": site.metres and site.metres * self.unit,
                    "north": site.frame.north_deg,
                    "reduction": max(1, coarsest / site.pixel),
                    "tiles": tiles,
                }
            )
        return described

    def describe_objects(self, scan: SavedScan, rows: Ints) -> list[Json]:
        """Those objects, which must lie on its sites, in the plane's coordinates."""
        quads, numbers = objects.corners(scan, rows), objects.site_numbers(scan, self.sites)[rows]
        for number in np.unique(numbers).tolist():
            quads[numbers == number] = self.place(quads[numbers == number], number)
        return objects.describe(scan, rows, quads)

    def describe_zones(self, scan: SavedScan, zones: GeoSeries) -> list[list[list[float]]]:
        """Each zone's rings, cut to the sites, as flat lists of the plane's coordinates."""
        crs = zones.crs and zones.crs.to_wkt()
        rings: list[list[list[float]]] = [[] for _ in zones]
        shapes = zones.to_numpy().copy()
        points, owners = shapely.get_coordinates(shapes, return_index=True)
        points = reproject(points, crs, scan.crs)
        shapes = shapely.set_coordinates(shapes, points)
        shapes[owners[~np.isfinite(points).all(axis=1)]] = None
        tree, room = shapely.STRtree(repaired(shapes)), MAX_ZONE_VERTICES
        for number, site in enumerate(self.sites):
            window = shapely.transform(site.footprint.envelope, site.frame.to_map)
            for zone in np.sort(tree.query(window, "intersects")).tolist():
                shape = tree.geometries[zone] & window
                shape = shapely.transform(shape, lambda xy, number=number: self.place(xy, number))
                shape = shape.simplify(max(0.5, shape.length / 2000))
                if (room := room - shapely.get_num_coordinates(shape)) < 0:
                    return [[] for _ in zones]  # some outlines but not others would mislead
                for ring in shapely.get_rings(shapely.get_parts(shape)):
                    rings[zone].append(shapely.get_coordinates(ring).round(1).ravel().tolist())
        return rings

    def _bounds(self, shape: shapely.Geometry, offset: Floats) -> list[float]:
        return list(((shape.bounds + np.tile(offset, 2)) / self.unit).round(2).tolist())


def _shelved(sizes: Floats) -> Floats:
    """The top left corners of (n, 2) rectangles that are set in rows, like words on a page."""
    padded = sizes + GUTTER * np.median(sizes.max(axis=1))
    width = max(padded[:, 0].max(), math.sqrt(ASPECT * padded.prod(axis=1).sum()))
    corners, x, y, row_height = np.zeros_like(sizes), 0.0, 0.0, 0.0
    for number in np.argsort(-sizes[:, 1].round(), kind="stable"):
        if x + padded[number, 0] / 2 > width:
            x, y, row_height = 0, y + row_height, 0
        corners[number] = x, y
        x, row_height = x + padded[number, 0], max(row_height, padded[number, 1])
    return corners


def _tiles(site: ImagedSite, step: float) -> list[View]:
    left, top, right, bottom = site.footprint.bounds
    width, height = (max(1, math.ceil(side / step - 0.01)) for side in (right - left, bottom - top))
    views = [
        View(
            site,
            left + x * step,
            top + y * step,
            step,
            min(TILE, width - x),
            min(TILE, height - y),
            dims_unscanned=True,
        )
        for y in range(0, height, TILE)
        for x in range(0, width, TILE)
    ]
    return [view for view in views if site.footprint.intersects(view.box)]
