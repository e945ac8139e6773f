"""A source's raw bands and mask, for many threads at once."""

import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
from rasterio.io import DatasetReader
from rasterio.windows import Window

from aerofield.errors import SceneError
from aerofield.tiling.grid import PixelBounds, Shape
from aerofield.tiling.raster.gdal import is_remote, open_raster, reading
from aerofield.tiling.raster.jpeg_tiles import JpegTiles
from aerofield.tiling.raster.source import Raw, Source
from aerofield.tiling.raster.spool import Spool

REMOTE_RETRY_SECONDS = (0.5, 2)


class RasterFile:
    def __init__(self, source: Source) -> None:
        self.source = source
        alpha = source.bands.alpha
        self._indexes = [*source.bands.indexes, *([alpha] if alpha else [])]
        self._handles = Handles(source.path)
        self._spool = Spool(source, len(self._indexes)) if source.is_striped else None
        self._jpeg = JpegTiles(source.path, self._handles.borrow) if source.has_jpeg_tiles else None

    def shape(self, overview: int | None) -> Shape:
        return (
            self.source.shape
            if overview is None
            else self._handles.borrow(lambda d: d.shape, overview)
        )

    def read(self, span: PixelBounds, overview: int | None = None) -> Raw:
        if self._spool and overview is None:
            return self._spool.read(span, self._decode)
        return self._decode(span, overview)

    def _decode(self, span: PixelBounds, overview: int | None = None) -> Raw:
        quick = self._jpeg.read(span) if self._jpeg and overview is None else None
        if quick is not None and self._indexes != [1, 2, 3]:
            quick = quick[np.subtract(self._indexes, 1)]
        if quick is not None and not self.source.has_mask:
            return Raw(quick, None)
        window = Window(span.left, span.top, *span.shape[::-1])

        def read(dataset: DatasetReader) -> Raw:
            bands = dataset.read(self._indexes, window=window) if quick is None else quick
            if not self.source.has_mask:
                return Raw(bands, None)
            return Raw(bands, dataset.read_masks(self._indexes[0], window=window))

        for pause in REMOTE_RETRY_SECONDS if is_remote(self.source.path) else ():
            try:
                return self._handles.borrow(read, overview)
            except SceneError:
                time.sleep(pause)
        return self._handles.borrow(read, overview)


class Handles:
    """A handle serves one thread, so each use borrows one."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._idle: dict[int | None, list[DatasetReader]] = defaultdict(list)

    def borrow(self, use: Callable[[DatasetReader], Any], overview: int | None = None) -> Any:
        with reading(self._path):
            try:
                dataset = self._idle[overview].pop()
            except IndexError:
                options = {} if overview is None else {"overview_level": overview}
                dataset = open_raster(self._path, **options)
            result = use(dataset)
        # Only after success: a handle that met damage may have cached it as pixels.
        self._idle[overview].append(dataset)
        return result
