"""A source's raw bands and mask, for many threads at once."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable
from typing import TypeVar

import numpy as np
from rasterio.io import DatasetReader
from rasterio.windows import Window

from aerofield.errors import SceneError
from aerofield.tiling.grid import PixelBounds, Shape
from aerofield.tiling.raster.decoding.jpeg_tiles import JpegTiles, simplejpeg
from aerofield.tiling.raster.decoding.spool import Spool
from aerofield.tiling.raster.gdal import forget_urls, open_raster, reading
from aerofield.tiling.raster.source import Raw, Source

Result = TypeVar("Result")

RETRY_SECONDS, MAX_SECONDS_TO_RETRY = 2, 30
"""A read is tried again after a pause, unless it took so long to fail."""
LAST_TRY = {
    "GDAL_HTTP_MAX_RETRY": "1",
    "GDAL_HTTP_RETRY_CODES": "400,403,410,429,500,502,503,504",
}


class RasterFile:
    """Reads a source's bands as they are stored, by the quickest way that its layout allows."""

    def __init__(self, source: Source) -> None:
        self.source = source
        alpha = source.bands.alpha
        self._indexes = [*source.bands.indexes, *([alpha] if alpha else [])]
        self._handles = Handles(source)
        self._spool = Spool(source, len(self._indexes)) if source.is_striped else None
        is_quick = source.has_jpeg_tiles and simplejpeg is not None
        self._jpeg = JpegTiles(source.path, self._handles.borrow) if is_quick else None
        self._shapes: dict[int | None, Shape] = {None: source.shape}
        self._retrying = threading.Lock()
        self._failure: str | None = None

    def shape(self, overview: int | None) -> Shape:
        """Return the rows and columns of an overview, by its number; with None, of the raster."""
        if overview not in self._shapes:
            self._shapes[overview] = self._handles.borrow(lambda dataset: dataset.shape, overview)
        return self._shapes[overview]

    def read(self, span: PixelBounds, overview: int | None = None) -> Raw:
        """Read a span that lies within the raster, or within an overview in its own pixels."""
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

        if self.source.is_online:
            return self._fetch(read, overview)
        return self._handles.borrow(read, overview)

    def _fetch(self, read: Callable[[DatasetReader], Raw], overview: int | None) -> Raw:
        """Read over the network. Once a read has failed for good, all others fail at once."""
        if self._failure is None:
            started = time.monotonic()
            try:
                return self._handles.borrow(read, overview)
            except SceneError as error:
                if time.monotonic() - started > MAX_SECONDS_TO_RETRY:
                    self._failure = str(error)
                self._retrying.acquire()
            try:  # one thread at a time, so that a dead server is not waited for by each in turn
                if self._failure is None:
                    return self._retry(read, overview)
            except SceneError as error:
                self._failure = str(error)
            finally:
                self._retrying.release()
        raise SceneError(self._failure, self.source.path)

    def _retry(self, read: Callable[[DatasetReader], Raw], overview: int | None) -> Raw:
        """GDAL repeats a read only after some statuses, and names a status only as it repeats."""
        time.sleep(RETRY_SECONDS)
        forget_urls()
        path = self.source.path
        options = {} if overview is None else {"overview_level": overview}
        with reading(path, is_online=True, **LAST_TRY), open_raster(path, **options) as dataset:
            return read(dataset)


class Handles:
    """A pool of open datasets of one raster. Each serves one thread at a time."""

    def __init__(self, source: Source) -> None:
        self._path, self._is_online = source.path, source.is_online
        self._idle: dict[int | None, list[DatasetReader]] = defaultdict(list)

    def borrow(self, use: Callable[[DatasetReader], Result], overview: int | None = None) -> Result:
        """Call ``use`` with an open dataset: of the raster, or of an overview by its number."""
        with reading(self._path, self._is_online):
            try:
                dataset = self._idle[overview].pop()
            except IndexError:
                options = {} if overview is None else {"overview_level": overview}
                dataset = open_raster(self._path, **options)
            result = use(dataset)
        # Only after success: a handle that met damage may have cached it as pixels.
        self._idle[overview].append(dataset)
        return result
