"""Photometric augmentation: making a crop look as if another camera took it, on another day."""

import cv2
import numpy as np
from numpy.typing import NDArray

from aerofield.boxes import Floats

Rgb = NDArray[np.uint8]

LUMA = np.array([0.299, 0.587, 0.114])
"""The weights of red, green and blue in grey (ITU-R BT.601)."""
BLUR_PROBABILITY, SHARPEN_PROBABILITY = 0.08, 0.1
UNCHANGED_PROBABILITY = 0.15
GREY_PROBABILITY = 0.08
"""For panchromatic imagery."""
SATURATION = (0.6, 1.45)
TINT_STD, GAMMA_STD, GAIN_STD = 0.04, 0.18, 0.2
"""Of the logarithms."""
HAZE_PROBABILITY, HAZE, CLEAR_AIR, HAZE_LEVEL = 0.15, (0, 0.4), (-0.12, 0.05), 0.8
"""Haze pulls every level some of the way towards a light grey. Negative haze adds contrast."""
DARKEN_PROBABILITY = 0.22


def augment_colour(rgb: Rgb, rng: np.random.Generator) -> Rgb:
    """Jitter a crop's (rows, columns, 3) sharpness, saturation, tint, gamma, gain and haze.

    Black, which stands for no data, stays black.
    """
    rgb = _jitter_sharpness(rgb, rng)
    if rng.random() < UNCHANGED_PROBABILITY:
        return rgb
    saturation = 0.0 if rng.random() < GREY_PROBABILITY else rng.uniform(*SATURATION)
    mixed = cv2.transform(rgb, saturation * np.eye(3) + (1 - saturation) * LUMA)
    tint = rng.normal(0, TINT_STD, 3) * (saturation > 0)
    levels: Floats = np.linspace(0, 1, 256)[:, None] ** np.exp(rng.normal(0, GAMMA_STD) + tint / 2)
    levels *= np.exp(rng.normal(0, GAIN_STD) + tint)
    haze = rng.uniform(*(HAZE if rng.random() < HAZE_PROBABILITY else CLEAR_AIR))
    levels += haze * (HAZE_LEVEL - levels)
    if rng.random() < DARKEN_PROBABILITY:
        levels = _darken(levels, np.asarray(mixed[::8, ::8, 1], np.uint8), rng)
    levels[0] = 0
    table = (levels.clip(0, 1) * 255).round().astype(np.uint8)
    return np.asarray(cv2.LUT(mixed, table[None]), np.uint8)


def _jitter_sharpness(rgb: Rgb, rng: np.random.Generator) -> Rgb:
    if rng.random() < BLUR_PROBABILITY:
        return np.asarray(cv2.GaussianBlur(rgb, (5, 5), rng.uniform(0.5, 1.2)), np.uint8)
    if rng.random() < SHARPEN_PROBABILITY:
        amount, blurred = rng.uniform(0.3, 1.2), cv2.GaussianBlur(rgb, (3, 3), 0)
        return np.asarray(cv2.addWeighted(rgb, 1 + amount, blurred, -amount, 0), np.uint8)
    return rgb


def _darken(levels: Floats, greens: NDArray[np.uint8], rng: np.random.Generator) -> Floats:
    """Bend a tone curve (256, 3) to make the ground nearly black.

    Without such crops, dark asphalt passes for water.
    """
    if not greens.any():
        return levels
    ground = levels[int(np.quantile(greens[greens > 0], rng.uniform(0.2, 0.5))), 1]
    if not 0.1 < ground < 0.7:
        return levels
    curve = [0, rng.uniform(0.04, 0.16), rng.uniform(0.8, 1.2)]
    return np.asarray(np.interp(levels, [0, ground, rng.uniform(0.85, 1)], curve))
