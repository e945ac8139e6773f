"""Coarse-to-fine gating: a pass that looks only where a coarser, cheaper one saw something."""

from dataclasses import replace

import numpy as np

from aerofield.detection.regions import Region, tile_grid
from aerofield.detection.tiles import TilePredictor, spray_tiles
from aerofield.fields.layout import FieldLayout
from aerofield.models.spec import Cue, Pass
from aerofield.tiling.grid import PixelBounds


def cued_tiles(
    tiles: list[PixelBounds],
    region: Region,
    cue: Cue,
    layout: FieldLayout,
    predictor: TilePredictor,
) -> list[PixelBounds]:
    """Select the tiles that hold a cue. That depends on a tile alone, and not on its region."""
    ratio = cue.reduction / region.scale.reduction
    grid = tile_grid(region.canvas, cue.reduction, region.grid.size, region.grid.overlap)
    bounds = PixelBounds.around(np.reshape(tiles, (-1, 2)) / ratio)
    coarse_region = replace(region, scale=Pass(cue.reduction), grid=grid, owned=bounds)
    coarse_tiles = region.canvas.filter_nonempty(grid.tiles(bounds), cue.reduction)
    is_cue_class = np.isin(layout.names, cue.classes or layout.names)
    tile_fields = (
        [cells.take(is_cue_class[cells.channels]) for cells in fields]
        for fields in predictor.predict(coarse_region, coarse_tiles)
    )
    cues = [np.empty((0, 2))]
    for stride, mosaic in spray_tiles(tile_fields, layout.strides).items():
        cells = np.column_stack([mosaic.cols, mosaic.rows])[mosaic.values >= cue.height]
        cues.append((cells + 0.5) * stride * ratio)
    points = np.concatenate(cues)
    return [tile for tile in tiles if ((points >= tile[:2]) & (points < tile[2:])).all(1).any()]
