"""Choosing a writer by extension, and putting its file safely in place."""

from collections.abc import Callable, Collection
from itertools import count
from pathlib import Path

from aerofield.errors import OutputError
from aerofield.export import geopackage, vectors
from aerofield.export.table import Layers
from aerofield.export.task1 import write_task1
from aerofield.files import move_into_place, remove_stale_drafts, staging_dir
from aerofield.geo.crs import WGS84, is_on_earth
from aerofield.geo.vector_paths import writable

WRITERS: dict[str, Callable[[Path, Layers], None]] = {
    ".gpkg": geopackage.write_geopackage,
    ".geojson": vectors.write_geojson,
    ".json": vectors.write_geojson,
    ".parquet": vectors.write_geoparquet,
    ".geoparquet": vectors.write_geoparquet,
    ".fgb": vectors.write_flatgeobuf,
    ".shp": vectors.write_shapefile,
    ".csv": vectors.write_csv,
    ".zip": write_task1,
}
SHAPEFILE_PARTS = (".shx", ".dbf", ".prj", ".cpg", ".qix", ".sbn", ".sbx", ".qpj")


def writer_for(path: Path) -> Callable[[Path, Layers], None]:
    try:
        return WRITERS[path.suffix.lower()]
    except KeyError:
        raise OutputError(
            f"{path} has no extension that aerofield writes: use {', '.join(WRITERS)}, "
            "or end a folder's name with /"
        ) from None


def files_of(path: Path) -> list[Path]:
    """Every file that writing ``path`` may replace."""
    parts = SHAPEFILE_PARTS if writer_for(path) is vectors.write_shapefile else ()
    return [path, *map(path.with_suffix, parts)]


def is_in_pixels(path: Path) -> bool:
    return writer_for(path) is write_task1


def stored_crs(path: Path, crs: str | None) -> str | None:
    """The CRS that a layer in ``crs`` has once it is written to ``path``."""
    if writer_for(path) is not vectors.write_geojson:
        return crs
    if not is_on_earth(crs):
        raise OutputError("GeoJSON is always in WGS 84, and this scene has no CRS: write a .gpkg")
    return WGS84


def write(path: Path, layers: Layers) -> Path:
    """Return where the result went: beside ``path``, if another program holds that open."""
    return put_in_place(path, lambda draft: writer_for(path)(draft, layers), geopackage.SCAN_LAYERS)


def put_in_place(path: Path, writer: Callable[[Path], None], own: Collection[str]) -> Path:
    """A GeoPackage keeps all its layers but ``own``."""
    target, is_database = path.resolve(), writer_for(path) is geopackage.write_geopackage
    remove_stale_drafts(target)
    with staging_dir(target) as draft:
        draft = draft.with_suffix(path.suffix.lower())
        with writable(draft) as plain:
            if is_database and target.exists() and geopackage.other_layers(target, own):
                geopackage.copy_database(target, plain)
            writer(plain)
        if is_database and not target.exists():
            for suffix in ("-wal", "-shm", "-journal"):  # orphans would be replayed into our file
                Path(f"{target}{suffix}").unlink(missing_ok=True)
        if not (is_database and geopackage.is_held_open(target)):
            try:
                _move(draft, target)
                return path
            except PermissionError:  # how Windows says that it is open
                pass
        spares = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
        spare = next(s for s in spares if not any(file.exists() for file in files_of(s)))
        _move(draft, spare)
        return spare


def _move(draft: Path, target: Path) -> None:
    for old in filter(Path.exists, files_of(target)[1:]):
        old.open("rb+").close()  # fail before any part is replaced
    for new, old in zip(files_of(draft), files_of(target), strict=True):
        if new.exists():
            move_into_place(new, old)
        else:
            old.unlink(missing_ok=True)
