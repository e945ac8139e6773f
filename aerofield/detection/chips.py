"""Close-ups: an object cut out, turned to lie level, and squeezed to fill a small square.

A frame is the ground that a close-up shows, as a box. A negative width mirrors it.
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

SIDE = 96
STRIDE = 32
"""The loupe's field has three cells a side, and only the middle one is read."""
REDUCTIONS = (1, 2, 4, 8)
MIDDLE = np.array([SIDE / 2, SIDE / 2, 0, 0, 0])
GREY, CONTRAST, GAINS = 112, 48, (0.7, 4)

Read = Callable[[PixelBounds, int], NDArray[np.uint8]]
"""Gives the pixels of a span, which is counted at the given reduction."""


def frames_around(boxes: Floats) -> Floats:
    """With the long side level. A slim object keeps some of the ground on each side."""
    frames = quarter_turned(boxes, boxes[:, WIDTH] > boxes[:, LENGTH])
    frames[:, LENGTH : WIDTH + 1] = 1.3 * frames[:, LENGTH : WIDTH + 1] + sizes(boxes)[:, None]
    return frames


def quarter_turned(boxes: Floats, turns: NDArray[Any]) -> Floats:
    """The same rectangles, with their fronts moved on by so many quarter turns."""
    turned = np.where((turns % 2 == 1)[:, None], boxes[:, [0, 1, WIDTH, LENGTH, ANGLE]], boxes)
    turned[:, ANGLE] += turns * np.pi / 2
    return turned


def to_chip(boxes: Floats, frames: Floats) -> Floats:
    """How each box looks in its frame's close-up.

    >>> to_chip(np.array([[10.0, 20, 100, 10, 0]]), np.array([[10.0, 20, 192, 48, 0]])).tolist()
    [[48.0, 48.0, 50.0, 20.0, 0.0]]
    """
    along, across = to_box_frame(frames, boxes[:, 0], boxes[:, 1])
    level = np.column_stack([along, across, boxes[:, 2:4], boxes[:, ANGLE] - frames[:, ANGLE]])
    return _squeezed(level, SIDE / frames[:, LENGTH : WIDTH + 1]) + MIDDLE


def from_chip(boxes: Floats, frames: Floats) -> Floats:
    level = _squeezed(boxes - MIDDLE, frames[:, LENGTH : WIDTH + 1] / SIDE)
    centres = from_box_frame(frames, level[:, 0], level[:, 1])
    return np.column_stack([centres, level[:, 2:4], level[:, ANGLE] + frames[:, ANGLE]])


def _squeezed(boxes: Floats, scales: Floats) -> Floats:
    """Squeezing skews a box. Keep its area, and the pair of sides that is nearer to level."""
    turns = np.round(boxes[:, ANGLE] / (np.pi / 2))
    level = quarter_turned(boxes, -turns)
    dx, dy = np.cos(level[:, ANGLE]) * scales[:, 0], np.sin(level[:, ANGLE]) * scales[:, 1]
    along = np.hypot(dx, dy)
    sides = level[:, 2:4] * np.column_stack([along, np.abs(scales.prod(axis=1)) / along])
    squeezed = np.column_stack([level[:, :2] * scales, sides, np.arctan2(dy, dx)])
    return quarter_turned(squeezed, turns * np.sign(scales[:, 1]))


def reductions_for(frames: Floats) -> Ints:
    """The coarsest copy of the imagery that has about as many pixels as each close-up."""
    shrinkage = np.sqrt(np.abs(frames[:, LENGTH] * frames[:, WIDTH])) / SIDE
    return np.take(REDUCTIONS, np.searchsorted(REDUCTIONS[1:], 1.3 * shrinkage))


def extract_chips(
    reads: Iterable[Read], frames: Floats, reductions: Ints
) -> Iterator[NDArray[np.uint8]]:
    """Each frame's close-up, from its own imagery."""
    quads = to_quads(frames) / reductions[:, None, None]
    front_left, _, back_right, back_left = quads.transpose(1, 0, 2)
    spans = np.hstack([np.floor(quads.min(axis=1)) - 1, np.ceil(quads.max(axis=1)) + 1])
    steps = np.stack([front_left - back_left, back_right - back_left], axis=2) / SIDE
    # OpenCV counts from pixel middles.
    matrices = np.dstack([steps, back_left - spans[:, :2] + steps.sum(axis=2) / 2 - 0.5])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    for read, span, reduction, matrix in zip(
        reads, spans.astype(int).tolist(), reductions.tolist(), matrices, strict=False
    ):
        rgb = read(PixelBounds(*span), reduction)
        yield np.asarray(cv2.warpAffine(rgb, matrix, (SIDE, SIDE), flags=flags))


def normalize_contrast(rgb: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """With the same brightness and contrast in haze, shadow or glare. No-data is left out."""
    greens = np.ascontiguousarray(rgb[::2, ::2, 1])
    mean, spread = (float(part[0, 0]) for part in cv2.meanStdDev(greens, mask=greens))
    gain = min(max(CONTRAST / (spread + 1e-3), GAINS[0]), GAINS[1])
    levels = ((np.arange(256) - mean) * gain + GREY).clip(0, 255).astype(np.uint8)
    levels[0] = 0
    return np.asarray(cv2.LUT(rgb, levels))
