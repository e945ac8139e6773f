"""Dividing a canvas into regions: the units of work, of resuming and of dask."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

from aerofield.detection import chips
from aerofield.detection.settings import Settings
from aerofield.models.spec import ModelSpec, Pass
from aerofield.rfa import reach
from aerofield.tiling.canvas import Canvas
from aerofield.tiling.grid import PixelBounds, TileGrid
from aerofield.tiling.reader import BLOCK

MAX_REGION_DIVISOR = 4
"""A coarse pass's regions have down to this fraction of the usual number of tiles a side."""


@dataclass(frozen=True)
class Region:
    """A rectangle of tiles in one pass over a canvas."""

    canvas: Canvas
    """With only the sources that this region reads."""
    scale: Pass
    grid: TileGrid
    owned: PixelBounds
    """The peaks in here are this region's. Counted, like the grid, in the pass's pixels."""


def margin(spec: ModelSpec, settings: Settings) -> int:
    """Return how many pixels around a peak the mosaic must be complete for RFA to fit it."""
    return max(reach(settings.chosen_rfa(spec), stride) for stride in spec.layout.strides)


def tile_grid(canvas: Canvas, reduction: int, tile: int, overlap: int) -> TileGrid:
    """Lay tiles over a canvas that is reduced by a whole factor."""
    rows, cols = (math.ceil(side / reduction) for side in canvas.shape)
    return TileGrid((rows, cols), tile, overlap)


def passes(canvas: Canvas, spec: ModelSpec) -> list[Pass]:
    """List the model's passes, less those for objects longer than the canvas."""
    needed: list[Pass] = []
    for scale in spec.passes:
        if not scale.cue and max(canvas.shape) <= (scale.max_length or math.inf):
            return [*needed, replace(scale, max_length=None)]
        needed.append(scale)
    return needed


def plan_regions(canvas: Canvas, spec: ModelSpec, settings: Settings) -> list[Region]:
    """List the regions of every pass that hold imagery, in the order in which to scan them.

    Each coarse region comes just after the fine ones under it, whose pixels are still cached.
    """
    scales, fit_margin = passes(canvas, spec), margin(spec, settings)
    read_margin = max(fit_margin + settings.tile, chips.MAX_REACH if spec.loupe else 0)
    ranked = []
    for scale in scales:
        grid = tile_grid(canvas, scale.reduction, settings.tile, settings.overlap)
        down, across = (pairwise(grid.cuts(axis, _region_side(scale, settings))) for axis in (0, 1))
        columns = list(across)
        rectangles = [
            PixelBounds(left, top, right, bottom) for top, bottom in down for left, right in columns
        ]
        for owned in rectangles:
            read = owned.padded(read_margin).scaled(scale.reduction)
            read = read.padded(grid.size * scale.cue.reduction) if scale.cue else read
            if canvas.filter_nonempty([owned.padded(fit_margin)], scale.reduction):
                near = canvas.near(read.padded(BLOCK))
                rank = [
                    _position_in_pass(owned, scale, other, grid, settings)
                    for other in reversed(scales)
                ]
                ranked.append((rank, Region(near, scale, grid, owned)))
    return [region for _, region in sorted(ranked, key=lambda pair: pair[0])]


def _region_side(scale: Pass, settings: Settings) -> int:
    """Return a region's side in tiles. A coarse one is smaller, so that its ground stays cached."""
    return max(1, settings.region_tiles // min(max(scale.reduction // 2, 1), MAX_REGION_DIVISOR))


def _position_in_pass(
    owned: PixelBounds, scale: Pass, other: Pass, grid: TileGrid, settings: Settings
) -> tuple[float, float]:
    """Return the row and column of the region of ``other`` that holds this one."""
    if other.reduction < scale.reduction:
        return math.inf, math.inf
    side = _region_side(other, settings) * grid.step * other.reduction // scale.reduction
    return owned.top // side, owned.left // side
