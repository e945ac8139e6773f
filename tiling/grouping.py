"""Grouping the files that adjoin or overlap, so that they are scanned as one image."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from aerofield.errors import SceneError, option
from aerofield.geo.polygons import connected_groups
from aerofield.tiling.grid import PixelBounds
from aerofield.tiling.raster.gdal import redact_url
from aerofield.tiling.raster.imagery import Imagery, Mask, sample_windows, stretch_from_samples
from aerofield.tiling.raster.source import Source, outlines

GAP_PIXELS = 2
SAME_GROUND, INSIDE = 0.5, 0.95
"""Two files show the same ground above this IoU, or when this much of one is in the other."""
GREY_HANDICAP = 1.9
"""A grey file wins an overlap with a colour one only if it is about twice as fine."""
OPEN_FILES = 4


def group_sources(sources: Sequence[Source], may_repeat: bool) -> list[list[Source]]:
    """Return connected groups, in the order given. In each, the files that win overlaps are first.

    Files with no CRS join by their coordinates. Unless ``may_repeat``, two files of the same ground
    are an error.
    """
    spaces = defaultdict(list)
    for number, source in enumerate(sources):
        if (space := source.georeference.space) is not None:
            spaces[space].append(number)
    pairs = [
        pair
        for numbers in spaces.values()
        if len(numbers) > 1
        for pair in _neighbours(sources, numbers, may_repeat)
    ]
    groups = connected_groups(len(sources), np.array(pairs, int).reshape(-1, 2).T)
    return [_best_first(_share_stretches([sources[n] for n in group])) for group in groups]


def _neighbours(
    sources: Sequence[Source], numbers: list[int], may_repeat: bool
) -> Iterator[tuple[int, int]]:
    rings = [outlines(sources[n].georeference, sources[n].shape, GAP_PIXELS) for n in numbers]
    owners, shapes = np.repeat(numbers, list(map(len, rings))), np.concatenate(rings)
    tree = shapely.STRtree(shapes)
    for this, shape in enumerate(shapes):
        near = tree.query(shape, "intersects")
        near = near[owners[near] > owners[this]]
        if not may_repeat and len(repeats := near[_repeats(shape, shapes[near])]):
            one, other = (redact_url(sources[owners[n]].path) for n in (this, repeats[0]))
            raise SceneError(
                f"{one} and {other} cover mostly the same ground, perhaps on different dates: "
                f"add {option('each', True)} to scan them separately, "
                f"or {option('mosaic', True)} to count the ground once"
            )
        yield from ((owners[this], owner) for owner in owners[near])


def _repeats(shape: shapely.Geometry, others: NDArray[np.object_]) -> NDArray[np.bool_]:
    shared, areas = shapely.area(shapely.intersection(shape, others)), shapely.area(others)
    is_same = shared > SAME_GROUND * (shape.area + areas - shared)
    return np.asarray(is_same | (shared > INSIDE * np.minimum(shape.area, areas)))


def _best_first(group: list[Source]) -> list[Source]:
    """The finest first, in steps so coarse that files of one survey keep their order."""

    def size(source: Source) -> float:
        is_grey = len(source.bands.indexes) == 1 and not source.bands.palette
        side = np.sqrt(abs(np.linalg.det(np.reshape(source.axes, (2, 2)))))
        return float(side * (GREY_HANDICAP if is_grey else 1))

    finest = min(map(size, group))
    return sorted(
        group, key=lambda s: (round(4 * np.log2(size(s) / finest)), not s.georeference.is_affine)
    )


def _share_stretches(group: list[Source]) -> list[Source]:
    """Give the pieces of one image the stretch that the whole would have.

    Files count as its pieces if they have the same CRS, pixel size, bands and type.
    """
    images = defaultdict(list)
    for source in group:
        place = source.georeference
        if place.is_affine and not (source.stretch or source.bands.palette):
            steps = np.array(place.transform.column_vectors[:2]).ravel()
            size = np.abs(steps).max()
            grid = f"{size:.4g}", *(steps / size).round(3).tolist()
            images[place.crs, grid, source.dtype, source.bands.indexes].append(source)
    shared: dict[str, Source] = {}
    for pieces in images.values():
        if len(pieces) > 1:
            spans = _spans(pieces)
            shape = int(spans[:, 3].max()), int(spans[:, 2].max())
            stretch = stretch_from_samples(_samples(pieces, spans, shape), pieces[0], shape)
            shared |= {piece.path: replace(piece, shared_stretch=stretch) for piece in pieces}
    return [shared.get(source.path, source) for source in group]


def _spans(pieces: list[Source]) -> NDArray[np.int64]:
    """Each piece's bounds (n, 4) in the pixels of the whole."""
    place = pieces[0].georeference
    origins = np.array([piece.georeference.to_map(np.zeros(2)) for piece in pieces])
    corners = place.to_pixels(origins, place.crs).round().astype(np.int64)
    corners -= corners.min(axis=0)
    return np.hstack([corners, corners + [piece.shape[::-1] for piece in pieces]])


def _samples(
    pieces: list[Source], spans: NDArray[np.int64], shape: tuple[int, int]
) -> Iterator[tuple[NDArray[Any], Mask]]:
    """The windows that would be sampled from the whole, put together from its pieces."""
    like, tree = pieces[0], shapely.STRtree(shapely.box(*spans.T))
    failed: set[int] = set()
    # With any stretch, so that it fits none of its own.
    imagery_of = lru_cache(OPEN_FILES)(lambda n: Imagery(replace(pieces[n], stretch=(0, 255))))
    for window in sample_windows(shape):
        touching = sorted(set(tree.query(shapely.box(*window)).tolist()) - failed, reverse=True)
        if not touching:
            continue
        bands = np.zeros((len(like.bands.indexes), *window.shape), like.dtype)
        valid = np.zeros(window.shape, bool)
        for number in touching:
            span = PixelBounds(*spans[number].tolist())
            if (shared := span.clipped(window)).is_empty:
                continue
            own = PixelBounds(*np.subtract(shared, span[:2] * 2).tolist())
            try:
                imagery = imagery_of(number)
                colours, is_shown = imagery.colours_and_validity(imagery.file.read(own))
            except SceneError:  # the scan will report it
                failed.add(number)
                continue
            np.copyto(bands[:, *shared.within(window)], colours, where=is_shown)
            valid[shared.within(window)] |= is_shown
        yield bands, valid
