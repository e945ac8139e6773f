"""Packing labelled scenes into shards, through the same reader that scans."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
from tqdm import tqdm

from aerofield.boxes import LENGTH, WIDTH, from_quads
from aerofield.datasets.labels import LabelledScene
from aerofield.parallel import map_ahead, usable_cores
from aerofield.tiling.canvas import plan_canvas
from aerofield.tiling.gdal import block_cache
from aerofield.tiling.grid import Span
from aerofield.tiling.reader import Reader
from aerofield.tiling.source import ReadOptions, describe
from aerofield.training.shards import (
    BLOCK,
    REDUCTIONS,
    SHARD_BYTES,
    Objects,
    PackedScene,
    encode_block,
    write_shard,
)

SHEET = 4 * BLOCK * max(REDUCTIONS)
"""Read at every reduction before moving on, while its pixels are cached."""


def pack(
    scenes: Sequence[LabelledScene],
    class_names: list[str],
    gsd_range: tuple[float, float],
    folder: Path,
    progress: bool,
) -> None:
    cores, shards, size = usable_cores(), 0, 0
    waiting: list[PackedScene] = []
    with block_cache(), ThreadPoolExecutor(cores) as pool:
        packed = map_ahead(pool, partial(_pack_scene, class_names, gsd_range), scenes, 2 * cores)
        bar = tqdm(packed, "Packing", len(scenes), unit="scene", disable=not progress)
        for number, scene in enumerate(bar, start=1):
            waiting.append(scene)
            size += sum(map(len, scene.blocks.values()))
            if size > SHARD_BYTES or number == len(scenes):
                write_shard(folder / f"shard-{shards:05}.safetensors", waiting, class_names)
                waiting, shards, size = [], shards + 1, 0


def _pack_scene(
    class_names: list[str], gsd_range: tuple[float, float], scene: LabelledScene
) -> PackedScene:
    source = describe(str(scene.image), ReadOptions())
    canvas, blocks = plan_canvas([source], gsd_range), {}
    extent = Span.of(canvas.shape)
    with closing(Reader(REDUCTIONS)) as reader:
        for sheet in extent.blocks(SHEET):
            for reduction in REDUCTIONS:
                for block in sheet.clipped(extent).blocks(BLOCK * reduction):
                    span = Span(*(edge // reduction for edge in block))
                    if (rgb := reader.read(canvas, span, reduction)).any():
                        blocks[reduction, span.top // BLOCK, span.left // BLOCK] = encode_block(rgb)
    labels = scene.labels
    boxes = from_quads(canvas.from_source(labels.quads, source))
    class_ids = np.array([class_names.index(name) for name in labels.names], np.int64)
    objects = Objects(boxes, class_ids, labels.flags)[
        np.minimum(boxes[:, LENGTH], boxes[:, WIDTH]) >= 1
    ]
    labelled = np.isin(class_names, list(scene.labelled_classes or class_names))
    return PackedScene(objects, labelled, blocks)
