"""Pictures at the imagery's own resolution: of single objects, and of the plots to be checked."""

from collections.abc import Sequence

import numpy as np
import shapely

from aerofield.boxes import Ints
from aerofield.counting.plots import Plots
from aerofield.counting.saved import SavedScan
from aerofield.reporting import objects
from aerofield.reporting.imagery import ImagedSite
from aerofield.reporting.objects import Json
from aerofield.reporting.pictures import Album, View

CLOSE_UP = 192
SURROUNDINGS, LEAST_PIXELS = 1.7, 40
"""A close-up shows this many times its object's extent, and at least this many scene pixels."""
PLOT_PIXELS = 900
PLOT_MARGIN, LEAST_MARGIN_PIXELS = 0.1, 20
"""Shown around a plot, as a share of its side, so that objects on its edge are seen whole."""


def describe_gallery(
    scan: SavedScan, sites: Sequence[ImagedSite], rows: Ints, album: Album
) -> list[Json]:
    """Each object with its ``picture``, ``CLOSE_UP`` px square, and its corners in that."""
    quads, pictures = objects.corners(scan, rows), []
    for quad, number in zip(quads, objects.site_numbers(scan, sites)[rows], strict=True):
        site = sites[number]
        own = site.frame.points(quad)
        side = max(SURROUNDINGS * np.ptp(own, axis=0).max(), LEAST_PIXELS * site.pixel)
        left, top = own.mean(axis=0) - side / 2
        view = View(site, left, top, side / CLOSE_UP, CLOSE_UP, CLOSE_UP)
        quad[:] = view.pixels(own)
        pictures.append(album.add(view))
    described = objects.describe(scan, rows, quads)
    return [one | {"picture": picture} for one, picture in zip(described, pictures, strict=True)]


def describe_plots(
    scan: SavedScan, sites: Sequence[ImagedSite], plots: Plots, drawn: Ints, album: Album
) -> list[Json]:
    """Each plot's picture and, in its pixels, the scanned ``ground`` to check, the ``objects`` on
    it, and their ``neighbours`` in the margin. ``to_map`` is the affine from there to the map."""
    described, centres = [], scan.centres
    for plot in drawn.tolist():
        site, (low, high) = sites[plots.sites[plot]], plots.bounds[plot].reshape(2, 2)
        margin = max(PLOT_MARGIN * (high - low).max(), LEAST_MARGIN_PIXELS * site.pixel)
        size = high - low + 2 * margin
        # Small plots are enlarged here, since a browser would do it less sharply.
        step = max(site.pixel / 2, size.max() / PLOT_PIXELS)
        (left, top), (width, height) = low - margin, np.ceil(size / step).astype(int).tolist()
        view = View(site, left, top, step, width, height)
        near = site.rows[shapely.intersects_xy(view.box, site.frame.points(centres[site.rows]))]
        quads = view.pixels(site.frame.points(objects.corners(scan, near)))
        is_own = plots.holders[near] == plot
        scanned = shapely.transform(site.scanned_in(shapely.box(*low, *high)), view.pixels)
        rings = shapely.get_rings(shapely.get_parts(scanned.simplify(1)))
        to_map = ~site.frame.from_map @ view.to_frame
        described.append(
            {
                "picture": album.add(view),
                "size": [view.width, view.height],
                "metres": site.metres and (site.metres * (high - low)).round().tolist(),
                "to_map": list(to_map.to_shapely()),
                "ground": [shapely.get_coordinates(r).round(1).ravel().tolist() for r in rings],
                "objects": objects.describe(scan, near[is_own], quads[is_own]),
                "neighbours": quads[~is_own].reshape(-1, 8).round().astype(int).tolist(),
            }
        )
    return described
