"""A store of decoded rows, so that a striped file is decoded only once."""

import errno
import math
import shutil
import tempfile
import threading
import weakref
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aerofield.errors import SceneError
from aerofield.tiling.grid import PixelBounds
from aerofield.tiling.raster.gdal import redact_url
from aerofield.tiling.raster.source import Raw, Source

SPOOL_ROWS, CHUNK_BYTES = 128, 32 << 20
"""The most that is decoded at once, unless one strip is more."""
SPOOL_MEMORY_BYTES = 48 << 20


class Spool:
    """Holds a source's decoded rows: in memory if they are few, else in a temporary file."""

    def __init__(self, source: Source, bands: int) -> None:
        self._source = source
        self._shape = (bands + source.has_mask, *source.shape)
        self._dtype = np.dtype(source.dtype)
        row_bytes = self._shape[0] * source.shape[1] * self._dtype.itemsize
        rows = min(SPOOL_ROWS, CHUNK_BYTES / row_bytes)
        self._rows = math.ceil(rows / source.block_shape[0]) * source.block_shape[0]
        self._done: set[int] = set()
        self._locks: dict[int, threading.Lock] = defaultdict(threading.Lock)
        self._memory = None
        if (size := row_bytes * source.shape[0]) <= SPOOL_MEMORY_BYTES:
            self._memory = np.empty(self._shape, self._dtype)
        else:
            try:
                if size > shutil.disk_usage(tempfile.gettempdir()).free:
                    raise OSError(errno.ENOSPC, "it would not fit")
                self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                weakref.finalize(self, self._file.close)
                self._file.truncate(size)
            except OSError as error:
                raise self._no_room() from error
            self._file_lock = threading.Lock()

    def read(self, span: PixelBounds, decode: Callable[[PixelBounds], Raw]) -> Raw:
        """Return a window, calling ``decode`` for whole rows that are not yet held."""
        first = 0 if self._source.is_stream else span.top // self._rows
        last = math.ceil(span.bottom / self._rows)
        wanted = [chunk for chunk in range(first, last) if chunk not in self._done]
        # First the rows that no other thread is at, so that all threads decode.
        for waits in (True,) if self._source.is_stream else (False, True):
            for chunk in wanted:
                self._fill(chunk, decode, waits)
        planes = np.array(self._planes()[:, *span.within(PixelBounds.of(self._source.shape))])
        return Raw(planes[:-1], planes[-1]) if self._source.has_mask else Raw(planes, None)

    def _planes(self) -> NDArray[Any]:
        if self._memory is not None:
            return self._memory
        # Mapped afresh for each read, so that the pages do not stay in this process's memory.
        with self._file_lock:
            return np.memmap(self._file, self._dtype, "r", shape=self._shape)

    def _fill(self, chunk: int, decode: Callable[[PixelBounds], Raw], waits: bool) -> None:
        if not self._locks[chunk].acquire(blocking=waits):
            return
        try:
            if chunk not in self._done:
                _, height, width = self._shape
                top = chunk * self._rows
                bands, mask = decode(PixelBounds(0, top, width, min(top + self._rows, height)))
                masks = [] if mask is None else [(mask > 0).astype(self._dtype)]
                for plane, rows in enumerate([*bands, *masks]):
                    self._store(plane, top, rows)
                self._done.add(chunk)
        finally:
            self._locks[chunk].release()

    def _store(self, plane: int, top: int, rows: NDArray[Any]) -> None:
        if self._memory is not None:
            self._memory[plane, top : top + len(rows)] = rows
            return
        try:
            with self._file_lock:
                self._file.seek((plane * self._shape[1] + top) * rows[0].nbytes)
                rows.tofile(self._file)
        except OSError as error:
            raise self._no_room() from error

    def _no_room(self) -> SceneError:
        size = math.prod(self._shape) * self._dtype.itemsize
        return SceneError(
            f"No room in the temporary folder to unpack {redact_url(self._source.path)} "
            f"({size / 1e9:,.1f} GB): set TMPDIR to a larger disk, or make it a tiled GeoTIFF",
            self._source.path,
        )
