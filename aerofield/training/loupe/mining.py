"""Hard negative mining: a FieldNet's detections in its own training data, true and false."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from aerofield.boxes import Floats, Ints, Table, long_sides
from aerofield.models.modelfile import Model
from aerofield.models.spec import ModelSpec
from aerofield.parallel import map_ahead, usable_cores
from aerofield.progress import progress_bar
from aerofield.rfa.ellipses import Ellipses
from aerofield.rfa.votes import fit_votes
from aerofield.runtime import load_runtime
from aerofield.runtime.base import Tile
from aerofield.runtime.devices import choose_device
from aerofield.tiling.grid import PixelBounds
from aerofield.tiling.mosaic import Cells, spray
from aerofield.training.data.shards import BLOCK, Shards

TILE = 2 * BLOCK
FLOOR, MIN_PEAK = 0.04, 0.07
"""Values of the Center Field, well under any threshold: the loupe may raise a faint detection."""


@dataclass(frozen=True)
class Proposals(Table):
    """Detections in the shards: each one's scene number, and its box (n, 5) in that scene."""

    scenes: Ints
    boxes: Floats
    class_ids: Ints
    scores: Floats


class _Place(NamedTuple):
    scene: int
    span: PixelBounds
    reduction: int


def mine_proposals(shards: Shards, model: Model, device: str, progress: bool) -> Proposals:
    """Run a model over every tile of the shards, at each of its passes."""
    cores, places = usable_cores(), _tile_places(shards, model.spec)
    runtime = load_runtime(model, choose_device(device, None, model), TILE, cores)

    def detect(batch: list[_Place]) -> list[Proposals]:
        tiles = [Tile(shards.read(*place), place.span, place.reduction) for place in batch]
        fields = runtime.predict(tiles, FLOOR)
        return [_fit_boxes(*pair, model.spec) for pair in zip(batch, fields, strict=True)]

    size = runtime.batch_size
    batches = (places[first : first + size] for first in range(0, len(places), size))
    with ThreadPoolExecutor(cores + 1) as pool:
        found = chain.from_iterable(map_ahead(pool, detect, batches, 2 * cores))
        bar = progress_bar(found, "Finding mistakes", "tile", len(places), progress)
        return Proposals.concat(list(bar))


def _tile_places(shards: Shards, spec: ModelSpec) -> list[_Place]:
    """The tiles that hold a block. They do not overlap: an object cut in two is useful too."""
    reductions = {scale.reduction for scale in spec.passes}
    corners = dict.fromkeys(
        (scene, reduction, col // 2 * TILE, row // 2 * TILE)
        for scene, blocks in enumerate(shards.blocks)
        for reduction, row, col in blocks
        if reduction in reductions
    )
    return [
        _Place(scene, PixelBounds(left, top, left + TILE, top + TILE), reduction)
        for scene, reduction, left, top in corners
    ]


def _fit_boxes(place: _Place, fields: list[Cells], spec: ModelSpec) -> Proposals:
    parts = [Ellipses.none()]
    for field, stride in zip(fields, spec.layout.strides, strict=True):
        if field.values.max(initial=0) >= MIN_PEAK:
            cells = spray([field])
            parts.append(fit_votes(cells, stride * place.reduction, cells.values >= MIN_PEAK))
    found = Ellipses.concat(parts).to_detections(spec.layout)
    scale = {scale.reduction: scale for scale in spec.passes}[place.reduction]
    found = found[scale.in_length_range(long_sides(found.boxes))]
    boxes = found.boxes + place.reduction * np.array([place.span.left, place.span.top, 0, 0, 0])
    return Proposals(np.full(len(found), place.scene), boxes, found.class_ids, found.scores)
