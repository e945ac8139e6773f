"""Making a crop look as if another sensor took it, on another day."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

LUMA = np.array([0.299, 0.587, 0.114])
CRUSHED_SHARE = 0.22


def augment_colour(rgb: Any, rng: np.random.Generator) -> NDArray[np.uint8]:
    if rng.random() < 0.08:
        rgb = cv2.GaussianBlur(rgb, (5, 5), rng.uniform(0.5, 1.2))
    elif rng.random() < 0.1:
        sharpness = rng.uniform(0.3, 1.2)
        rgb = cv2.addWeighted(rgb, 1 + sharpness, cv2.GaussianBlur(rgb, (3, 3), 0), -sharpness, 0)
    if rng.random() < 0.15:
        return np.asarray(rgb)
    saturation = 0.0 if rng.random() < 0.08 else rng.uniform(0.6, 1.45)
    rgb = cv2.transform(rgb, saturation * np.eye(3) + (1 - saturation) * LUMA)
    tint = rng.normal(0, 0.04, 3) * (saturation > 0)
    levels = np.linspace(0, 1, 256)[:, None] ** np.exp(rng.normal(0, 0.18) + tint / 2)
    levels *= np.exp(rng.normal(0, 0.2) + tint)
    veil = rng.uniform(0, 0.4) if rng.random() < 0.15 else rng.uniform(-0.12, 0.05)
    levels += veil * (0.8 - levels)
    if rng.random() < CRUSHED_SHARE:
        levels = _darken(levels, rgb[::8, ::8, 1], rng)
    levels[0] = 0  # no-data stays black
    return np.asarray(cv2.LUT(rgb, (levels.clip(0, 1) * 255).round().astype(np.uint8)[None]))


def _darken(levels: Any, greens: Any, rng: np.random.Generator) -> Any:
    """Make the ground nearly black, so that dark asphalt does not pass for water."""
    ground = (
        levels[int(np.quantile(greens[greens > 0], rng.uniform(0.2, 0.5))), 1]
        if greens.any()
        else 1
    )
    if not 0.1 < ground < 0.7:
        return levels
    curve = [0, rng.uniform(0.04, 0.16), rng.uniform(0.8, 1.2)]
    return np.interp(levels, [0, ground, rng.uniform(0.85, 1)], curve)
