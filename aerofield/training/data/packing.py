"""Packing labelled scenes into shards, through the same reader that scans."""

import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from aerofield.boxes import LENGTH, WIDTH, from_quads
from aerofield.datasets.areas import clip_to_labelled_area
from aerofield.files import digest, staging_dir
from aerofield.labels import LabelledScene
from aerofield.models.spec import ModelSpec
from aerofield.parallel import map_ahead, usable_cores
from aerofield.progress import progress_bar
from aerofield.tiling.canvas import Canvas, plan_canvas
from aerofield.tiling.grid import PixelBounds
from aerofield.tiling.raster.dependencies import fingerprint
from aerofield.tiling.raster.gdal import block_cache
from aerofield.tiling.raster.source import Source
from aerofield.tiling.reader import Reader
from aerofield.training.data.plan import DataSplit
from aerofield.training.data.shards import (
    BLOCK,
    REDUCTIONS,
    SHARD_BYTES,
    Annotations,
    PackedSheet,
    SceneAnnotations,
    encode_block,
    matches_checksums,
    write_shard,
)

SHEET = 2 * BLOCK * max(REDUCTIONS)
"""A square of this side is read at every reduction in turn, while its pixels are cached."""


class Sheet(NamedTuple):
    """A part of a scene to pack. Only a scene's first has its annotations."""

    canvas: Canvas
    span: PixelBounds
    annotations: SceneAnnotations | None


def shards_key(split: DataSplit) -> str:
    """Hash everything that the shards depend on: the spec, the pixels and the labels."""
    scenes = [
        digest(
            source,
            fingerprint(source),
            sorted(scene.labelled_classes or ()),
            scene.upright,
            scene.area and scene.area.wkb,
            [column.tobytes() for column in vars(scene.labels).values()],
        )
        for scene, source in zip(split.train, split.sources, strict=True)
    ]
    return digest(split.spec, scenes)[:12]


def pack_once(split: DataSplit, folder: Path, progress: bool) -> Path:
    """Pack the training scenes into ``folder`` and return it, unless it holds them undamaged."""
    if not matches_checksums(folder):
        shutil.rmtree(folder, ignore_errors=True)
        with staging_dir(folder) as draft:
            draft.mkdir()
            _pack(split, draft, progress)
            draft.rename(folder)
    return folder


def _pack(split: DataSplit, folder: Path, progress: bool) -> None:
    cores, shards, size, spec = usable_cores(), 0, 0, split.spec
    pairs = zip(split.train, split.sources, strict=True)
    sheets = [sheet for scene, source in pairs for sheet in _sheets(scene, source, spec)]
    waiting: list[PackedSheet] = []
    with block_cache(), closing(Reader(REDUCTIONS)) as reader, ThreadPoolExecutor(cores) as pool:
        packed = map_ahead(pool, partial(_pack_sheet, reader), sheets, 2 * cores)
        bar = progress_bar(packed, "Packing", "sheet", len(sheets), progress)
        for number, sheet in enumerate(bar, start=1):
            waiting.append(sheet)
            size += sum(map(len, sheet.blocks.values()))
            if size > SHARD_BYTES or number == len(sheets):
                write_shard(folder / f"shard-{shards:05}.safetensors", waiting, spec)
                waiting, shards, size = [], shards + 1, 0


def _sheets(scene: LabelledScene, source: Source, spec: ModelSpec) -> Iterator[Sheet]:
    canvas = clip_to_labelled_area(
        plan_canvas([source], spec.gsd_range, spec.max_enlargement), scene
    )
    spans = canvas.filter_nonempty(PixelBounds.of(canvas.shape).blocks(SHEET))
    for number, span in enumerate(spans):
        yield Sheet(canvas, span, None if number else _annotate(scene, canvas, spec.layout.names))


def _pack_sheet(reader: Reader, sheet: Sheet) -> PackedSheet:
    canvas, blocks = sheet.canvas, {}
    for reduction in REDUCTIONS:
        for block in canvas.filter_nonempty(sheet.span.blocks(BLOCK * reduction)):
            span = PixelBounds(*(edge // reduction for edge in block))
            if (rgb := reader.read(canvas, span, reduction)).any():
                blocks[reduction, span.top // BLOCK, span.left // BLOCK] = encode_block(rgb)
    return PackedSheet(sheet.annotations, blocks)


def _annotate(scene: LabelledScene, canvas: Canvas, class_names: list[str]) -> SceneAnnotations:
    """Move a scene's labels into the canvas's pixels, dropping those under a pixel wide."""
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
