"""A source as 8-bit colour, and which of its pixels are real."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from aerofield.errors import SceneError
from aerofield.tiling.grid import PixelBounds
from aerofield.tiling.raster.rasterfile import RasterFile
from aerofield.tiling.raster.source import Raw, Source
from aerofield.tiling.raster.sparse import occupied_blocks
from aerofield.tiling.raster.stretch import PATCH, Stretch, fit_stretch, to_patches

Rgb = NDArray[np.uint8]
Mask = NDArray[np.bool_]

SAMPLE = 256
MAX_SAMPLES_TRIED = 20_000
SPECK_METRES, SPECK_PIXELS = 6, 25
"""No-data narrower than this is a white roof or a black shadow that has the no-data value."""


class Imagery:
    """Samples the file once, always at the same places, to settle its stretch and alpha."""

    def __init__(self, source: Source) -> None:
        self.source, self.file = source, RasterFile(source)
        self._colours = len(source.bands.indexes)
        self.alpha_is_mask = source.bands.alpha is not None and not self._alpha_is_infrared()
        if source.stretch or source.bands.palette:
            low, high = source.stretch or (0, 255)
            self.stretch = Stretch.even(low, high, self._colours)
        else:
            self.stretch = fit_stretch(self._patches())

    def read(self, span: PixelBounds, overview: int | None = None) -> tuple[Rgb, Mask | None]:
        """Colour (rows, cols, 3), and which pixels are valid; None if all are."""
        raw = self.file.read(span, overview)
        valid = self._unmasked(raw)
        if (blank := self._blank(raw)) is not None and blank.any():
            if not blank.all():
                blank = self._blank_without_specks(span, overview)
            valid = ~blank if valid is None else valid & ~blank
        if palette := self.source.bands.palette:
            rgb = np.array(palette, np.uint8)[:, :3].take(raw.bands[0], axis=0, mode="clip")
        else:
            rgb = self.stretch.apply(raw.bands[: self._colours])
        return rgb, None if valid is None or valid.all() else valid

    def _unmasked(self, raw: Raw) -> Mask | None:
        masks = [] if raw.mask is None else [raw.mask]
        if self.alpha_is_mask:
            masks.append(raw.bands[-1])
        return np.logical_and.reduce([mask > 0 for mask in masks]) if masks else None

    def _blank(self, raw: Raw) -> Any:
        """Where the values themselves say that there is no data; None if they cannot."""
        bands, nodata = raw.bands[: self._colours], self.source.nodata
        blank = None if nodata is None else (bands == nodata).all(axis=0)
        if bands.dtype.kind == "f":
            blank = ~np.isfinite(bands).all(axis=0) | (False if blank is None else blank)
        return blank

    def _blank_without_specks(self, span: PixelBounds, overview: int | None) -> Mask:
        shape, gsd = self.file.shape(overview), self.source.gsd
        speck = (SPECK_METRES / gsd if gsd else SPECK_PIXELS) * shape[0] / self.source.shape[0]
        side = int(np.clip(speck, 5, 200)) | 1
        wider = span.padded(side).clipped(PixelBounds.of(shape))
        blank = self._blank(self.file.read(wider, overview)).view(np.uint8)
        opened = cv2.morphologyEx(blank, cv2.MORPH_OPEN, np.ones((side, side), np.uint8))
        return opened[span.within(wider)] > 0

    def _samples(self) -> Iterator[Raw]:
        """Windows in an order that spreads them evenly, however few are taken."""
        extent = PixelBounds.of(self.source.shape)
        occupied = occupied_blocks(self.source)
        across = -(-extent.right // SAMPLE)
        count = across * -(-extent.bottom // SAMPLE) if occupied is None else len(occupied)
        step = round(count * 0.618) or 1
        while math.gcd(step, count) > 1:
            step += 1
        for turn in range(min(count, MAX_SAMPLES_TRIED)):
            place = (count // 2 + turn * step) % count
            if occupied is None:
                x, y = place % across * SAMPLE, place // across * SAMPLE
            else:
                left, top, right, bottom = occupied[place].tolist()
                x, y = (
                    max(left, (left + right - SAMPLE) // 2),
                    max(top, (top + bottom - SAMPLE) // 2),
                )
            try:
                yield self.file.read(PixelBounds(x, y, x + SAMPLE, y + SAMPLE).clipped(extent))
            except SceneError:
                # The scan reports the damage, if it lies where the scan has to go.
                if self.source.is_stream or turn > 100:
                    raise

    def _alpha_is_infrared(self) -> bool:
        """A mask is clear or opaque nearly everywhere. Infrared is all shades."""
        shown = (raw.bands[-1] for raw in self._samples() if raw.bands[-1].any())
        if not (alphas := [alpha[alpha > 0] for alpha in islice(shown, 4)]):
            return False
        values = np.concatenate(alphas)
        return bool(np.mean(values < values.max()) > 0.6)

    def _patches(self) -> NDArray[Any]:
        is_byte = self.source.dtype == "uint8"
        wanted = np.clip(np.prod(self.source.shape) / 4, 1 << 18, 1 << 20) if is_byte else 1 << 22
        found, pixels = [np.empty((0, self._colours, PATCH, PATCH), self.source.dtype)], 0
        for raw in self._samples():
            valid, blank = self._unmasked(raw), self._blank(raw)
            valid = np.ones(raw.bands.shape[1:], bool) if valid is None else valid
            valid = valid if blank is None else valid & ~blank
            found.append(to_patches(raw.bands[: self._colours], valid))
            if (pixels := pixels + len(found[-1]) * PATCH**2) >= wanted:
                break
        return np.concatenate(found)
