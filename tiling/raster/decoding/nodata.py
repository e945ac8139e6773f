"""Which pixels hold no data: by a mask, an alpha band, a no-data value, NaN or a collar."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from aerofield.tiling.grid import PixelBounds
from aerofield.tiling.raster.decoding.collar import (
    Collar,
    Mask,
    edge_samples,
    in_all_bands,
    open_mask,
)
from aerofield.tiling.raster.decoding.rasterfile import RasterFile
from aerofield.tiling.raster.source import Raw

SPECK_METRES, SPECK_PIXELS = 6, 25
"""No-data narrower than this is a white roof or a black shadow that has the no-data value."""
MASK_SPECK_PIXELS = 7
"""A mask's holes narrower than this are noise, such as flagged pixels, and hide no object."""


class NoData:
    """Finds the valid pixels of one raster. A pixel's answer is the same in any window."""

    def __init__(self, file: RasterFile, alpha_is_mask: bool) -> None:
        self._file, self._source, self._alpha_is_mask = file, file.source, alpha_is_mask

    def valid(self, raw: Raw, span: PixelBounds, overview: int | None) -> Mask | None:
        """Return the valid pixels (rows, cols) of ``raw``, read at ``span``; None if all are."""
        parts = [
            self._without_specks(self._masked, MASK_SPECK_PIXELS, raw, span, overview),
            self._without_specks(self._blank, self._speck_side(overview), raw, span, overview),
            *(collar.find(span, overview) for collar in self.collars),
        ]
        hidden = [part for part in parts if part is not None and part.any()]
        return ~np.logical_or.reduce(hidden) if hidden else None

    def declared(self, raw: Raw) -> Mask:
        """Return every pixel (rows, cols) that the file marks as no-data, specks included."""
        parts = [part for part in (self._masked(raw), self._blank(raw)) if part is not None]
        return np.logical_or.reduce(parts) if parts else np.zeros(raw.bands.shape[1:], bool)

    @cached_property
    def collars(self) -> list[Collar]:
        """The fills that run along the raster's edge, and that no tag accounts for exactly."""
        source, stated = self._source, self._source.is_nodata_stated
        collars = [
            Collar(self._file, fill)
            for fill in ([source.nodata] if stated else _usual_fills(self._file))
            if fill is not None
        ]
        # Lossy compression smears even a declared value.
        hidden = self._masked if source.is_lossy or stated else self.declared
        samples = [(line, raw, hidden(raw)) for line, raw in edge_samples(self._file)]
        return [collar for collar in collars if any(collar.runs_along(*each) for each in samples)]

    def _masked(self, raw: Raw) -> Mask | None:
        masks = [] if raw.mask is None else [raw.mask]
        if self._alpha_is_mask:
            masks.append(raw.bands[-1])
        return ~np.logical_and.reduce([mask > 0 for mask in masks]) if masks else None

    def _blank(self, raw: Raw) -> Mask | None:
        """Where the values themselves say that there is no data; None if they cannot."""
        bands, nodata = raw.bands[: len(self._source.bands.indexes)], self._source.nodata
        blank = None
        if isinstance(nodata, tuple):
            blank = in_all_bands(bands == np.reshape(nodata, (-1, 1, 1)))
        elif nodata is not None:
            blank = in_all_bands(bands == nodata)
        if bands.dtype.kind == "f":
            blank = ~in_all_bands(np.isfinite(bands)) | (False if blank is None else blank)
        return blank

    def _speck_side(self, overview: int | None) -> int:
        full_size = SPECK_METRES / self._source.gsd if self._source.gsd else SPECK_PIXELS
        side = full_size * self._file.shape(overview)[0] / self._source.shape[0]
        return int(min(max(side, 5), 200)) | 1

    def _without_specks(
        self,
        test: Callable[[Raw], Mask | None],
        side: int,
        raw: Raw,
        span: PixelBounds,
        overview: int | None,
    ) -> Mask | None:
        """The pixels that ``test`` marks, after a morphological opening by a square."""
        if (found := test(raw)) is None or not found.any() or found.all():
            return found
        wider = span.padded(side).clipped(PixelBounds.of(self._file.shape(overview)))
        return open_mask(np.asarray(test(self._file.read(wider, overview))), side)[
            span.within(wider)
        ]


def _usual_fills(file: RasterFile) -> list[float]:
    """Black, white, and what programs write for nothing."""
    dtype = np.dtype(file.source.dtype)
    if dtype == np.uint8:
        return [0, 255]
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    return [fill for fill in {0, -9999, limits.min, limits.max} if fill >= limits.min]
