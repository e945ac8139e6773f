"""Collars: the black or white fill round a sheet's imagery, where no tag declares it."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial, reduce

import cv2
import numpy as np
from numpy.typing import NDArray

from aerofield.errors import SceneError
from aerofield.tiling.cache import LRUCache
from aerofield.tiling.grid import PixelBounds
from aerofield.tiling.raster.decoding.rasterfile import RasterFile
from aerofield.tiling.raster.source import Raw

Mask = NDArray[np.bool_]

SAMPLE_LENGTH, SAMPLES_AN_EDGE = 512, 5
CORNER_RUN, CORNER_METRES, LONG_RUN = 96, 25, 400
"""A file has a collar if fill runs so far along its edge from a corner, or LONG_RUN px anywhere."""
UNBROKEN = 0.8
"""Such runs must hold this fraction of the fill on their edge."""
MIN_CONTACT = 16
"""A patch of fill is then part of it, if so many of its pixels lie on the edge."""
FILL_LEVELS, RINGING_LEVELS, SMEAR_LEVELS = 3, 10, 40
"""How far 8-bit values stray from the fill: within a collar, near its rim, and on the rim."""
SMEAR_PIXELS = 16
"""JPEG mixes colours within blocks of this size."""
CELL, FINE_CELL, FINE_GSD = 512, 1024, 0.15
"""Collars are traced in cells of so many pixels: the larger where a pixel is under FINE_GSD m."""
WIDE = 3 / 8
"""Fill that is wider than this part of a cell is no roof, wherever it lies."""
CACHE_BYTES = 16 << 20


class Collar:
    """The pixels of one fill value that connect to the raster's edge, or that spread very wide."""

    def __init__(self, file: RasterFile, fill: float | tuple[float, ...]) -> None:
        self.fill, self._file, source = fill, file, file.source
        self._cell = FINE_CELL if (source.gsd or FINE_GSD) < FINE_GSD else CELL
        self._cells: LRUCache[Mask] = LRUCache(CACHE_BYTES, lambda mask: mask.nbytes)

    def runs_along(self, line: PixelBounds, raw: Raw, hidden: Mask | None) -> bool:
        """Tell whether a line along the raster's edge shows a collar that is not ``hidden``.

        An overexposed roof also makes runs of white, but short or broken ones, and anywhere.
        """
        is_fill = self._distance(raw) <= FILL_LEVELS
        is_fill = (is_fill if hidden is None else is_fill & ~hidden).ravel()
        runs = np.diff(np.flatnonzero(~np.r_[False, is_fill, False])) - 1
        axis, source = int(line.shape[0] > 1), self._file.source  # 0 for x, 1 for y
        at_corner = np.zeros(len(runs), bool)
        at_corner[0] = line[axis] == 0
        at_corner[-1] |= line[axis + 2] == source.shape[1 - axis]
        shortest = np.clip(CORNER_METRES / source.gsd if source.gsd else 0, CORNER_RUN, LONG_RUN)
        in_collar = runs[runs >= np.where(at_corner, shortest, LONG_RUN)].sum()
        return bool(in_collar > UNBROKEN * runs.sum())

    def find(self, span: PixelBounds, overview: int | None) -> Mask:
        """Return the collar's pixels (rows, cols) in a span of the raster or of an overview."""
        extent, found = PixelBounds.of(self._file.shape(overview)), np.zeros(span.shape, bool)
        for block in span.blocks(self._cell):
            cell, shared = block.clipped(extent), block.clipped(span)
            traced = self._cells.get((cell, overview), partial(self._trace, cell, extent, overview))
            found[shared.within(span)] = traced[shared.within(cell)]
        return found

    def _trace(self, cell: PixelBounds, extent: PixelBounds, overview: int | None) -> Mask:
        near = cell.padded(SMEAR_PIXELS).clipped(extent)
        is_fill = open_mask(self._distance(self._file.read(near, overview)) <= FILL_LEVELS, 3)
        if is_fill.all() or not is_fill.any():
            return is_fill[cell.within(near)]
        window = cell.padded(self._cell // 2).clipped(extent)
        distance = self._distance(self._file.read(window, overview))
        is_fill = open_mask(distance <= FILL_LEVELS, 3)
        is_inland = window.padded(1).clipped(extent) == window.padded(1)
        if is_inland and np.count_nonzero(is_fill) < int(WIDE * self._cell) ** 2:
            return np.zeros(cell.shape, bool)
        count, labels = cv2.connectedComponents(is_fill.view(np.uint8), connectivity=4)
        patches = np.asarray(labels, np.int32)
        sides = patches[:, 0], patches[0], patches[:, -1], patches[-1]
        on_edge = [
            side for side, own, outer in zip(sides, window, extent, strict=True) if own == outer
        ]
        is_collar = np.bincount(np.concatenate([[0], *on_edge]), minlength=count) >= MIN_CONTACT
        # Framed, or fill that merely reaches the window's edge would seem to go on.
        is_wide = _erode(np.pad(is_fill, 1), int(WIDE * self._cell))[1:-1, 1:-1]
        is_collar[patches[is_wide]] = True
        is_collar[0] = False
        collar = _with_smear(is_collar[patches[near.within(window)]], distance[near.within(window)])
        return collar[cell.within(near)].copy()

    def _distance(self, raw: Raw) -> NDArray[np.uint8]:
        """How many levels each pixel (rows, cols) is from the fill; 0 or 255 if not 8-bit."""
        chosen = self._file.source.bands
        bands = raw.bands[: len(chosen.indexes)]
        if chosen.palette and not self._file.source.is_nodata_stated:
            bands = chosen.look_up(bands[0]).transpose(2, 0, 1)
        if bands.dtype == np.uint8 and self.fill in (0, 255):
            # Band by band, since reducing along the first axis of interleaved pixels is very slow.
            farthest = reduce(np.minimum if self.fill else np.maximum, bands)
            return np.asarray(255 - farthest if self.fill else farthest)
        return np.where(in_all_bands(bands == self.fill), np.uint8(0), np.uint8(255))


def edge_samples(file: RasterFile) -> Iterator[tuple[PixelBounds, Raw]]:
    """Read a raster's outermost rows and columns: all of a short edge, and parts of a long one."""
    rows, cols = file.source.shape
    lines = [PixelBounds(a, y, b, y + 1) for y in (0, rows - 1) for a, b in _stretches(cols)]
    lines += [PixelBounds(x, a, x + 1, b) for x in (0, cols - 1) for a, b in _stretches(rows)]
    for line in lines:
        with suppress(SceneError):  # the scan reports damage, if it lies where the scan has to go
            yield line, file.read(line)


def _stretches(length: int) -> list[tuple[int, int]]:
    if length <= SAMPLE_LENGTH * SAMPLES_AN_EDGE:
        return [(0, length)]
    # On the usual grid of blocks, so that each costs one.
    places = np.linspace(0, length - LONG_RUN, SAMPLES_AN_EDGE) // SAMPLE_LENGTH
    starts = (places.astype(int) * SAMPLE_LENGTH).tolist()
    return [*((start, start + SAMPLE_LENGTH) for start in starts[:-1]), (starts[-1], length)]


def _with_smear(collar: Mask, distance: NDArray[np.uint8]) -> Mask:
    """Grow a collar over the rim that lossy compression left, if it left one."""
    rim = _dilate(collar, 3) & ~collar
    if not rim.any() or np.mean(distance[rim] <= RINGING_LEVELS) < 0.3:
        return collar
    is_near = distance <= SMEAR_LEVELS
    for _ in range(SMEAR_PIXELS):
        collar = _dilate(collar, 3) & is_near
    return ~open_mask(~collar, 5)  # with the specks of ringing inside it


def in_all_bands(test: Mask) -> Mask:
    """Reduce (bands, rows, cols) by AND. On interleaved pixels, ``all(axis=0)`` is far slower."""
    return np.asarray(reduce(np.logical_and, test))


def open_mask(mask: Mask, side: int) -> Mask:
    """Remove what is narrower than an odd ``side``. The mask goes on beyond its edges."""
    padded = np.pad(mask, side // 2, "edge")
    inside = PixelBounds.of(mask.shape)
    return _dilate(_erode(padded, side), side)[inside.within(inside.padded(side // 2))]


def _erode(mask: Mask, side: int) -> Mask:
    square = np.ones((side, side), np.uint8)
    return np.asarray(cv2.erode(mask.view(np.uint8), square)).view(bool)


def _dilate(mask: Mask, side: int) -> Mask:
    square = np.ones((side, side), np.uint8)
    return np.asarray(cv2.dilate(mask.view(np.uint8), square)).view(bool)
