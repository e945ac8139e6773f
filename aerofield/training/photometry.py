"""Making a crop look as if another sensor took it, on another day."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

LUMA = np.array([0.299, 0.587, 0.114])


def vary_photometry(rgb: Any, rng: np.random.Generator) -> NDArray[np.uint8]:
    if rng.random() < 0.12:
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
    levels[0] = 0  # no-data stays black
    return np.asarray(cv2.LUT(rgb, (levels.clip(0, 1) * 255).round().astype(np.uint8)[None]))
