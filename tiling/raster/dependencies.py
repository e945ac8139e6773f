"""The files that a scene is made of, and telling whether any of them has changed."""

import os
import uuid
from collections.abc import Sequence

from aerofield.errors import SceneError
from aerofield.files import digest, file_signature
from aerofield.tiling.raster.gdal import is_remote, is_url, open_raster, reading
from aerofield.tiling.raster.gdal.access import files_of
from aerofield.tiling.raster.gdal.paths import sidecars, underlying_file
from aerofield.tiling.raster.gdal.vsi import http_headers
from aerofield.tiling.raster.source import Source

SELF_CONTAINED = (".tif", ".tiff", ".jp2", ".jpg", ".jpeg", ".png", ".xml", ".ovr", ".msk", ".prj")
"""Files that refer to no others but their sidecars, and so need not be opened."""


def local_files(scene: str | Source) -> list[str]:
    """List every local file that a scene needs: itself, its archive, a VRT's sources, sidecars.

    It opens no URL, and a scene that cannot be read gives what can be told from its name.
    """
    return [file for file in _dependencies(scene, opens_urls=False) if not is_remote(file)]


def fingerprint(source: Source) -> str:
    """Return a digest that changes when the source does, or any file or URL that it is made of.

    A URL's version is its ETag and date. Without either, no two fingerprints are the same.
    """
    versions = []
    for file in sorted(_dependencies(source, opens_urls=True)):
        version = _url_version(file) if is_remote(file) else file_signature(file)
        if version is None:
            return uuid.uuid4().hex
        versions.append((file, version))
    return digest(source, versions)


def _dependencies(scene: str | Source, opens_urls: bool) -> set[str]:
    """Files and URLs, to any depth. GDAL lists a VRT's sources, but not theirs, nor sidecars."""
    path = scene.path if isinstance(scene, Source) else scene
    pending = list(scene.files if isinstance(scene, Source) else _listed_by_gdal(path, opens_urls))
    # GDAL's own spelling of a URL is among those that it lists.
    datasets = set() if pending and is_url(path) else {path}
    while pending:
        if (name := _normalized(pending.pop())) not in datasets:
            datasets.add(name)
            if not name.partition("?")[0].lower().endswith(SELF_CONTAINED):
                pending += _listed_by_gdal(name, opens_urls)
    files = set(map(underlying_file, datasets))
    return files.union(*(sidecars(file) for file in files if not is_remote(file)))


def _normalized(name: str) -> str:
    """So that VRTs which refer to each other through ``..`` do not get ever longer names."""
    if is_remote(name):
        return name
    return os.path.join(os.path.realpath(os.path.dirname(name)), os.path.basename(name))


def _listed_by_gdal(path: str, opens_urls: bool) -> Sequence[str]:
    if is_url(path) and not opens_urls:
        return ()
    try:
        with reading(path), open_raster(path) as dataset:
            return files_of(dataset)
    except SceneError:  # it is no raster, or the scan will say what is wrong
        return ()


def _url_version(path: str) -> tuple[str | None, ...] | None:
    if not is_url(path):
        return None
    with reading(path):
        headers = http_headers(path if path.startswith("/vsi") else f"/vsicurl/{path}")
    version = headers.get("etag"), headers.get("last-modified")
    size = headers.get("content-range", "").partition("/")[2] or headers.get("content-length")
    return (*version, size) if any(version) else None
