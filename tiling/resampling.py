"""Resampling one source onto one block of a canvas."""

import cv2
import numpy as np

from aerofield.tiling.canvas import Canvas
from aerofield.tiling.grid import PixelBounds
from aerofield.tiling.raster.imagery import Imagery, Mask, Rgb
from aerofield.tiling.warp import warp

MAX_SOURCE_PIXELS = 8 << 20
"""A block that needs more than this is made in quarters."""
ALIASING = 1.2
"""Pixels are averaged in whole numbers first, leaving interpolation a step of 0.8 to 1.7."""
ENLARGING_STEP = 0.9
"""Imagery counts as enlarged below this many of its own pixels to one of the canvas."""
PREFILTER = np.array([-0.12, 1.24, -0.12], np.float32)
"""Bilinear enlargement blurs small objects. Sharpening first brings it near to bicubic, in an
eighth of the time."""


def shrink(image: Rgb, across: int, down: int) -> Rgb:
    """Reduce an image by whole factors, averaging. At the edge, the last pixels are repeated."""
    if across == down == 1:
        return image
    extra_rows, extra_cols = -image.shape[0] % down, -image.shape[1] % across
    if extra_rows or extra_cols:
        padded = cv2.copyMakeBorder(image, 0, extra_rows, 0, extra_cols, cv2.BORDER_REPLICATE)
        image = np.asarray(padded, np.uint8)
    if across == down and across % 2 == 0 and across > 2:
        return shrink(shrink(image, 2, 2), across // 2, down // 2)  # halving is far faster
    size = image.shape[1] // across, image.shape[0] // down
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.uint8)


def resample(imagery: Imagery, canvas: Canvas, block: PixelBounds) -> tuple[Rgb, Mask | None]:
    """Return a source's colour (rows, cols, 3) and valid pixels (None if all) over a block.

    The block is small enough to map to the source linearly. To reduce, it reads an overview or
    averages whole pixels first, and then interpolates.
    """
    source = imagery.source
    outline = block.outline()
    corners = canvas.to_source(outline, source)
    x, y = (round(value) for value in corners[0].tolist())
    if np.abs(corners - outline - (x - block.left, y - block.top)).max() < 1e-3:
        return _copy(imagery, PixelBounds(x, y, x + block.shape[1], y + block.shape[0]))

    steps = np.column_stack([corners[1] - corners[0], corners[3] - corners[0]]) / block.shape[::-1]
    placement = np.column_stack([steps, corners[0]])
    reduction = np.hypot(*steps.T) * ALIASING
    overview = imagery.best_overview(reduction.min())
    extent = PixelBounds.of(imagery.file.shape(overview))
    scale = np.divide(extent.shape, source.shape)[::-1]
    boxes = np.maximum((reduction * scale).astype(int), 1)
    # Whole boxes, counted from the source's corner, so that neighbouring blocks agree.
    needed = np.multiply(PixelBounds.around(corners * scale / boxes).padded(2), np.tile(boxes, 2))
    span = PixelBounds(*needed.tolist()).clipped(extent)
    if span.is_empty:
        return _nothing(block)
    if np.prod(span.shape) > MAX_SOURCE_PIXELS and block.shape[0] > 1:
        return _in_quarters(imagery, canvas, block)
    rgb, valid = imagery.read(span, overview)
    placement *= scale[:, None]
    placement[:, 2] -= span[:2]
    mask = np.ones(span.shape, np.uint8) if valid is None else valid.view(np.uint8)
    shown = warp(mask, placement, block.shape, cv2.INTER_NEAREST) > 0
    small = shrink(rgb, *boxes.tolist())
    if np.hypot(*steps.T).min() < ENLARGING_STEP:
        small = np.asarray(cv2.sepFilter2D(small, -1, PREFILTER, PREFILTER), np.uint8)
    placement /= boxes[:, None]
    rgb = warp(small, placement, block.shape, cv2.INTER_LINEAR, cv2.BORDER_REPLICATE)
    return rgb, None if shown.all() else shown


def _nothing(block: PixelBounds) -> tuple[Rgb, Mask]:
    return np.zeros((*block.shape, 3), np.uint8), np.zeros(block.shape, bool)


def _copy(imagery: Imagery, span: PixelBounds) -> tuple[Rgb, Mask | None]:
    inside = span.clipped(PixelBounds.of(imagery.source.shape))
    if inside == span:
        return imagery.read(span)
    return _assemble(span, [] if inside.is_empty else [(inside, imagery.read(inside))])


def _in_quarters(imagery: Imagery, canvas: Canvas, block: PixelBounds) -> tuple[Rgb, Mask]:
    quarters = block.blocks(block.shape[0] // 2)
    return _assemble(block, [(quarter, resample(imagery, canvas, quarter)) for quarter in quarters])


def _assemble(
    whole: PixelBounds, parts: list[tuple[PixelBounds, tuple[Rgb, Mask | None]]]
) -> tuple[Rgb, Mask]:
    rgb, valid = _nothing(whole)
    for span, (part, shown) in parts:
        rgb[span.within(whole)] = part
        valid[span.within(whole)] = True if shown is None else shown
    return rgb, valid
