"""Packing labelled scenes into shards, through the same reader that scans."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from tqdm import tqdm

from aerofield.boxes import LENGTH, WIDTH, from_quads
from aerofield.datasets.areas import clip_to_labelled_area
from aerofield.labels import LabelledScene
from aerofield.models.spec import ModelSpec
from aerofield.parallel import map_ahead, usable_cores
from aerofield.tiling.canvas import Canvas, plan_canvas
from aerofield.tiling.grid import PixelBounds
from aerofield.tiling.raster.gdal import block_cache
from aerofield.tiling.raster.source import Source
from aerofield.tiling.reader import Reader
from aerofield.training.data.shards import (
    BLOCK,
    REDUCTIONS,
    SHARD_BYTES,
    Annotations,
    PackedSheet,
    SceneAnnotations,
    encode_block,
    write_shard,
)

SHEET = 2 * BLOCK * max(REDUCTIONS)
"""Read at every reduction before moving on, while its pixels are cached."""


class Sheet(NamedTuple):
    canvas: Canvas
    span: PixelBounds
    truth: SceneAnnotations | None


def pack(
    scenes: Sequence[LabelledScene],
    sources: Sequence[Source],
    spec: ModelSpec,
    folder: Path,
    progress: bool,
) -> None:
    cores, shards, size = usable_cores(), 0, 0
    sheets = [sheet for pair in zip(scenes, sources, strict=True) for sheet in _sheets(*pair, spec)]
    waiting: list[PackedSheet] = []
    with block_cache(), closing(Reader(REDUCTIONS)) as reader, ThreadPoolExecutor(cores) as pool:
        packed = map_ahead(pool, partial(_pack_sheet, reader), sheets, 2 * cores)
        bar = tqdm(packed, "Packing", len(sheets), unit="sheet", disable=not progress)
        for number, sheet in enumerate(bar, start=1):
            waiting.append(sheet)
            size += sum(map(len, sheet.blocks.values()))
            if size > SHARD_BYTES or number == len(sheets):
                write_shard(folder / f"shard-{shards:05}.safetensors", waiting, spec)
                waiting, shards, size = [], shards + 1, 0


def _sheets(scene: LabelledScene, source: Source, spec: ModelSpec) -> Iterator[Sheet]:
    canvas = clip_to_labelled_area(plan_canvas([source], spec.gsd_range), scene)
    for number, span in enumerate(
        canvas.filter_nonempty(PixelBounds.of(canvas.shape).blocks(SHEET))
    ):
        yield Sheet(canvas, span, None if number else _truth(scene, canvas, spec.layout.names))


def _pack_sheet(reader: Reader, sheet: Sheet) -> PackedSheet:
    canvas, blocks = sheet.canvas, {}
    for reduction in REDUCTIONS:
        for block in canvas.filter_nonempty(sheet.span.blocks(BLOCK * reduction)):
            span = PixelBounds(*(edge // reduction for edge in block))
            if (rgb := reader.read(canvas, span, reduction)).any():
                blocks[reduction, span.top // BLOCK, span.left // BLOCK] = encode_block(rgb)
    return PackedSheet(sheet.truth, blocks)


def _truth(scene: LabelledScene, canvas: Canvas, class_names: list[str]) -> SceneAnnotations:
    labels, numbers = scene.labels, {name: number for number, name in enumerate(class_names)}
    boxes = from_quads(canvas.from_source(labels.quads, canvas.sources[0]))
    class_ids = np.array([numbers[name] for name in labels.names.tolist()], np.int64)
    objects = Annotations(boxes, class_ids, labels.flags, labels.has_heading)
    rings = [] if canvas.aoi is None else shapely.get_rings(shapely.get_parts(canvas.aoi))
    return SceneAnnotations(
        objects[np.minimum(boxes[:, LENGTH], boxes[:, WIDTH]) >= 1],
        np.isin(class_names, list(scene.labelled_classes or class_names)),
        list(map(shapely.get_coordinates, rings)),
        scene.upright,
    )
