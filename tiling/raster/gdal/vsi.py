"""The calls of GDAL's virtual file system that rasterio does not wrap, through ctypes."""

import ctypes
import itertools
import os
from functools import cache
from pathlib import Path
from typing import Any

import rasterio
import rasterio.crs

TEXTS = ctypes.POINTER(ctypes.c_char_p)
SIGNATURES: dict[str, tuple[Any, list[Any]]] = {
    "VSICurlClearCache": (None, []),
    "VSIGetFileMetadata": (TEXTS, [ctypes.c_char_p, ctypes.c_char_p, ctypes.c_void_p]),
    "VSIFOpenL": (ctypes.c_void_p, [ctypes.c_char_p, ctypes.c_char_p]),
    "VSIFReadL": (ctypes.c_size_t, [ctypes.c_void_p, *[ctypes.c_size_t] * 2, ctypes.c_void_p]),
    "VSIFCloseL": (ctypes.c_int, [ctypes.c_void_p]),
    "CSLDestroy": (None, [TEXTS]),
}


@cache
def _library() -> ctypes.CDLL:
    """The copy of GDAL that rasterio has loaded. pyogrio has another."""
    # Unix looks for a symbol in all that a library links to. Windows needs the library itself.
    bundled = Path(rasterio.__file__).parent.with_suffix(".libs").glob("gdal*.dll")
    library = ctypes.CDLL(
        str(next(bundled, "gdal.dll" if os.name == "nt" else rasterio.crs.__file__))
    )
    for name, (result, arguments) in SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


def clear_url_cache() -> None:
    """Empty GDAL's cache of what servers have answered."""
    _library().VSICurlClearCache()


def http_headers(path: str) -> dict[str, str]:
    """Ask the server about a URL, with GDAL's credentials. The names are in lower case."""
    if not (lines := _library().VSIGetFileMetadata(path.encode(), b"HEADERS", None)):
        return {}
    pairs = [line.decode("latin-1").partition("=") for line in itertools.takewhile(bool, lines)]
    _library().CSLDestroy(lines)
    return {name.lower(): value for name, _, value in pairs}


def read_start(path: str, size: int) -> bytes | None:
    """Read up to ``size`` bytes of a file, a URL or an archive's member; None if it is absent."""
    if not (file := _library().VSIFOpenL(path.encode(), b"rb")):
        return None
    content = ctypes.create_string_buffer(size)
    count = _library().VSIFReadL(content, 1, size, file)
    _library().VSIFCloseL(file)
    return content.raw[:count]
