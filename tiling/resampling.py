"""One source's pixels on one block of a canvas."""

from typing import Any

import cv2
import numpy as np

from aerofield.geo.crs import Points
from aerofield.tiling.canvas import Canvas
from aerofield.tiling.grid import PixelBounds
from aerofield.tiling.raster.imagery import Imagery, Mask, Rgb

MAX_SOURCE_PIXELS = 8 << 20
"""A block that needs more than this is made in quarters."""
ALIASING = 1.2
"""Pixels are averaged in whole numbers first, leaving interpolation a step of 0.8 to 1.7."""


def shrink(image: Any, across: int, down: int) -> Any:
    """Average whole blocks of pixels. A part block at the edge repeats its last pixels."""
    if across == down == 1:
        return image
    extra_rows, extra_cols = -image.shape[0] % down, -image.shape[1] % across
    if extra_rows or extra_cols:
        image = cv2.copyMakeBorder(image, 0, extra_rows, 0, extra_cols, cv2.BORDER_REPLICATE)
    if across == down and across % 2 == 0 and across > 2:
        return shrink(shrink(image, 2, 2), across // 2, down // 2)  # halving is far faster
    size = image.shape[1] // across, image.shape[0] // down
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def resample(imagery: Imagery, canvas: Canvas, block: PixelBounds) -> tuple[Rgb, Mask | None]:
    """Colour and validity over ``block``, which is small enough to map to the source linearly."""
    source = imagery.source
    outline = block.outline()
    corners = canvas.to_source(outline, source)
    x, y = (round(value) for value in corners[0].tolist())
    if np.abs(corners - outline - (x - block.left, y - block.top)).max() < 1e-3:
        return _copy(imagery, PixelBounds(x, y, x + block.shape[1], y + block.shape[0]))

    steps = np.column_stack([corners[1] - corners[0], corners[3] - corners[0]]) / block.shape[::-1]
    placement = np.column_stack([steps, corners[0]])
    reduction = np.hypot(*steps.T) * ALIASING
    usable = [n for n, factor in enumerate(source.overviews) if factor <= reduction.min()]
    overview = max(usable, key=source.overviews.__getitem__, default=None)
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
    shown = _warp(mask, placement, block, cv2.INTER_NEAREST, cv2.BORDER_CONSTANT) > 0
    small = shrink(rgb, *boxes.tolist())
    rgb = _warp(small, placement / boxes[:, None], block, cv2.INTER_LINEAR, cv2.BORDER_REPLICATE)
    return rgb, None if shown.all() else shown


def _warp(image: Any, placement: Points, block: PixelBounds, method: int, border: int) -> Any:
    # OpenCV counts from pixel middles. The nudge settles ties alike in files that adjoin.
    matrix = placement.copy()
    matrix[:, 2] += placement[:, :2].sum(axis=1) / 2 - 0.5 + 0.002 * (method == cv2.INTER_NEAREST)
    flags = method | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, matrix, block.shape[::-1], flags=flags, borderMode=border)


def _nothing(block: PixelBounds) -> tuple[Rgb, Mask]:
    return np.zeros((*block.shape, 3), np.uint8), np.zeros(block.shape, bool)


def _copy(imagery: Imagery, span: PixelBounds) -> tuple[Rgb, Mask | None]:
    inside = span.clipped(PixelBounds.of(imagery.source.shape))
    if inside == span:
        return imagery.read(span)
    return _sew(span, [] if inside.is_empty else [(inside, imagery.read(inside))])


def _in_quarters(imagery: Imagery, canvas: Canvas, block: PixelBounds) -> tuple[Rgb, Mask]:
    quarters = block.blocks(block.shape[0] // 2)
    return _sew(block, [(quarter, resample(imagery, canvas, quarter)) for quarter in quarters])


def _sew(
    whole: PixelBounds, parts: list[tuple[PixelBounds, tuple[Rgb, Mask | None]]]
) -> tuple[Rgb, Mask]:
    rgb, valid = _nothing(whole)
    for span, (part, shown) in parts:
        rgb[span.within(whole)] = part
        valid[span.within(whole)] = True if shown is None else shown
    return rgb, valid
