"""Dividing a canvas into regions: the units of work, of resuming and of dask."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

from aerofield.detection.settings import Settings
from aerofield.models.spec import ModelSpec, Pass
from aerofield.rfa.fitting import reach
from aerofield.tiling.canvas import Canvas
from aerofield.tiling.grid import PixelBounds, TileGrid
from aerofield.tiling.reader import BLOCK

LONGEST_CLOSEUP = 320
"""In a pass's pixels. No close-up reaches further than twice this from its peak."""


@dataclass(frozen=True)
class Region:
    canvas: Canvas
    """With only the sources that this region reads."""
    scale: Pass
    grid: TileGrid
    owned: PixelBounds
    """The peaks in here are this region's. Counted, like the grid, in the pass's pixels."""


def margin(spec: ModelSpec, settings: Settings) -> int:
    """How far around a peak the mosaic must be complete."""
    return max(reach(settings.chosen_rfa(spec), stride) for stride in spec.layout.strides)


def grid_of(canvas: Canvas, reduction: int, tile: int, overlap: int) -> TileGrid:
    rows, cols = (-(-side // reduction) for side in canvas.shape)
    return TileGrid((rows, cols), tile, overlap)


def passes(canvas: Canvas, spec: ModelSpec) -> list[Pass]:
    """The model's passes, less those for objects longer than the canvas."""
    needed: list[Pass] = []
    for scale in spec.passes:
        if not scale.cue and max(canvas.shape) <= (scale.max_length or math.inf):
            return [*needed, replace(scale, max_length=None)]
        needed.append(scale)
    return needed


def plan_regions(canvas: Canvas, spec: ModelSpec, settings: Settings) -> list[Region]:
    """Each coarse region comes just after the fine ones under it, whose pixels are still cached."""
    scales, around = passes(canvas, spec), margin(spec, settings)
    reach_of_reads = max(around + settings.tile, 2 * LONGEST_CLOSEUP * bool(spec.loupe))
    ranked = []
    for scale in scales:
        grid = grid_of(canvas, scale.reduction, settings.tile, settings.overlap)
        down, across = (pairwise(grid.cuts(axis, _tiles(scale, settings))) for axis in (0, 1))
        columns = list(across)
        spans = [
            PixelBounds(left, top, right, bottom) for top, bottom in down for left, right in columns
        ]
        for span in spans:
            read = span.padded(reach_of_reads).scaled(scale.reduction)
            read = read.padded(grid.size * scale.cue.reduction) if scale.cue else read
            if canvas.filter_nonempty([span.padded(around)], scale.reduction):
                near = canvas.near(read.padded(BLOCK))
                rank = [_place(span, scale, other, grid, settings) for other in reversed(scales)]
                ranked.append((rank, Region(near, scale, grid, span)))
    return [region for _, region in sorted(ranked, key=lambda pair: pair[0])]


def _tiles(scale: Pass, settings: Settings) -> int:
    """A region's side. A coarse one is cut short, to stay with the worker that read its ground."""
    return max(1, settings.region_tiles // min(max(scale.reduction // 2, 1), 4))


def _place(
    span: PixelBounds, scale: Pass, other: Pass, grid: TileGrid, settings: Settings
) -> tuple[float, float]:
    """The row and column of the region of ``other`` that holds this one."""
    if other.reduction < scale.reduction:
        return math.inf, math.inf
    side = _tiles(other, settings) * grid.step * other.reduction // scale.reduction
    return span.top // side, span.left // side
