"""Reading windows of a canvas as 8-bit colour, at full size or reduced.

They are cut from fixed blocks, so a pixel is the same whichever window asks for it.
"""

import threading
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from affine import Affine
from rasterio.features import shapes

from aerofield.errors import SceneError
from aerofield.tiling.cache import LRUCache
from aerofield.tiling.canvas import Canvas
from aerofield.tiling.grid import PixelBounds
from aerofield.tiling.raster.gdal import forget_urls
from aerofield.tiling.raster.imagery import Imagery, Mask, Rgb
from aerofield.tiling.raster.source import Source
from aerofield.tiling.resampling import resample, shrink

BLOCK = 512
CACHE_BYTES = {1: 96 << 20, 2: 256 << 20}
REDUCED_BYTES = 176 << 20
"""Each reduction's cache is large enough for one of its regions, and the work just ahead."""
OPEN_SOURCE_BYTES = 256 << 20
MAX_OUTLINE = 16 * BLOCK
"""A block's valid pixels are traced more coarsely if their outline has more steps than this."""
BLACK = np.zeros((BLOCK, BLOCK, 3), np.uint8)
_POLYGONIZING = threading.Lock()
"""rasterio changes the warning filters as it traces a mask, which is not thread-safe."""

Footprints = dict[str, shapely.Geometry]
"""The valid pixels of each source, by its path."""


class Block(NamedTuple):
    """One square of a canvas: its colour, and where each source has data in it."""

    rgb: Rgb
    footprints: Footprints


class Reader:
    """Reads and caches canvases' pixels for many threads. No-data reads as black.

    A block that is decoded is also kept at each of ``reductions`` (powers of two), so that coarse
    passes need not decode it again.
    """

    def __init__(self, reductions: Iterable[int] = ()) -> None:
        forget_urls()  # a worker's process may have read an older version
        self._unreadable: dict[str, str] = {}
        self._imagery: LRUCache[Imagery] = LRUCache(OPEN_SOURCE_BYTES, _weigh_source)
        self._blocks: dict[int, LRUCache[Block]] = {
            reduction: LRUCache(
                CACHE_BYTES.get(reduction, REDUCED_BYTES),
                lambda block: block.rgb.nbytes + 1500,
            )
            for reduction in sorted({1, *reductions})
        }

    def close(self) -> None:
        """Free the caches and close the files."""
        self._imagery.clear()
        for cache in self._blocks.values():
            cache.clear()

    def imagery(self, source: Source) -> Imagery:
        """Return a source's reader, opening it if need be."""
        if source.path not in self._unreadable:
            try:
                return self._imagery.get(source.path, partial(Imagery, source))
            except SceneError as error:  # or every block would wait for a dead server again
                self._unreadable[source.path] = str(error)
        raise SceneError(self._unreadable[source.path], source.path)

    def read(self, canvas: Canvas, span: PixelBounds, reduction: int = 1) -> Rgb:
        """Return RGB (rows, cols, 3). ``span`` counts reduced pixels, and may overhang."""
        kept = max(level for level in self._blocks if level <= reduction)
        touched = span.scaled(reduction).blocks(BLOCK)
        blocks = canvas.filter_nonempty(touched)
        rgb = (np.empty if len(blocks) == len(touched) else np.zeros)((*span.shape, 3), np.uint8)
        for block in blocks:
            place = PixelBounds(*(edge // reduction for edge in block))
            shared, rest = place.clipped(span), reduction // kept
            pixels = shrink(self._block(canvas, block, kept).rgb, rest, rest)
            rgb[shared.within(span)] = pixels[shared.within(place)]
        return rgb

    def footprints(self, canvas: Canvas, span: PixelBounds) -> Footprints:
        """Return the polygons of each source's valid pixels within a span, in canvas pixels."""
        pieces = defaultdict(list)
        for block in canvas.filter_nonempty(span.blocks(BLOCK)):
            for path, piece in self._block(canvas, block, max(self._blocks)).footprints.items():
                pieces[path].append(piece)
        window = shapely.box(*span)
        return {path: (shapely.union_all(p) & window).simplify(0) for path, p in pieces.items()}

    def _block(self, canvas: Canvas, block: PixelBounds, reduction: int) -> Block:
        sources = [canvas.sources[number] for number in canvas.touching(block)]
        key = canvas.key, block, *(source.path for source in sources)

        def load() -> Block:
            full = self._compose(canvas, block, sources)
            for level, smaller in self._pyramid(full).items():
                self._blocks[level].put(key, smaller)
            return full

        full_size = partial(self._blocks[1].get, key, load)
        if reduction == 1:
            return full_size()
        return self._blocks[reduction].get(key, lambda: self._pyramid(full_size())[reduction])

    def _pyramid(self, block: Block) -> dict[int, Block]:
        levels = {}
        for level in list(self._blocks)[1:]:
            factor = len(block.rgb) * level // BLOCK
            levels[level] = block = block._replace(rgb=shrink(block.rgb, factor, factor))
        return levels

    def _compose(self, canvas: Canvas, block: PixelBounds, sources: list[Source]) -> Block:
        rgb, footprints = BLACK, {}
        # Last to first, each painting over the one before: two files' pixels are never blended.
        for source in reversed(sources):
            pixels, valid = resample(self.imagery(source), canvas, block)
            if valid is None:
                rgb, footprints[source.path] = pixels, shapely.box(*block)
            elif valid.any():
                rgb = np.asarray(cv2.copyTo(pixels, valid.view(np.uint8), rgb.copy()))
                footprints[source.path] = _outline(valid, block)
        return Block(rgb, footprints)


def _weigh_source(imagery: Imagery) -> int:
    """Its caches hold at most its own pixels; the least weight limits the files that are open."""
    rows, cols = imagery.source.shape
    return min(max(rows * cols * 4 * np.dtype(imagery.source.dtype).itemsize, 8 << 20), 48 << 20)


def _outline(valid: Mask, block: PixelBounds) -> shapely.Geometry:
    mask = valid.view(np.uint8)
    x, y, width, height = cv2.boundingRect(mask)
    if cv2.countNonZero(mask) == width * height:
        x, y = x + block.left, y + block.top
        return shapely.box(x, y, x + width, y + height)
    side = 1
    while (
        np.count_nonzero(mask[:, 1:] != mask[:, :-1]) + np.count_nonzero(mask[1:] != mask[:-1])
        > MAX_OUTLINE
    ):
        side *= 2
        mask = (shrink(valid.view(np.uint8) * np.uint8(255), side, side) > 127).view(np.uint8)
    placement = Affine(side, 0, block.left, 0, side, block.top)
    with _POLYGONIZING:
        found = list(shapes(mask, mask.view(bool), transform=placement))
    return shapely.MultiPolygon([shapely.geometry.shape(polygon) for polygon, _ in found])
