"""What a trained FieldNet sees in its own training data, right or wrong: a loupe's lessons."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from aerofield.boxes import Floats, Ints, Table, long_sides
from aerofield.models.modelfile import Model
from aerofield.parallel import map_ahead, usable_cores
from aerofield.rfa.ellipses import Ellipses
from aerofield.rfa.fitting import fit_votes
from aerofield.runtime import load_runtime
from aerofield.runtime.base import Tile
from aerofield.runtime.devices import choose_device
from aerofield.tiling.grid import PixelBounds
from aerofield.tiling.mosaic import spray
from aerofield.training.data.shards import BLOCK, Shards

TILE = 2 * BLOCK
FLOOR, LEAST_PEAK = 0.04, 0.07


@dataclass(frozen=True)
class Proposals(Table):
    scenes: Ints
    boxes: Floats
    class_ids: Ints
    scores: Floats


def mine_proposals(shards: Shards, model: Model, device: str, progress: bool) -> Proposals:
    cores, layout = usable_cores(), model.spec.layout
    runtime = load_runtime(model, choose_device(device, None, model), TILE, cores)
    passes = {scale.reduction: scale for scale in model.spec.passes}
    places = dict.fromkeys(
        (scene, reduction, col // 2 * TILE, row // 2 * TILE)
        for scene, blocks in enumerate(shards.blocks)
        for reduction, row, col in blocks
        if reduction in passes
    )

    def look(place: tuple[int, int, int, int]) -> Proposals:
        scene, reduction, left, top = place
        span, parts = PixelBounds(left, top, left + TILE, top + TILE), [Ellipses.none()]
        tile = Tile(shards.read(scene, span, reduction), span, reduction)
        for live, stride in zip(runtime.predict([tile], FLOOR)[0], layout.strides, strict=True):
            if live.values.max(initial=0) >= LEAST_PEAK:
                cells = spray([live])
                parts.append(fit_votes(cells, stride * reduction, cells.values >= LEAST_PEAK))
        found = Ellipses.concat(parts).to_detections(layout)
        found = found[passes[reduction].in_length_range(long_sides(found.boxes))]
        boxes = found.boxes + reduction * np.array([left, top, 0, 0, 0])
        return Proposals(np.full(len(found), scene), boxes, found.class_ids, found.scores)

    with ThreadPoolExecutor(cores + 1) as pool:
        seen = map_ahead(pool, look, places, 8 * cores)
        bar = tqdm(seen, "Finding mistakes", len(places), unit="tile", disable=not progress)
        return Proposals.concat(list(bar))
