"""Reading tiles and running the network on them, on every core."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import chain

import numpy as np

from aerofield.detection.regions import Region
from aerofield.models.spec import ModelSpec
from aerofield.parallel import map_ahead
from aerofield.runtime.base import Runtime, Tile
from aerofield.tiling.cache import LRUCache
from aerofield.tiling.grid import PixelBounds
from aerofield.tiling.mosaic import Cells, feather
from aerofield.tiling.reader import Reader

TILES_AHEAD = 400
SHARED_TILE_BYTES = 48 << 20

Patch = list[Cells]
"""A tile's live cells at each stride, feathered; empty where the tile is."""


class TileFields:
    def __init__(self, spec: ModelSpec, runtime: Runtime, floor: float, cores: int) -> None:
        self._strides, self._runtime, self._floor = spec.layout.strides, runtime, floor
        self._cueing = {scale.cue.reduction for scale in spec.passes if scale.cue}
        self.reader = Reader({scale.reduction for scale in spec.passes} | self._cueing)
        # More threads than cores, since one that waits for a block must not idle the network.
        self._pool = ThreadPoolExecutor(cores + 2 + cores // 4, "aerofield-tile")
        # Tiles that two regions need run once, when one process scans both.
        self._shared: LRUCache[Patch] = LRUCache(SHARED_TILE_BYTES, _weigh)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        self.reader.close()

    def patches(self, region: Region, tiles: list[PixelBounds]) -> Iterator[Patch]:
        size = self._runtime.batch_size
        batches = [tiles[first : first + size] for first in range(0, len(tiles), size)]
        done = map_ahead(self._pool, partial(self._batch, region), batches, TILES_AHEAD // size)
        return chain.from_iterable(done)

    def _batch(self, region: Region, spans: list[PixelBounds]) -> list[Patch]:
        canvas, reduction = region.canvas, region.scale.reduction
        keys = {
            span: (canvas.key, reduction, span, *canvas.paths_in(span.scaled(reduction)))
            for span in spans
            if reduction in self._cueing or span.clipped(region.owned) != span
        }
        known = {s: patch for s, key in keys.items() if (patch := self._shared.peek(key))}
        rest = cache(partial(self._run, region, [span for span in spans if span not in known]))

        def patch_of(span: PixelBounds) -> Patch:
            return known.get(span) or rest().get(span, [])

        return [
            self._shared.get(keys[span], partial(patch_of, span))
            if span in keys
            else patch_of(span)
            for span in spans
        ]

    def _run(self, region: Region, spans: list[PixelBounds]) -> dict[PixelBounds, Patch]:
        canvas, reduction = region.canvas, region.scale.reduction
        read = (Tile(self.reader.read(canvas, span, reduction), span, reduction) for span in spans)
        if not (tiles := [tile for tile in read if not _is_blank(tile)]):
            return {}
        return {
            tile.span: [
                feather(cells, tile.span, region.grid, stride)
                for cells, stride in zip(live, self._strides, strict=True)
            ]
            for tile, live in zip(tiles, self._runtime.predict(tiles, self._floor), strict=True)
        }


def _is_blank(tile: Tile) -> bool:
    """All one value: no-data, or a collar that the file does not declare."""
    first = tile.rgb.flat[0]
    return bool(np.all(tile.rgb[::52, ::52] == first) and np.all(tile.rgb == first))


def _weigh(patch: Patch) -> int:
    return 4000 + sum(column.nbytes for cells in patch for column in cells)
