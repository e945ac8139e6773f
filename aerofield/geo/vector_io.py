"""Reading one layer of any vector file, zipped or not."""

import warnings
import zipfile
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, NamedTuple

import shapely

from aerofield.errors import DatasetError, error_summary
from aerofield.folders import is_clutter
from aerofield.geo.crs import is_on_earth
from aerofield.geo.georeference import Georeference
from aerofield.geo.vector_paths import readable

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

OWN_LAYER, OWN_COVERAGE = "detections", "coverage"
UNDEFINED_CRS = ("Undefined geographic SRS", "Undefined Cartesian SRS")
"""What a GeoPackage has in place of no CRS."""
ARCHIVES = (".zip", ".kmz")
ZIPPED_VECTORS = (".shp", ".gpkg", ".geojson", ".kml", ".fgb", ".gml", ".tab", ".gdb")


class _Layer(NamedTuple):
    dataset: str
    number: int
    name: str
    geometry_type: str | None


def read_objects(path: Path) -> tuple["GeoDataFrame", str]:
    """Read the layer of objects in a vector file, and return it with its name."""
    return read_layer(path)


def read_layer(
    path: Path, as_area: bool = False, as_table: bool = False
) -> tuple["GeoDataFrame", str]:
    """Read the layer that :func:`choose_layer` picks, and return it with its name.

    The folders of a KML count as one layer. ``as_area`` reads geometry only, unless ``as_table``
    asks for the columns too, with integers that stay exact beside nulls.
    """
    import geopandas

    if not path.exists():
        raise DatasetError(f"There is no {path}: check the path")
    try:
        if "parquet" in path.suffix.lower():
            return geopandas.read_parquet(path), path.stem
        with readable(path) as plain, warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)  # a broken geometry is counted later
            layers = _list_layers(plain)
            if layers and all(layer.dataset.lower().endswith(".kml") for layer in layers):
                return _read_kml(layers, as_area and not as_table), path.stem
            named = {layer.name: layer for layer in layers}
            if len(named) < len(layers):
                named = {
                    f"{layer.dataset.partition('}/')[2]}:{layer.name}": layer for layer in layers
                }
            name = choose_layer(
                {n: layer.geometry_type for n, layer in named.items()}, path, as_area
            )
            frame = _read_table(named[name]) if as_table else _read(named[name], as_area)
            return frame, path.stem if name == plain.stem else name
    except (OSError, RuntimeError, ValueError, zipfile.BadZipFile) as error:
        cause = error_summary(error).split(";")[0]
        raise DatasetError(f"Cannot read {path} ({cause}): give a vector file") from error


def choose_layer(kinds: Mapping[str, str | None], path: Path, as_area: bool = False) -> str:
    """Pick a file's layer, given each one's geometry type by its name.

    Polygons come before other geometry. Of several, it is a scan's detections (unless an area is
    wanted), or the one named as the file. Anything else is ambiguous, and an error.
    """
    drawn = {name: kind for name, kind in kinds.items() if kind}
    ours = (OWN_COVERAGE, OWN_LAYER) if as_area else (OWN_COVERAGE,)
    drawn = {name: kind for name, kind in drawn.items() if name not in ours} or drawn
    names = [name for name, kind in drawn.items() if "Polygon" in kind] or list(drawn)
    if OWN_LAYER in drawn and not as_area:
        return OWN_LAYER
    if path.stem in names:
        return path.stem
    if not names:
        raise DatasetError(f"{path} has no geometry: give polygons (in a CSV, a column headed WKT)")
    if len(names) > 1:
        raise DatasetError(
            f"{path} has the layers {', '.join(names)}: save the one you mean as a file of its own"
        )
    return names[0]


def crs_on(frame: "GeoDataFrame", place: Georeference) -> str | None:
    """Return the CRS of a layer that is laid over a scene.

    Unless both have one, it is the scene's: QGIS converts nothing then.
    """
    crs = frame.crs and frame.crs.to_wkt()
    return crs if is_on_earth(crs) and is_on_earth(place.crs) else place.crs


def _list_layers(path: Path) -> list[_Layer]:
    import pyogrio

    datasets = _zipped_datasets(path) if path.suffix.lower() in ARCHIVES else [str(path)]
    return [
        _Layer(dataset, number, name, geometry_type)
        for dataset in datasets
        for number, (name, geometry_type) in enumerate(pyogrio.list_layers(dataset))
    ]


def _zipped_datasets(path: Path) -> list[str]:
    """GDAL's paths of the vector files in an archive. By itself, it looks only at the top."""
    with zipfile.ZipFile(path) as archive:
        members = [PurePosixPath(name) for name in archive.namelist()]
    datasets = {
        candidate
        for member in members
        for candidate in (member, member.parent)  # a geodatabase is a folder
        if candidate.suffix.lower() in ZIPPED_VECTORS and not any(map(is_clutter, member.parts))
    }
    return [f"/vsizip/{{{path.absolute()}}}/{dataset}" for dataset in sorted(datasets)]


def _read(layer: _Layer, as_area: bool) -> "GeoDataFrame":
    import pyogrio

    columns: list[str] | None = [] if as_area else None
    frame = pyogrio.read_dataframe(layer.dataset, layer.number, columns=columns, on_invalid="fix")
    crs = getattr(frame, "crs", None)
    return frame.set_crs(None, allow_override=True) if crs and crs.name in UNDEFINED_CRS else frame


def _read_table(layer: _Layer) -> "GeoDataFrame":
    """A null turns pyogrio's integers into floats. Arrow keeps them, but cannot decode old text."""
    import pandas
    import pyogrio

    frame, info = _read(layer, as_area=False), pyogrio.read_info(layer.dataset, layer.number)
    for name, dtype in zip(info["fields"], info["dtypes"], strict=True):
        if dtype.startswith(("int", "bool")) and frame[name].dtype.kind == "f":
            _, table = pyogrio.read_arrow(
                layer.dataset, layer.number, columns=[name], read_geometry=False
            )
            frame[name] = pandas.array(
                table[0].to_pylist(), "boolean" if dtype == "bool" else "Int64"
            )
    return frame


def _read_kml(folders: list[_Layer], as_area: bool) -> "GeoDataFrame":
    """The placemarks of all folders. Where some are polygons, pins and paths only annotate them."""
    import pandas

    frames = [_read(folder, as_area) for folder in folders]
    filled = [frame for frame in frames if len(frame)] or frames[:1]
    placemarks = pandas.concat(filled, ignore_index=True)
    has_area = shapely.get_dimensions(placemarks.geometry.to_numpy()) == 2
    return placemarks[has_area].reset_index(drop=True) if has_area.any() else placemarks
