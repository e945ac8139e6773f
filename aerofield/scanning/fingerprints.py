"""Telling whether a source is still what it was when progress was saved."""

import uuid
from collections.abc import Iterator

from aerofield.errors import SceneError
from aerofield.files import digest, file_signature
from aerofield.tiling.raster.gdal import is_remote, open_raster, reading
from aerofield.tiling.raster.source import Source

HEAD_TIMEOUT_SECONDS = 20


def fingerprint(source: Source) -> str:
    files = sorted(set(_files(source.files, {source.path})))
    return digest(
        source, [(f, _remote_stamp(f) if is_remote(f) else file_signature(f)) for f in files]
    )


def _files(listed: tuple[str, ...], seen: set[str]) -> Iterator[str]:
    """GDAL lists a VRT's sources, but not theirs."""
    for file in listed:
        yield file
        if file.lower().endswith(".vrt") and file not in seen:
            seen.add(file)
            try:
                with reading(file), open_raster(file) as dataset:
                    inner = tuple(dataset.files)
            except SceneError:  # the scan will say so
                continue
            yield from _files(inner, seen)


def _remote_stamp(path: str) -> object:
    """What the server says of the file's version. Without that, progress is never reused."""
    from http.client import HTTPException
    from urllib.request import Request, urlopen

    url = path.removeprefix("/vsicurl/")
    if url.startswith(("http://", "https://")):
        try:
            # A signed URL allows GET but not HEAD.
            request = Request(url, headers={"Range": "bytes=0-0"})
            with urlopen(request, timeout=HEAD_TIMEOUT_SECONDS) as reply:
                version = [reply.headers[name] for name in ("ETag", "Last-Modified")]
                if any(version):
                    return version, reply.headers["Content-Range"]
        except (OSError, HTTPException, ValueError):
            pass
    return uuid.uuid4()
