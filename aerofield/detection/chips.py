"""Chips for the loupe: an object cut out, rotated to lie level, and scaled to fill a square.

A frame is the ground that a chip shows, as a box. A negative width mirrors it.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from aerofield.boxes import (
    ANGLE,
    LENGTH,
    WIDTH,
    Floats,
    Ints,
    from_box_frame,
    sizes,
    to_box_frame,
    to_quads,
)
from aerofield.tiling.grid import PixelBounds
from aerofield.tiling.warp import warp

SIDE = 96
"""A chip's side in pixels."""
MAX_LENGTH = 320
"""The longest object that gets a chip, in its pass's pixels."""
MAX_REACH = 2 * MAX_LENGTH
"""No chip shows ground that is further than this from its object's peak."""
STRIDE = 32
"""The loupe's field has three cells a side, and only the middle one is read."""
REDUCTIONS = (1, 2, 4, 8)
MIDDLE = np.array([SIDE / 2, SIDE / 2, 0, 0, 0])
MEAN, STD, GAINS = 112, 48, (0.7, 4)
"""What a chip's levels are normalised to, and the limits of the gain that does it."""
FRAME_SCALE = 1.3
"""A frame's side is this many times its object's, plus the object's size for context."""
MAX_UPSCALING = 1.3
"""A chip may be enlarged this much from a reduced copy, rather than read from a finer one."""

Read = Callable[[PixelBounds, int], NDArray[np.uint8]]
"""Reads the RGB pixels in some bounds, which count pixels at the given reduction."""


def frames_around(boxes: Floats) -> Floats:
    """Return the frame (n, 5) of each box (n, 5), with the long side level."""
    frames = quarter_turned(boxes, boxes[:, WIDTH] > boxes[:, LENGTH])
    frames[:, LENGTH : WIDTH + 1] = (
        FRAME_SCALE * frames[:, LENGTH : WIDTH + 1] + sizes(boxes)[:, None]
    )
    return frames


def quarter_turned(boxes: Floats, turns: NDArray[Any]) -> Floats:
    """Return the same rectangles, with their fronts moved on by (n,) quarter turns."""
    turned = np.where((turns % 2 == 1)[:, None], boxes[:, [0, 1, WIDTH, LENGTH, ANGLE]], boxes)
    turned[:, ANGLE] += turns * np.pi / 2
    return turned


def to_chip(boxes: Floats, frames: Floats) -> Floats:
    """Transform each box from the imagery's pixels to those of its frame's chip.

    >>> to_chip(np.array([[10.0, 20, 100, 10, 0]]), np.array([[10.0, 20, 192, 48, 0]])).tolist()
    [[48.0, 48.0, 50.0, 20.0, 0.0]]
    """
    along, across = to_box_frame(frames, boxes[:, 0], boxes[:, 1])
    level = np.column_stack([along, across, boxes[:, 2:4], boxes[:, ANGLE] - frames[:, ANGLE]])
    return _scale_boxes(level, SIDE / frames[:, LENGTH : WIDTH + 1]) + MIDDLE


def from_chip(boxes: Floats, frames: Floats) -> Floats:
    """Transform each box from its chip's pixels to the imagery's: the inverse of `to_chip`."""
    level = _scale_boxes(boxes - MIDDLE, frames[:, LENGTH : WIDTH + 1] / SIDE)
    centres = from_box_frame(frames, level[:, 0], level[:, 1])
    return np.column_stack([centres, level[:, 2:4], level[:, ANGLE] + frames[:, ANGLE]])


def _scale_boxes(boxes: Floats, scales: Floats) -> Floats:
    """Scale boxes by (n, 2) factors in x and y.

    That skews a box, so the result keeps its area, and the pair of sides that is nearer to level.
    """
    turns = np.round(boxes[:, ANGLE] / (np.pi / 2))
    level = quarter_turned(boxes, -turns)
    dx, dy = np.cos(level[:, ANGLE]) * scales[:, 0], np.sin(level[:, ANGLE]) * scales[:, 1]
    along = np.hypot(dx, dy)
    sides = level[:, 2:4] * np.column_stack([along, np.abs(scales.prod(axis=1)) / along])
    scaled = np.column_stack([level[:, :2] * scales, sides, np.arctan2(dy, dx)])
    return quarter_turned(scaled, turns * np.sign(scales[:, 1]))


def reductions_for(frames: Floats) -> Ints:
    """Choose the coarsest copy of the imagery that has about as many pixels as each chip."""
    shrinkage = np.sqrt(np.abs(frames[:, LENGTH] * frames[:, WIDTH])) / SIDE
    return np.take(REDUCTIONS, np.searchsorted(REDUCTIONS[1:], MAX_UPSCALING * shrinkage))


def extract_chips(
    reads: Iterable[Read], frames: Floats, reductions: Ints
) -> Iterator[NDArray[np.uint8]]:
    """Yield each frame's chip (SIDE, SIDE, 3), cut from the imagery that its own reader reads."""
    quads = to_quads(frames) / reductions[:, None, None]
    front_left, _, back_right, back_left = quads.transpose(1, 0, 2)
    windows = np.hstack([np.floor(quads.min(axis=1)) - 1, np.ceil(quads.max(axis=1)) + 1])
    steps = np.stack([front_left - back_left, back_right - back_left], axis=2) / SIDE
    matrices = np.dstack([steps, back_left - windows[:, :2]])
    for read, window, reduction, matrix in zip(
        reads, windows.astype(int).tolist(), reductions.tolist(), matrices, strict=False
    ):
        rgb = read(PixelBounds(*window), reduction)
        yield warp(rgb, matrix, (SIDE, SIDE))


def normalize_contrast(rgb: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Even out a chip's brightness and contrast, as in haze or shadow. No-data is left out."""
    greens = np.ascontiguousarray(rgb[::2, ::2, 1])
    mean, std = (float(part[0, 0]) for part in cv2.meanStdDev(greens, mask=greens))
    gain = min(max(STD / (std + 1e-3), GAINS[0]), GAINS[1])
    levels = ((np.arange(256) - mean) * gain + MEAN).clip(0, 255).astype(np.uint8)
    levels[0] = 0
    return np.asarray(cv2.LUT(rgb, levels))
