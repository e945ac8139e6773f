"""Finding a result's imagery again, by what the scan recorded or what the user gives."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np
import shapely

from aerofield.boxes import Floats
from aerofield.counting.api import PathLike
from aerofield.counting.saved import SavedScan
from aerofield.counting.sites import Site
from aerofield.counting.tally import WHOLE
from aerofield.errors import SceneError, option
from aerofield.geo.crs import is_on_earth, reproject
from aerofield.tiling.grid import PixelBounds
from aerofield.tiling.raster.gdal import is_remote, redact_url
from aerofield.tiling.raster.inputs import find_scenes
from aerofield.tiling.raster.source import ReadOptions, Source, describe

NAMES_SHOWN = 3


@dataclass(frozen=True)
class ImagedSite(Site):
    """A site with the rasters that show it, in the order in which they win overlaps."""

    sources: list[Source]
    outlines: shapely.STRtree
    """Each source's outline, in the frame."""
    metres: float | None
    """The length of the frame's unit, if it is known."""
    missing: list[str]
    """Its scenes that were not found."""


def find_imagery(
    scan: SavedScan, sites: Sequence[Site], given: PathLike | Sequence[PathLike]
) -> list[ImagedSite]:
    """Give each site its rasters.

    A given raster stands for the scene of its name. One with another name, such as a mosaic made
    since, stands for the scenes that are not found, wherever it covers them.
    """
    listed = [given] if isinstance(given, str | os.PathLike) else given
    paths = find_scenes([os.fspath(scene) for scene in listed]) if listed else []
    by_name = {tail: path for path in paths for tail in _tails(path)}
    names = {name for site in sites for name in site.scenes}
    used = {by_name[name] for name in names & by_name.keys()}
    others = [describe(path, _reading(scan)) for path in paths if path not in used]
    imaged = []
    for site in sites:
        found = {
            name: describe(by_name[name], _reading(scan))
            if name in by_name
            else _recorded(scan, name)
            for name in site.scenes
        }
        own = [source for source in found.values() if source and _shows(source, site)]
        missing = [name for name, source in found.items() if source not in own]
        is_placed = len(sites) == 1 or is_on_earth(scan.crs)
        stand_ins = [source for source in others if is_placed and _shows(source, site)]
        if stand_ins:
            shown = shapely.union_all([_outline(source, site) for source in [*stand_ins, *own]])
            parts = shapely.get_parts(site.footprint)
            covered = shapely.area(shapely.intersection(parts, shown)).sum()
            if scan.coverage is None or covered > WHOLE * site.footprint.area:
                missing = []
        own.sort(key=lambda source: round(4 * np.log2(source.gsd or 1)))
        imaged.append(_imaged(site, [*stand_ins, *own], missing))
    if paths and not {source.path for site in imaged for source in site.sources} & set(paths):
        raise SceneError(
            f"{redact_url(paths[0])} does not show the ground of {scan.name}: "
            f"give {option('imagery')} the scenes that were scanned"
        )
    return imaged


def missing_imagery(sites: Sequence[ImagedSite]) -> str | None:
    """Say which scenes could not be shown, if any."""
    names = [name for site in sites for name in site.missing]
    if not names:
        return None if any(site.sources for site in sites) else "No imagery was found."
    more = f" and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else ""
    return f"The imagery of {', '.join(names[:NAMES_SHOWN])}{more} was not found, and is not shown."


def to_source(points: Floats, site: Site, source: Source) -> Floats:
    """From (n, 2) points in a site's frame to a raster's pixels."""
    place = source.georeference
    crs = site.frame.crs if is_on_earth(place.crs) else place.crs
    return place.to_pixels(site.frame.to_map(points), crs)


def _reading(scan: SavedScan) -> ReadOptions:
    """How the scan read its imagery: the same bands, stretch and so on."""
    settings = scan.record.settings
    return ReadOptions.of(**{field.name: settings.get(field.name) for field in fields(ReadOptions)})


def _tails(path: str) -> list[str]:
    """Every name that a scan could have given this file: ``a.tif``, ``2021/a.tif`` and so on."""
    parts = Path(redact_url(path)).parts
    return ["/".join(parts[first:]) for first in range(len(parts))]


def _recorded(scan: SavedScan, name: str) -> Source | None:
    """A result may come from anyone, so an address in it is opened only if the user gives it."""
    for path in scan.record.imagery.get(name, []):
        if not is_remote(path) and os.path.isfile(path):
            try:
                return describe(path, _reading(scan))
            except SceneError:
                continue
    return None


def _outline(source: Source, site: Site) -> shapely.Geometry:
    place, crs = source.georeference, site.frame.crs
    if is_on_earth(place.crs) != is_on_earth(crs):
        return shapely.Polygon()
    ring = place.to_map(PixelBounds.of(source.shape).outline(8))
    ring = reproject(ring, place.crs, crs) if is_on_earth(crs) else ring
    if not np.isfinite(ring).all():
        return shapely.Polygon()
    return shapely.Polygon(site.frame.points(ring)).buffer(0)


def _shows(source: Source, site: Site) -> bool:
    return bool(site.footprint.intersects(_outline(source, site)))


def _imaged(site: Site, sources: list[Source], missing: list[str]) -> ImagedSite:
    outlines = [_outline(source, site) for source in sources]
    metres = 1.0 if site.frame.is_metric else None
    if sources:
        sides = np.sqrt(shapely.area(outlines) / [np.prod(source.shape) for source in sources])
        site = replace(site, pixel=float(sides.min()))
        metres = metres or (sources[0].gsd and sources[0].gsd / sides[0])
    return ImagedSite(
        **vars(site), sources=sources, outlines=shapely.STRtree(outlines), metres=metres,
        missing=missing,
    )  # fmt: skip
