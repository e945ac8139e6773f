"""Opening and reading rasters, so that damage is an error and a dead server is no endless wait."""

import logging
import os
import re
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import rasterio
from rasterio._err import CPLE_BaseError  # rasterio raises these, but exports no name for them
from rasterio.env import get_gdal_config, getenv, hasenv, set_gdal_config
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader

from aerofield.errors import SceneError, error_summary
from aerofield.files import digest
from aerofield.tiling.raster.gdal.network import has_stalled, network_settings, sidecar_settings
from aerofield.tiling.raster.gdal.paths import NETWORK, is_remote, is_url, redact_url, sidecars

CACHE_BYTES = 96 << 20
SETTINGS = {"GDAL_PNG_WHOLE_IMAGE_OPTIM": "NO", "GTIFF_DIRECT_IO": "NO"}
"""Both of these shortcuts read a truncated file as if it were whole."""
DAMAGE = re.compile(
    r"JPEGLib:.*Corrupt.*|Corrupt JPEG data: (?!\d+ extraneous).*|Premature end.*"
    r"|Cannot parse tile data|Error while reading row",
    re.I,
)
"""What GDAL only logs, as it fills in grey or black. Stray bytes in a camera's file do no harm."""
HTTP_STATUS = re.compile(r"HTTP (?:response|error) code\b.*?: ([1-5]\d\d)\b")
WORLD_SIDE = 1 << 20
"""An MBTiles of more pixels a side may just claim the whole world, as many do."""

_this_thread = threading.local()


@contextmanager
def reading(path: str, is_online: bool = False, **defaults: str) -> Iterator[None]:
    """Apply our GDAL settings, and turn whatever GDAL says against ``path`` into a SceneError.

    ``is_online`` says that a local file, such as a VRT, refers to URLs.
    """
    _listen_to_gdal()
    started = time.monotonic()
    outer = getattr(_this_thread, "messages", None)
    messages: list[str] = []
    _this_thread.messages = messages
    try:
        with rasterio.Env(**SETTINGS | network_settings(**defaults)):
            for_url = sidecar_settings(path)
            with rasterio.Env(**for_url) if for_url else nullcontext():
                yield
        if damage := next(filter(None, map(DAMAGE.search, messages)), None):
            raise RasterioError(damage[0])
    except (RasterioError, CPLE_BaseError, UnicodeError) as error:
        # Not chained to a URL's error, since a traceback would show its signature.
        problem = _explain(path, error, messages, is_online or is_url(path), has_stalled(started))
        raise SceneError(problem, path) from (None if is_online or is_url(path) else error)
    finally:
        _this_thread.messages = outer


def _explain(
    path: str, error: Exception, messages: list[str], is_online: bool, was_slow: bool
) -> str:
    name, cause = redact_url(path), error_summary(error)
    if statuses := HTTP_STATUS.findall("\n".join([*messages, cause])):
        return (
            f"Cannot read {name} (HTTP status {statuses[-1]}): "
            "check the address and your access to it, and try again"
        )
    if isinstance(error, UnicodeError):
        return f"Cannot read {name}, since a name in it is not UTF-8: rename its files and folders"
    if "not recognized as" in cause and not is_online:
        return f"{name} is not an image that GDAL can read: give a GeoTIFF, PNG or JPEG"
    cause = _without_secrets(cause.replace(path, name), path)
    if is_online or NETWORK.search(cause):
        cause = "the server stopped answering" if was_slow else cause
        return f"Cannot read {name} ({cause}): check the address and the server, and try again"
    return f"Cannot read {name} ({cause}): it is damaged or incomplete, so copy it again"


def _without_secrets(message: str, path: str) -> str:
    """GDAL also names a dataset by whatever follows its last slash, which may be a signature."""
    if "?" in path and is_url(path):
        message = message.replace(path.rpartition("/")[2], "")
    return re.sub(r"\?[\w.%-]+=[^\s,]*", "", redact_url(message)).strip(" ,:")


@cache
def _listen_to_gdal() -> None:
    """Hear GDAL's messages, which rasterio gives only to its loggers, whatever their level.

    A handler or a filter would hear nothing once a level is raised or logging is disabled.
    """
    for name in ("rasterio._err", "rasterio._env"):
        logger: Any = logging.getLogger(name)
        logger.log = partial(_overhear, logger.log)
        logger.info = partial(logger.log, logging.INFO)  # as it logs GDAL's errors


def _overhear(log: Callable[..., None], level: int, text: str, *args: object, **more: Any) -> None:
    if (messages := getattr(_this_thread, "messages", None)) is None:
        return log(level, text, *args, **more)
    messages.append(text % args if args else text)
    return log(level, "%s", _without_secrets(messages[-1], ""), **more)


@contextmanager
def allow_no_georeference() -> Iterator[None]:
    """Silence rasterio's warning about an image with no georeference, during the block.

    Unlike ``warnings.catch_warnings``, several threads can use it at once.
    """
    filters: Any = warnings.filters
    entry = ("ignore", None, NotGeoreferencedWarning, None, 0)
    filters.insert(0, entry)
    try:
        yield
    finally:
        with suppress(ValueError):
            filters.remove(entry)


def open_raster(path: str, **options: Any) -> DatasetReader:
    """Open a file, a URL or a part of one. Call it inside :func:`reading`."""
    with allow_no_georeference():
        name = path if is_remote(path) else _checked_file(path)
        dataset = rasterio.open(name, **options)
        if dataset.driver == "MBTiles" and _claims_the_world(name):
            dataset.close()
            return rasterio.open(name, USE_BOUNDS="NO", **options)
        return dataset


def _claims_the_world(name: str | Path) -> bool:
    with rasterio.open(name) as full_size:
        return bool(max(full_size.shape) > WORLD_SIDE)


def _checked_file(path: str) -> Path:
    """A file that can be read, under a name that rasterio can take."""
    try:
        os.stat(path)
        if os.path.isfile(path):
            open(path, "rb").close()
        return _utf8_link(path) if re.search("[\udc80-\udcff]", path) else Path(path)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise SceneError(
            f"Cannot open {redact_url(path)} ({cause}): check the path", path
        ) from error


def _utf8_link(path: str) -> Path:
    """Link to a file and its sidecars under plain names: rasterio takes only UTF-8."""
    stem, suffix = os.path.splitext(path)
    plain = os.path.join(_links_folder().name, digest(os.path.abspath(stem)))
    for file in (path, *sidecars(path)):
        with suppress(FileExistsError):
            os.symlink(os.path.abspath(file), plain + redact_url(file.removeprefix(stem)))
    return Path(plain + redact_url(suffix))


@cache
def _links_folder() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(prefix="aerofield-")


def files_of(dataset: DatasetReader) -> tuple[str, ...]:
    """List the files that GDAL says belong to a dataset, under their real names."""
    links = _links_folder().name if _links_folder.cache_info().currsize else None
    return tuple(os.readlink(f) if os.path.dirname(f) == links else f for f in dataset.files)


class _CacheLimit:
    """GDAL has one cache for the process, so its users are counted, and the last restores it."""

    def __init__(self) -> None:
        self._lock, self._users, self._before = threading.Lock(), 0, 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._before = get_gdal_config("GDAL_CACHEMAX")
                if "GDAL_CACHEMAX" not in {*os.environ, *(getenv() if hasenv() else ())}:
                    set_gdal_config("GDAL_CACHEMAX", CACHE_BYTES)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                set_gdal_config("GDAL_CACHEMAX", self._before)


_cache_limit = _CacheLimit()


def block_cache() -> _CacheLimit:
    """Keep GDAL's block cache small during a ``with`` block, unless the user has sized it.

    It would grow to a twentieth of the machine's memory, on blocks that are read only once.
    """
    return _cache_limit


def block_place(dataset: DatasetReader, band: int, row: int, col: int) -> tuple[int, int]:
    """Return the offset and size in bytes of a TIFF block; zeros if it was never written."""
    offset, size = (
        int(dataset.get_tag_item(f"BLOCK_{item}_{col}_{row}", "TIFF", bidx=band) or 0)
        for item in ("OFFSET", "SIZE")
    )
    return offset, size
