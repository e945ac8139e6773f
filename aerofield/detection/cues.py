"""A pass that looks only where a coarser, cheaper one saw a sign of something."""

from dataclasses import replace

import numpy as np

from aerofield.detection.regions import Region, grid_of
from aerofield.detection.tiles import TileFields
from aerofield.fields.layout import FieldLayout
from aerofield.models.spec import Cue, Pass
from aerofield.tiling.grid import PixelBounds
from aerofield.tiling.mosaic import spray


def cued_tiles(
    tiles: list[PixelBounds], region: Region, cue: Cue, layout: FieldLayout, fields: TileFields
) -> list[PixelBounds]:
    """Those that hold a cue. Whether one does depends on it alone, and not on the region."""
    ratio = cue.reduction / region.scale.reduction
    grid = grid_of(region.canvas, cue.reduction, region.grid.size, region.grid.overlap)
    ground = PixelBounds.around(np.reshape(tiles, (-1, 2)) / ratio)
    scout = replace(region, scale=Pass(cue.reduction), grid=grid, owned=ground)
    seen = fields.patches(scout, region.canvas.filter_nonempty(grid.tiles(ground), cue.reduction))
    is_cue, signs = np.isin(layout.names, cue.classes or layout.names), [np.empty((0, 2))]
    for stride, coats in zip(layout.strides, zip(*filter(None, seen), strict=True), strict=False):
        cells = spray([coat.take(is_cue[coat.channels]) for coat in coats])
        places = np.column_stack([cells.cols, cells.rows])[cells.values >= cue.height]
        signs.append((places + 0.5) * stride * ratio)
    points = np.concatenate(signs)
    return [tile for tile in tiles if ((points >= tile[:2]) & (points < tile[2:])).all(1).any()]
