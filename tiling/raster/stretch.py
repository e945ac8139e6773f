"""The contrast stretch: from a sensor's numbers to 8-bit colour."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

SQUARE = 16
"""Samples are judged in squares of this many pixels a side."""
OPENCV_TYPES = ("uint8", "uint16", "int16", "float32")
DARK_WHITE, HAZY_BLACK = 110, 85
"""8-bit imagery is left alone unless its land is darker, or its shadows paler, than this."""
MAX_BYTE_GAIN = 3
MID_GREY = 0.3
"""Gamma lifts the land's median to this fraction of white, but never falls below MIN_GAMMA."""
MIN_GAMMA = 0.6
BLACK_QUANTILE, WHITE_QUANTILE = 0.01, 0.97
"""Of the squares' darkest and brightest pixels."""
USUAL_QUANTILE, CLOUD_FACTOR = 0.6, 2.5
"""A square is cloud or glare if its peak is so many times the land's usual one."""
FOOTROOM = 0.04
"""Shadows stay this far above black, which means no-data."""
LAND_GROWTH = (1.35, 2, 5, 7)
"""From a step of 1 px to one of 8, differences grow 1-fold in noise, and 8-fold on a slope."""
BYTE_SHADOW, BYTE_SPREAD = 20, 200
"""Where mended 8-bit imagery has its shadows, and how many levels its land then spans."""


@dataclass(frozen=True)
class Stretch:
    """A linear stretch: for each band, the values that become black and white; then a gamma."""

    lows: tuple[float, ...]
    highs: tuple[float, ...]
    gamma: float = 1.0

    @classmethod
    def even(cls, low: float, high: float, bands: int) -> "Stretch":
        """Make a stretch that is the same in all bands."""
        return cls((low,) * bands, (high,) * bands)

    def __str__(self) -> str:
        ranges = (
            f"{low:.5g} to {high:.5g}" for low, high in zip(self.lows, self.highs, strict=True)
        )
        gamma = f", gamma {self.gamma:.2f}" if self.gamma != 1 else ""
        return ", ".join(dict.fromkeys(ranges)) + gamma

    def apply(self, bands: NDArray[Any]) -> NDArray[np.uint8]:
        """Convert bands (1 or 3, rows, cols) of any type to RGB (rows, cols, 3)."""
        if bands.dtype == np.uint8 and self == UNSTRETCHED and bands.strides[0] == 1:
            return np.ascontiguousarray(bands.transpose(1, 2, 0))  # as the JPEG decoder left it
        channels = list(map(_to_bytes, bands, self.lows, self.highs))
        rgb = cv2.merge(channels * (3 // len(channels)))
        if self.gamma != 1:
            rgb = cv2.LUT(
                rgb, (np.linspace(0, 1, 256) ** self.gamma * 255).round().astype(np.uint8)
            )
        return np.asarray(rgb, np.uint8)


UNSTRETCHED = Stretch.even(0, 255, 3)


def _to_bytes(band: NDArray[Any], low: float, high: float) -> Any:
    if band.dtype == np.uint8 and (low, high) == (0, 255):
        return band
    if band.dtype.kind == "f" or band.dtype.name not in OPENCV_TYPES:
        band = np.fmin(np.fmax(band, low), high).astype(np.float32)
    gain = 255 / (high - low)
    return cv2.addWeighted(band, gain, band, 0, -low * gain, dtype=cv2.CV_8U)


def to_squares(bands: NDArray[Any], valid: NDArray[np.bool_]) -> NDArray[Any]:
    """Cut a sample (bands, rows, cols) into wholly valid squares: (n, bands, SQUARE, SQUARE)."""
    rows, cols = (side // SQUARE for side in valid.shape)
    whole = np.s_[..., : rows * SQUARE, : cols * SQUARE]
    is_valid = valid[whole].reshape(rows, SQUARE, cols, SQUARE).all(axis=(1, 3))
    squares = bands[whole].reshape(len(bands), rows, SQUARE, cols, SQUARE)
    return squares.transpose(1, 3, 0, 2, 4)[is_valid]


def fit_stretch(squares: NDArray[Any]) -> Stretch:
    """Fit a percentile stretch to the land among squares (n, bands, SQUARE, SQUARE).

    Cloud is bright and sea is dark, but both are smooth, so squares are weighted by their texture.
    """
    count, is_byte = squares.shape[1], squares.dtype == np.uint8
    lines = squares[:, :, :: 8 if is_byte else 4].astype(np.float32)
    grey = lines.mean(axis=1)
    varies = ~_touch_fill(grey)
    if not varies.any():
        top = float(grey.max(initial=0)) or 1
        return Stretch.even(0, 255 if is_byte else top, count)
    lines, grey = lines[varies], grey[varies]
    black, peaks = np.quantile(grey.min(axis=(1, 2)), BLACK_QUANTILE), grey.max(axis=(1, 2))
    weights = _landness(grey, peaks - black)
    usual_peak = _weighted_quantile(peaks, weights, USUAL_QUANTILE)
    is_land = peaks <= black + CLOUD_FACTOR * (usual_peak - black)
    land, weights = lines[is_land].reshape(is_land.sum(), count, -1), weights[is_land]
    lows = np.quantile(land.min(axis=2), BLACK_QUANTILE, axis=0)
    highs = np.array(
        [_weighted_quantile(band, weights, WHITE_QUANTILE) for band in land.max(axis=2).T]
    )
    if is_byte:
        return _gentle_stretch(float(lows.min()), float(highs.max()), count)
    highs = np.where(highs > lows, highs, lows + np.ptp(grey))
    lows -= FOOTROOM * (highs - lows)
    middle = _weighted_quantile(((land.mean(axis=2) - lows) / (highs - lows)).mean(1), weights, 0.5)
    gamma = np.clip(np.log(MID_GREY) / np.log(np.clip(middle, 0.01, MID_GREY)), MIN_GAMMA, 1)
    return Stretch(tuple(lows.tolist()), tuple(highs.tolist()), round(float(gamma), 2))


def _touch_fill(grey: NDArray[Any]) -> NDArray[np.bool_]:
    """Flat squares, and any with a pixel of a flat extreme: an undeclared collar, or glare."""
    lows, highs = grey.min(axis=(1, 2)), grey.max(axis=(1, 2))
    touches = flat = lows == highs
    for values, extreme in ((lows, lows.min(initial=np.inf)), (highs, highs.max(initial=-np.inf))):
        if (values[flat] == extreme).any():
            touches = touches | (values == extreme)
    return np.asarray(touches)


def _landness(grey: NDArray[Any], brightness: NDArray[Any]) -> NDArray[Any]:
    """Land is rough for its brightness, in a way that is neither mere noise nor a slope."""
    near, far = (_roughness(grey, lag) for lag in (1, SQUARE // 2))
    growth = far / np.maximum(near, 1e-20)
    pattern = np.interp(growth, LAND_GROWTH, [0.002, 1, 1, 0.002])
    return pattern * near * np.minimum(near / np.maximum(brightness, 1e-20), 0.1) ** 2 + 1e-30


def _roughness(grey: NDArray[Any], lag: int) -> NDArray[Any]:
    steps = np.abs(grey[:, :, lag:] - grey[:, :, :-lag]).reshape(len(grey), -1)
    # A quantile, not the mean: one sharp cloud edge does not make a square rough.
    return np.sort(steps, axis=1)[:, steps.shape[1] * 3 // 4]


def _gentle_stretch(low: float, high: float, bands: int) -> Stretch:
    """8-bit imagery has been made to look right, so only plain darkness or haze is undone."""
    if high >= DARK_WHITE and low <= HAZY_BLACK:
        return Stretch.even(0, 255, bands)
    gain = min(max(BYTE_SPREAD / max(high - low, 1), 1), MAX_BYTE_GAIN)
    black = max(low - BYTE_SHADOW / gain, 0)
    return Stretch.even(round(black), round(black + 255 / gain), bands)


def _weighted_quantile(values: NDArray[Any], weights: NDArray[Any], fraction: float) -> float:
    return float(
        np.quantile(values, fraction, weights=weights.astype(float), method="inverted_cdf")
    )
