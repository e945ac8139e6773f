"""Using GDAL safely: its paths, its errors, its caches and its network access."""

from aerofield.tiling.raster.gdal.access import (
    allow_no_georeference,
    block_cache,
    block_place,
    open_raster,
    reading,
)
from aerofield.tiling.raster.gdal.network import forget_urls
from aerofield.tiling.raster.gdal.paths import is_remote, is_url, redact_url

__all__ = [
    "allow_no_georeference",
    "block_cache",
    "block_place",
    "forget_urls",
    "is_remote",
    "is_url",
    "open_raster",
    "reading",
    "redact_url",
]
