"""A source as 8-bit colour, and which of its pixels are valid."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from itertools import islice
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from aerofield.errors import SceneError
from aerofield.tiling.grid import PixelBounds, Shape
from aerofield.tiling.raster.decoding.nodata import NoData
from aerofield.tiling.raster.decoding.rasterfile import RasterFile
from aerofield.tiling.raster.source import Raw, Source
from aerofield.tiling.raster.sparse import occupied_blocks
from aerofield.tiling.raster.stretch import SQUARE, Stretch, fit_stretch, to_squares

Rgb = NDArray[np.uint8]
"""(rows, cols, 3)."""
Mask = NDArray[np.bool_]
"""(rows, cols)."""

SAMPLE = 256
MAX_SAMPLES_TRIED, MAX_DAMAGED_SAMPLES = 20_000, 100
INFRARED_SHADES = 0.6
"""An alpha band is infrared if this fraction of what it shows is short of opaque."""
OVERVIEW_SAMPLES, OVERVIEW_LEVELS = 8, 20
"""An overview is compared with the image at so many places, and may be so many levels off."""


class Imagery:
    """Reads one source for many threads, with one stretch and one rule for no-data.

    Both are settled from samples, which are always taken at the same places.
    """

    def __init__(self, source: Source) -> None:
        self.source, self.file = source, RasterFile(source)
        self._colours = len(source.bands.indexes)
        self.alpha_is_mask = source.bands.alpha is not None and not self._alpha_is_infrared()
        self.nodata = NoData(self.file, self.alpha_is_mask)
        self._is_sound = cache(self._matches_full_size)
        if source.stretch or source.bands.palette:
            low, high = source.stretch or (0, 255)
            self.stretch = Stretch.even(low, high, self._colours)
        elif source.shared_stretch:
            self.stretch = source.shared_stretch
        else:
            samples = (self.colours_and_validity(raw) for _, raw in self._samples())
            self.stretch = stretch_from_samples(samples, source, source.shape)

    def read(self, span: PixelBounds, overview: int | None = None) -> tuple[Rgb, Mask | None]:
        """Return the colour in a span, and which pixels are valid (None if all are)."""
        raw = self.file.read(span, overview)
        return self._to_rgb(raw), self.nodata.valid(raw, span, overview)

    def colours_and_validity(self, raw: Raw) -> tuple[NDArray[Any], Mask]:
        """Return the colour bands as they are stored, and the pixels not declared no-data."""
        return raw.bands[: self._colours], ~self.nodata.declared(raw)

    def best_overview(self, reduction: float) -> int | None:
        """Return the coarsest overview, by its number, that reduces by at most this much.

        One that is empty, half built or of another image is never chosen.
        """
        factors = sorted(((f, n) for n, f in enumerate(self.source.overviews)), reverse=True)
        return next((n for factor, n in factors if factor <= reduction and self._is_sound(n)), None)

    def _to_rgb(self, raw: Raw) -> Rgb:
        if self.source.bands.palette:
            return self.source.bands.look_up(raw.bands[0])
        return self.stretch.apply(raw.bands[: self._colours])

    def _matches_full_size(self, overview: int) -> bool:
        extent = PixelBounds.of(self.file.shape(overview))
        scale = np.divide(extent.shape, self.source.shape)[::-1]
        for window, expected in self._thumbnails:
            span = PixelBounds.around(window.outline() * scale).clipped(extent)
            if not span.is_empty:
                try:
                    found = self._thumbnail(self.file.read(span, overview))
                except SceneError:
                    return False
                is_empty = expected[..., :3].any() and not found[..., :3].any()
                if is_empty or np.abs(found - expected).mean() > OVERVIEW_LEVELS:
                    return False
        return True

    @cached_property
    def _thumbnails(self) -> list[tuple[PixelBounds, NDArray[np.float32]]]:
        """Of samples that hold data, and of the last corner, where an interrupted build stops."""
        shown = (pair for pair in self._samples() if not self.nodata.declared(pair[1]).any())
        samples = list(islice(shown, OVERVIEW_SAMPLES))
        rows, cols = self.source.shape
        corner = PixelBounds(max(cols - SAMPLE, 0), max(rows - SAMPLE, 0), cols, rows)
        with suppress(SceneError):
            samples.append((corner, self.file.read(corner)))
        return [(window, self._thumbnail(raw)) for window, raw in samples]

    def _thumbnail(self, raw: Raw) -> NDArray[np.float32]:
        """The mean colour of each quarter (2, 2, 3), with no-data as black."""
        rgb = self._to_rgb(raw) * ~self.nodata.declared(raw)[..., None]
        return np.asarray(cv2.resize(rgb.astype(np.float32), (2, 2), interpolation=cv2.INTER_AREA))

    def _samples(self) -> Iterator[tuple[PixelBounds, Raw]]:
        windows = sample_windows(self.source.shape, occupied_blocks(self.source))
        for turn, window in enumerate(windows):
            try:
                yield window, self.file.read(window)
            except SceneError:
                # The scan reports the damage, if it lies where the scan has to go.
                if self.source.is_stream or self.source.is_online or turn > MAX_DAMAGED_SAMPLES:
                    raise

    def _alpha_is_infrared(self) -> bool:
        """A mask is clear or opaque nearly everywhere. Infrared is all shades."""
        shown = (raw.bands[-1] for _, raw in self._samples() if raw.bands[-1].any())
        if not (alphas := [alpha[alpha > 0] for alpha in islice(shown, 4)]):
            return False
        values = np.concatenate(alphas)
        return bool(np.mean(values < values.max()) > INFRARED_SHADES)


def sample_windows(
    shape: Shape, occupied: NDArray[np.int64] | None = None
) -> Iterator[PixelBounds]:
    """Yield windows of an image in an order that spreads them evenly, however few are taken.

    With ``occupied`` rectangles (n, 4), there is a window in the middle of each.
    """
    extent = PixelBounds.of(shape)
    across = math.ceil(extent.right / SAMPLE)
    count = across * math.ceil(extent.bottom / SAMPLE) if occupied is None else len(occupied)
    step = round(count * 0.618) or 1  # the golden ratio
    while math.gcd(step, count) > 1:
        step += 1
    for turn in range(min(count, MAX_SAMPLES_TRIED)):
        place = (count // 2 + turn * step) % count
        if occupied is None:
            x, y = place % across * SAMPLE, place // across * SAMPLE
        else:
            left, top, right, bottom = occupied[place].tolist()
            x, y = max(left, (left + right - SAMPLE) // 2), max(top, (top + bottom - SAMPLE) // 2)
        yield PixelBounds(x, y, x + SAMPLE, y + SAMPLE).clipped(extent)


def stretch_from_samples(
    samples: Iterable[tuple[NDArray[Any], Mask]], like: Source, shape: Shape
) -> Stretch:
    """Fit the stretch of an image of ``shape``, from as many samples as it takes.

    Each is bands (1 or 3, rows, cols) of the type that ``like`` has, with their valid pixels.
    """
    is_byte = like.dtype == "uint8"
    wanted = np.clip(math.prod(shape) / 4, 1 << 18, 1 << 20) if is_byte else 1 << 22
    found, pixels = [np.empty((0, len(like.bands.indexes), SQUARE, SQUARE), like.dtype)], 0
    for bands, valid in samples:
        found.append(to_squares(bands, valid))
        if (pixels := pixels + len(found[-1]) * SQUARE**2) >= wanted:
            break
    return fit_stretch(np.concatenate(found))
