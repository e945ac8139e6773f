"""Sites: the stretches of ground that were each scanned as one, with a flat frame to draw them in.

Scenes that adjoin make one site. Scenes that were scanned separately, or have no place on the
Earth, are a site each, since their coordinates may overlap though their objects do not.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas
import shapely
from affine import Affine
from numpy.typing import NDArray

from aerofield.boxes import Floats, Ints
from aerofield.counting.coverage import dissolved
from aerofield.counting.saved import SavedScan
from aerofield.geo.crs import (
    ground_offsets,
    is_on_earth,
    metres_per_unit,
    parse_crs,
    unwrap_longitudes,
)
from aerofield.geo.georeference import apply

GAP_M = 10
"""Scenes this near are one site: two pixels of the coarsest imagery that can be scanned."""


@dataclass(frozen=True)
class Frame:
    """Coordinates like a picture's: x to the right and y down, in metres if the scale is known."""

    from_map: Affine
    crs: str | None
    origin: tuple[float, float]
    is_metric: bool
    north_deg: float | None
    """True north, clockwise from up. None off the Earth."""

    @classmethod
    def at(cls, origin: Floats, crs: str | None) -> "Frame":
        """The frame that is true to scale at ``origin``, and follows the CRS's own grid."""
        metres = metres_per_unit(crs)
        step = 1e-4 if crs and parse_crs(crs).is_geographic else 1.0
        axes = ground_offsets(origin[None], origin + step * np.eye(2), crs).T / step * (metres or 1)
        # Turned by the grid's convergence alone, so that imagery keeps its upright edges.
        turn = (math.degrees(math.atan2(axes[1, 0], axes[0, 0])) + 45) % 90 - 45
        (a, b), (d, e) = axes.tolist()
        linear = Affine.scale(1, -1) @ Affine.rotation(-turn) @ Affine(a, b, 0, d, e, 0)
        north = turn if is_on_earth(crs) else None
        x, y = origin.tolist()
        return cls(linear @ Affine.translation(-x, -y), crs, (x, y), metres is not None, north)

    def points(self, on_map: Floats) -> Floats:
        """Bring (..., 2) map coordinates into the frame."""
        return apply(self.from_map, unwrap_longitudes(on_map, self.origin[0], self.crs))

    def to_map(self, points: Floats) -> Floats:
        """Take (..., 2) points of the frame back to the map."""
        return apply(~self.from_map, points)


@dataclass(frozen=True)
class Site:
    """Ground that was scanned as one, and the objects on it."""

    scenes: list[str]
    frame: Frame
    footprint: shapely.Geometry
    """What was scanned, in the frame."""
    pixel: float
    """The side of its finest pixels, in the frame's units."""
    rows: Ints
    """Its objects' rows in the scan."""

    def scanned_in(self, window: shapely.Geometry) -> shapely.Geometry:
        """The part of the footprint in a rectangle; quickly, however intricate the whole."""
        return shapely.clip_by_rect(self.footprint, *window.bounds)


def find_sites(scan: SavedScan) -> list[Site]:
    """Group the scanned scenes into sites, and give each object to one.

    An object belongs to the scene that it names, or else, as one drawn by hand does, to the
    nearest. Without coverage there is one site, around all the objects.
    """
    scanned = scan.scanned
    if scanned is None or scanned.empty:
        return _around_objects(scan)
    shapes = scanned.geometry.to_numpy()
    groups = _groups(shapes, scan)
    by_name = dict(zip(scanned["scene"], groups.tolist(), strict=True))
    homes = scan.objects["scene"].astype(object).map(by_name).to_numpy(float, copy=True)
    strays = np.flatnonzero(np.isnan(homes))
    hulls = shapely.STRtree(shapely.convex_hull(shapes))
    _, nearest = hulls.query_nearest(shapely.points(scan.centres[strays]), all_matches=False)
    homes[strays] = groups[nearest]
    rows_of = pandas.Series(homes).groupby(homes.astype(int)).indices
    sites = []
    for group, members in scanned.groupby(groups).indices.items():
        footprint, own = dissolved(shapes[members]), scanned.iloc[members]
        frame = Frame.at(shapely.get_coordinates(footprint.centroid)[0], scan.crs)
        pixel = own["pixel_size_m"].min() if frame.is_metric else np.nan
        site = Site(
            scenes=own["scene"].tolist(),
            frame=frame,
            footprint=shapely.transform(footprint, frame.points),
            pixel=float(pixel) if pixel > 0 else 1.0,
            rows=rows_of.get(group, np.empty(0, np.int64)),
        )
        shapely.prepare(site.footprint)
        sites.append(site)
    return sites


def _groups(shapes: NDArray[np.object_], scan: SavedScan) -> Ints:
    """A number for each scene, the same for those that adjoin."""
    if scan.record.settings.get("each") or not is_on_earth(scan.crs):
        return np.arange(len(shapes))
    frame = Frame.at(shapely.get_coordinates(shapes[0])[0], scan.crs)
    margin = GAP_M / 2 / math.sqrt(abs(frame.from_map.determinant))
    hulls = shapely.buffer(shapely.convex_hull(shapes), margin, join_style="mitre")
    clumps = shapely.STRtree(shapely.get_parts(shapely.union_all(hulls)))
    _, found = clumps.query_nearest(shapely.centroid(hulls), all_matches=False)
    return np.asarray(pandas.factorize(found)[0])


def _around_objects(scan: SavedScan) -> list[Site]:
    if scan.objects.empty:
        return []
    frame = Frame.at(np.median(scan.centres, axis=0), scan.crs)
    centres = frame.points(scan.centres)
    margin = 20 + 0.05 * np.ptp(centres, axis=0).max()
    box = shapely.box(*(centres.min(axis=0) - margin), *(centres.max(axis=0) + margin))
    scenes = scan.objects["scene"].dropna().unique().tolist()
    return [Site(scenes, frame, box, 1.0, np.arange(len(centres)))]


def area_km2(sites: Sequence[Site]) -> float | None:
    """The ground that the sites cover, if the scale of all is known."""
    if not sites or not sites[0].frame.is_metric:
        return None
    return float(sum(site.footprint.area for site in sites)) / 1e6


def sites_overlap(sites: Sequence[Site]) -> bool:
    """Whether two sites share coordinates, so that a zone there holds the objects of both."""
    if len(sites) < 2:
        return False
    shapes = [shapely.transform(site.footprint, site.frame.to_map) for site in sites]
    return bool(shapely.area(shapes).sum() > 1.001 * dissolved(np.array(shapes)).area)
