"""GDAL's settings for URLs, so that a dead server fails its scene within minutes."""

import os
import re
import time
from functools import lru_cache

import rasterio
from rasterio.env import get_gdal_config
from rasterio.errors import RasterioIOError

from aerofield.tiling.raster.gdal import vsi
from aerofield.tiling.raster.gdal.paths import is_url, underlying_file, world_file_suffix

DEFAULTS = {
    "GDAL_HTTP_MAX_RETRY": "3",
    "GDAL_HTTP_RETRY_DELAY": "0.5",
    "GDAL_HTTP_CONNECTTIMEOUT": "10",
    # A request ends once it has been under so many bytes a second for so many seconds.
    "GDAL_HTTP_LOW_SPEED_LIMIT": "256",
    "GDAL_HTTP_LOW_SPEED_TIME": "15",
}
HTTP_TIFF = re.compile(r"(/vsicurl/)?(https?://.*\.(tiff?|jp2))", re.I)


def network_settings(**defaults: str) -> dict[str, str]:
    """Return our timeouts and retries, and these other defaults. The user's own settings win."""
    # Theirs are returned too: what is seen here may be another thread's, and about to be cleared.
    return {
        name: get_gdal_config(name, normalize=False) or default
        for name, default in (DEFAULTS | defaults).items()
    }


def sidecar_settings(path: str) -> dict[str, str]:
    """Return the settings that keep GDAL from listing a URL's folder, or seeking absent sidecars.

    It tries some forty names, and would wait for each of them on a server that has stalled.
    """
    if not is_url(path):
        return {}
    is_signed = "?" in path and underlying_file(path) == path  # a signature fits only one file
    image = HTTP_TIFF.fullmatch(path) if underlying_file(path) == path else None
    with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="TRUE"):
        is_alone = is_signed or (image and not _may_have_sidecars(f"/vsicurl/{image[2]}"))
    return {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR" if is_alone else "TRUE"}


def has_stalled(started: float) -> bool:
    """Tell whether a request that began at this ``time.monotonic()`` has outlasted our patience."""
    patience = network_settings()["GDAL_HTTP_LOW_SPEED_TIME"]
    return patience.isdecimal() and 0 < int(patience) <= time.monotonic() - started


def forget_urls() -> None:
    """Forget what servers have answered, which GDAL otherwise keeps for the life of the process."""
    _may_have_sidecars.cache_clear()
    vsi.clear_url_cache()


@lru_cache(4096)
def _may_have_sidecars(path: str) -> bool:
    stem = os.path.splitext(path)[0]
    names = [path + ending for ending in (".aux.xml", ".ovr", ".msk")]
    endings = world_file_suffix(path), ".wld", ".prj", ".RPB", "_rpc.txt", "_RPC.TXT"
    names += [stem + (end.upper() if path[-3:].isupper() else end) for end in endings]
    return not _exists(path) or any(map(_exists, names))


def _exists(path: str) -> bool:
    started = time.monotonic()
    if vsi.read_start(path, 0) is not None:
        return True
    if has_stalled(started):
        vsi.clear_url_cache()  # or it would count as absent from now on
        raise RasterioIOError("no answer")
    return False
