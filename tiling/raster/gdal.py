"""Opening and reading rasters, so that damage is an error and never empty land."""

import logging
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader

from aerofield.errors import SceneError, error_summary

CACHE_BYTES = 96 << 20
SETTINGS = {
    "GDAL_HTTP_MAX_RETRY": 3,
    "GDAL_HTTP_RETRY_DELAY": 0.5,
    # Both of these shortcuts read a truncated file as if it were whole.
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": "NO",
    "GTIFF_DIRECT_IO": "NO",
}
# libjpeg only warns of damage, and fills in grey. Stray bytes in a camera's file do no harm.
DAMAGE = re.compile(r"JPEGLib:.*Corrupt|Corrupt JPEG data: (?!\d+ extraneous)|Premature end", re.I)

warnings.filterwarnings("ignore", category=NotGeoreferencedWarning, module="rasterio")


class _DamageWatch(logging.Handler):
    seen = threading.local()

    def emit(self, record: logging.LogRecord) -> None:
        if found := DAMAGE.search(message := record.getMessage()):
            self.seen.message = message[found.start() :]


logging.getLogger("rasterio").addHandler(_DamageWatch(logging.WARNING))


def is_remote(path: str) -> bool:
    """Whether GDAL finds it other than as a plain file: a URL, an archive, a subdataset."""
    return bool(re.match(r"/vsi|[A-Za-z][\w+]+:", path)) and not Path(path).exists()


def redact_url(text: str) -> str:
    """Drop passwords and signed queries from the URLs in a text."""
    return re.sub(r"(://)(?:[^/@\s]*@)?([^\s?]*)(?:\?[^\s'\"]*)?", r"\1\2", text)


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Turn whatever GDAL says against ``path`` into a SceneError."""
    _DamageWatch.seen.message = None
    try:
        with rasterio.Env(**SETTINGS):
            yield
        if _DamageWatch.seen.message:
            raise RasterioError(_DamageWatch.seen.message)
    except (RasterioError, CPLE_BaseError) as error:
        cause = error_summary(error)
        if "not recognized as" in cause:
            message = f"{path} is not an image that GDAL can read: give a GeoTIFF, PNG or JPEG"
        elif is_remote(path):
            message = f"Cannot read {path} ({cause}): check the address and try again"
        else:
            message = f"Cannot read {path} ({cause}): it is damaged or incomplete, so copy it again"
        raise SceneError(redact_url(message), path) from error


def open_raster(path: str, **options: Any) -> DatasetReader:
    if is_remote(path):
        with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="TRUE"):
            return rasterio.open(path, **options)
    try:
        Path(path).stat()
        if Path(path).is_file():
            Path(path).open("rb").close()
    except OSError as error:
        raise SceneError(f"Cannot open {path} ({error.strerror}): check the path", path) from error
    return rasterio.open(Path(path), **options)


def block_cache() -> rasterio.Env:
    """GDAL's cache would grow to a twentieth of the machine's memory, on blocks read only once."""
    return rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES)


def block_place(dataset: DatasetReader, band: int, row: int, col: int) -> tuple[int, int]:
    """The offset and size of a TIFF block in its file; zeros if it was never written."""
    offset, size = (
        int(dataset.get_tag_item(f"BLOCK_{item}_{col}_{row}", "TIFF", bidx=band) or 0)
        for item in ("OFFSET", "SIZE")
    )
    return offset, size
