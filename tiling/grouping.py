"""Which files adjoin or overlap, and so are scanned as one."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import shapely
from numpy.typing import NDArray

from aerofield.errors import SceneError
from aerofield.geo.crs import WGS84, antimeridian_copies, is_on_earth, to_lonlat
from aerofield.tiling.grid import PixelBounds
from aerofield.tiling.raster.gdal import redact_url
from aerofield.tiling.raster.source import Source

GAP_PIXELS = 2
SAME_GROUND, INSIDE = 0.5, 0.95
"""Two files show the same ground above this IoU, or when this much of one is in the other."""


def group_sources(sources: Sequence[Source], may_repeat: bool) -> list[list[Source]]:
    """Connected groups, in the order given. In each, finer files come first, and win overlaps."""
    placed = [n for n, source in enumerate(sources) if is_on_earth(source.georeference.crs)]
    roots = list(range(len(sources)))

    def root(number: int) -> int:
        while roots[number] != number:
            roots[number] = roots[roots[number]]
            number = roots[number]
        return number

    if len(placed) > 1:
        outlines = [_outlines(sources[number]) for number in placed]
        owners, shapes = np.repeat(placed, list(map(len, outlines))), np.concatenate(outlines)
        tree = shapely.STRtree(shapes)
        for this, shape in enumerate(shapes):
            near = tree.query(shape, "intersects")
            near = near[owners[near] > owners[this]]
            if not may_repeat and len(repeats := near[_repeats(shape, shapes[near])]):
                one, other = (redact_url(sources[owners[n]].path) for n in (this, repeats[0]))
                raise SceneError(
                    f"{one} and {other} cover mostly the same ground, perhaps on different dates: "
                    "add --each to scan them separately, or --mosaic to count the ground once"
                )
            for that in near:
                roots[root(owners[that])] = root(owners[this])
    groups = defaultdict(list)
    for number, source in enumerate(sources):
        groups[root(number)].append(source)
    return [_finest_first(group) for group in groups.values()]


def _outlines(source: Source) -> NDArray[np.object_]:
    place = source.georeference
    ring = place.to_map(PixelBounds.of(source.shape).padded(GAP_PIXELS).outline(4))
    return antimeridian_copies(to_lonlat(ring, place.crs), WGS84)


def _repeats(shape: shapely.Geometry, others: NDArray[np.object_]) -> NDArray[np.bool_]:
    shared, areas = shapely.area(shapely.intersection(shape, others)), shapely.area(others)
    is_same = shared > SAME_GROUND * (shape.area + areas - shared)
    return np.asarray(is_same | (shared > INSIDE * np.minimum(shape.area, areas)))


def _finest_first(group: list[Source]) -> list[Source]:
    finest = min(source.gsd or 1 for source in group)
    # In coarse steps, so that files of one survey keep the order they were given in.
    return sorted(
        group,
        key=lambda s: (round(4 * np.log2((s.gsd or 1) / finest)), not s.georeference.is_affine),
    )
