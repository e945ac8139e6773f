"""Reading tiles and running the network on them, on every core."""

from collections.abc import Iterable, Iterator, Sequence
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
from aerofield.tiling.mosaic import Cells, feather, spray
from aerofield.tiling.reader import Reader

TILES_AHEAD = 400
"""How many tiles may be predicted before their fields are asked for."""
SHARED_TILE_BYTES = 48 << 20
TILE_OVERHEAD_BYTES = 4000
"""Roughly what Python spends on one tile's arrays, beside their contents."""

TileFields = list[Cells]
"""A tile's live cells at each stride, feathered and in the mosaic's rows and columns. The list is
empty for a blank tile."""


class TilePredictor:
    """Reads tiles and predicts their fields on a pool of threads."""

    def __init__(self, spec: ModelSpec, runtime: Runtime, floor: float, cores: int) -> None:
        self._strides, self._runtime, self._floor = spec.layout.strides, runtime, floor
        self._cue_reductions = {scale.cue.reduction for scale in spec.passes if scale.cue}
        self.reader = Reader({scale.reduction for scale in spec.passes} | self._cue_reductions)
        # More threads than cores, since one that waits for a block must not idle the network.
        self._pool = ThreadPoolExecutor(cores + 2 + cores // 4, "aerofield-tile")
        # Tiles that two regions need run once, when one process scans both.
        self._shared: LRUCache[TileFields] = LRUCache(SHARED_TILE_BYTES, _size_in_bytes)

    def close(self) -> None:
        """Stop the threads, and close the imagery."""
        self._pool.shutdown(cancel_futures=True)
        self.reader.close()

    def predict(self, region: Region, tiles: list[PixelBounds]) -> Iterator[TileFields]:
        """Yield the fields of each of a region's tiles, in order."""
        size = self._runtime.batch_size
        batches = [tiles[first : first + size] for first in range(0, len(tiles), size)]
        predict_batch = partial(self._predict_or_reuse, region)
        done = map_ahead(self._pool, predict_batch, batches, TILES_AHEAD // size)
        return chain.from_iterable(done)

    def _predict_or_reuse(self, region: Region, tiles: list[PixelBounds]) -> list[TileFields]:
        canvas, reduction = region.canvas, region.scale.reduction
        keys = {
            tile: (canvas.key, reduction, tile, *canvas.paths_in(tile.scaled(reduction)))
            for tile in tiles
            if reduction in self._cue_reductions or tile.clipped(region.owned) != tile
        }
        cached = {tile: fields for tile, key in keys.items() if (fields := self._shared.peek(key))}
        # Lazy, since another thread may already be predicting the same tiles.
        predict_rest = cache(partial(self._predict, region, [t for t in tiles if t not in cached]))

        def fields_of(tile: PixelBounds) -> TileFields:
            return cached.get(tile) or predict_rest().get(tile, [])

        return [
            self._shared.get(keys[tile], partial(fields_of, tile))
            if tile in keys
            else fields_of(tile)
            for tile in tiles
        ]

    def _predict(self, region: Region, bounds: list[PixelBounds]) -> dict[PixelBounds, TileFields]:
        canvas, reduction = region.canvas, region.scale.reduction
        read = (Tile(self.reader.read(canvas, box, reduction), box, reduction) for box in bounds)
        tiles = [tile for tile in read if not _is_blank(tile)]
        if not tiles:
            return {}
        predictions = self._runtime.predict(tiles, self._floor)
        return {
            tile.span: [
                feather(cells, tile.span, region.grid, stride)
                for cells, stride in zip(fields, self._strides, strict=True)
            ]
            for tile, fields in zip(tiles, predictions, strict=True)
        }


def spray_tiles(tile_fields: Iterable[TileFields], strides: Sequence[int]) -> dict[int, Cells]:
    """Spray tiles' fields into one mosaic a stride. There is none if every tile is blank."""
    filled = [fields for fields in tile_fields if fields]
    if not filled:
        return {}
    return {stride: spray([fields[n] for fields in filled]) for n, stride in enumerate(strides)}


def _is_blank(tile: Tile) -> bool:
    """Whether a tile is all one value: no-data, or a collar that the file does not declare."""
    first = tile.rgb.flat[0]
    # A sparse sample rules out nearly every tile, at no cost.
    return bool(np.all(tile.rgb[::52, ::52] == first) and np.all(tile.rgb == first))


def _size_in_bytes(fields: TileFields) -> int:
    return TILE_OVERHEAD_BYTES + sum(column.nbytes for cells in fields for column in cells)
