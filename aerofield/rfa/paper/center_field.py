"""Preparing a mosaic's Center Field for the search for peaks. Cells stay in key order."""

import numpy as np
from skimage.morphology import dilation
from skimage.transform import AffineTransform, warp

from aerofield.boxes import Ints
from aerofield.tiling.mosaic import Cells

CUBIC_REACH = 2
"""How many cells away a bicubic sample reads."""
UPSAMPLING_REACH = CUBIC_REACH + 1
"""The same, and one more for a peak that lies beside the cell that owns it."""
ROWS_AT_ONCE = 256
"""How many rows of a field are made dense at a time, which bounds memory."""
HALVE = AffineTransform(scale=0.5)
"""From a new cell's row and column to its place among the old ones."""


def unsharpen(cells: Cells, sharpening: float) -> Cells:
    """Divide the field's logits by ``sharpening``, which restores the shape it was trained to."""
    if sharpening == 1:
        return cells
    values = cells.values.astype(np.float64).clip(0, 1)
    odds_for, odds_against = values ** (1 / sharpening), (1 - values) ** (1 / sharpening)
    return cells._replace(values=odds_for / (odds_for + odds_against))


def upsample(cells: Cells) -> tuple[Cells, Ints]:
    """Return the field at twice the resolution, and the index of each new cell's parent.

    Cell (r, c) becomes (2r, 2c). Those between are bicubic, since linear ones would widen a car,
    and each takes its votes from its parent: the highest old cell beside it.
    """
    parts, part_parents = [], []
    strips = cells.rows // ROWS_AT_ONCE
    for channel, strip in sorted(set(zip(cells.channels.tolist(), strips.tolist(), strict=True))):
        top, bottom = strip * ROWS_AT_ONCE - CUBIC_REACH, (strip + 1) * ROWS_AT_ONCE + CUBIC_REACH
        near = np.flatnonzero(
            (cells.channels == channel) & (cells.rows >= top) & (cells.rows < bottom)
        )
        fine, parents = _upsample_class(cells.take(near))
        in_strip = strips[near[parents]] == strip
        parts.append(fine.take(in_strip))
        part_parents.append(near[parents[in_strip]])
    fine = Cells.concat(parts)
    order = np.argsort(fine.keys(), kind="stable")
    return fine.take(order), np.concatenate(part_parents)[order]


def _upsample_class(cells: Cells) -> tuple[Cells, Ints]:
    rows, cols = _close_gaps(cells.rows), _close_gaps(cells.cols)
    image = np.zeros((rows.max() + 1, cols.max() + 1))
    image[rows, cols] = cells.values
    # Unlike rescale, whose splines read the whole image, this reads only 4 x 4 cells.
    values = warp(image, HALVE, output_shape=np.multiply(image.shape, 2), order=3, clip=False)

    by_rank, ranks = np.argsort(cells.values, kind="stable"), np.full(values.shape, -1, np.int32)
    ranks[2 * rows[by_rank], 2 * cols[by_rank]] = np.arange(len(by_rank))
    ranks = dilation(ranks, np.ones((3, 3), bool))
    new_rows, new_cols = np.nonzero((ranks >= 0) & (values > 0))
    parents = by_rank[ranks[new_rows, new_cols]]
    fine = cells.take(parents)._replace(
        rows=new_rows + 2 * (cells.rows - rows)[parents],
        cols=new_cols + 2 * (cells.cols - cols)[parents],
        values=values[new_rows, new_cols],
    )
    return fine, parents


def _close_gaps(places: Ints) -> Ints:
    """Renumber rows or columns from 1, with no gap wider than the interpolation can see."""
    used, which = np.unique(places, return_inverse=True)
    steps = np.minimum(np.diff(used, prepend=used[0] - 1), CUBIC_REACH + 1)
    return np.asarray(np.cumsum(steps)[which])
