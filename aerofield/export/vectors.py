"""A function for each table format, which streams rows into a file and then reads them back.

Reading back is no formality: GDAL does not report a disk that fills up as it closes a file.
"""

import json
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import pandas
import pyarrow
import pyogrio
import shapely
from geopandas import GeoDataFrame
from pyogrio.errors import DataLayerError, DataSourceError

from aerofield.errors import error_summary
from aerofield.geo.crs import parse_crs

GEOMETRY = "geometry"
SHAPEFILE_NAMES = {"heading_deg": "heading", "heading_conf": "head_conf"}
"""A shapefile's column names have at most ten characters."""
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True)
class Layer:
    """A table to be written. Its rows can be read once.

    Attributes:
        rows: Arrow batches. Geometry, if there is any, is WKB in the column :data:`GEOMETRY`.
        count: The number of rows, against which the file is checked.
        geometry_type: As GDAL names it, or None for a plain table.
        metadata: Stored by the formats that can.
        style: A QGIS style (QML), stored by a GeoPackage.
    """

    name: str
    rows: pyarrow.RecordBatchReader
    count: int
    crs: str | None = None
    geometry_type: str | None = None
    has_null_geometry: bool = False
    metadata: Mapping[str, str] = field(default_factory=dict)
    style: str | None = None

    @classmethod
    def from_frame(cls, name: str, frame: pandas.DataFrame, style: str | None = None) -> Self:
        """Make a layer of a GeoDataFrame or DataFrame, without its index.

        A column whose name another has too, if case is ignored, gets a trailing ``_``.
        """
        is_spatial = isinstance(frame, GeoDataFrame) and frame.active_geometry_name is not None
        columns, taken = {}, {GEOMETRY} if is_spatial else set()
        for key, values in frame.items():
            if not (is_spatial and key == frame.geometry.name):
                columns[free_name(str(key), taken)] = _to_arrow(values)
        if not is_spatial:
            return cls(name, pyarrow.table(columns).to_reader(), len(frame), style=style)
        kinds, shapes = set(frame.geom_type.dropna()), frame.geometry.to_numpy().copy()
        if kinds == {"Polygon", "MultiPolygon"}:
            single = (frame.geom_type == "Polygon").to_numpy()
            shapes[single] = shapely.multipolygons(shapes[single, None])
            kinds = {"MultiPolygon"}
        wkb = pyarrow.array(shapely.to_wkb(shapes, output_dimension=2), pyarrow.binary())
        return cls(
            name,
            pyarrow.table(columns | {GEOMETRY: wkb}).to_reader(),
            len(frame),
            crs=frame.crs and frame.crs.to_wkt(),
            geometry_type=geometry_type(kinds),
            has_null_geometry=bool((shapely.is_missing(shapes) | shapely.is_empty(shapes)).any()),
            style=style,
        )


def geometry_type(kinds: set[str]) -> str:
    """Name the type of a layer that holds these kinds of geometry."""
    return "Unknown" if len(kinds) > 1 else next(iter(kinds), "Polygon")


def free_name(name: str, taken: set[str]) -> str:
    """Add ``_`` to a name until its lower case is not in ``taken``, then add it to ``taken``."""
    while name.lower() in taken:
        name += "_"
    taken.add(name.lower())
    return name


def _to_arrow(values: pandas.Series) -> pyarrow.Array:
    """Convert a column. One that no format can hold, such as lists or mixed types, becomes text."""
    if values.dtype.kind in "OT" and values.dtype.name not in ("str", "string"):
        kind = pandas.api.types.infer_dtype(values)
        if kind not in ("string", "integer", "floating", "boolean", "date", "datetime", "bytes"):
            values = values.astype(object).map(str, na_action="ignore").astype("string")
    return pyarrow.array(values, from_pandas=True)


@contextmanager
def gdal_errors() -> Iterator[None]:
    """Raise what GDAL says against a write or a reading back as an ``OSError``."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'crs' was not provided")
            warnings.filterwarnings("ignore", "Normalized/laundered field name")
            yield
    except (DataLayerError, DataSourceError, pyarrow.ArrowInvalid) as error:
        raise OSError(error_summary(error)) from error


def write_with_gdal(
    path: Path, layer: Layer, driver: str, renamed: Mapping[str, str] = {}, **options: Any
) -> None:
    """Write a layer in one stream, so that neither memory nor time depends on its batches."""
    names = [renamed.get(name, name) for name in layer.rows.schema.names]
    if layer.geometry_type:
        options |= {"geometry_name": GEOMETRY, "geometry_type": layer.geometry_type}
    interruptions: list[BaseException] = []

    def batches() -> Iterator[pyarrow.RecordBatch]:
        """Give Ctrl-C its chance between batches. No exception survives the way through GDAL."""
        try:
            for batch in layer.rows:
                yield batch.rename_columns(names)
        except BaseException as error:
            interruptions.append(error)

    schema = pyarrow.schema(zip(names, layer.rows.schema.types, strict=True))
    stream = pyarrow.RecordBatchReader.from_batches(schema, batches())
    with gdal_errors():
        pyogrio.write_arrow(stream, path, layer=layer.name, driver=driver, crs=layer.crs, **options)
    if interruptions:
        raise interruptions[0]


def require_whole(is_whole: bool) -> None:
    """Raise an ``OSError`` unless a file read back as it was written."""
    if not is_whole:
        raise OSError("it was cut short")


def write_geojson(path: Path, layer: Layer) -> None:
    """Write RFC 7946 GeoJSON, which GDAL converts to WGS 84."""
    options = {"RFC7946": "YES", "COORDINATE_PRECISION": "8", "AUTODETECT_JSON_STRINGS": "NO"}
    write_with_gdal(path, layer, "GeoJSON", layer_options=options)
    # GDAL puts each feature on a line. Parsing them would take longer than writing did.
    objects, line = 0, b""
    with path.open("rb") as file:
        for line in file:
            objects += line.startswith(b"{")
    require_whole(objects == layer.count + 1 and line.strip() == b"}")


def write_flatgeobuf(path: Path, layer: Layer) -> None:
    """Write FlatGeobuf, with a spatial index if every row has a geometry."""
    is_indexed = layer.geometry_type and not layer.has_null_geometry
    options = {"SPATIAL_INDEX": "YES" if is_indexed else "NO"}
    write_with_gdal(path, layer, "FlatGeobuf", layer_options=options)
    _read_back(path, layer)


def write_shapefile(path: Path, layer: Layer) -> None:
    """Write a shapefile in UTF-8."""
    options = {"ENCODING": "UTF-8", "2GB_LIMIT": "YES"}
    write_with_gdal(path, layer, "ESRI Shapefile", SHAPEFILE_NAMES, layer_options=options)
    require_whole(path.with_suffix(".cpg").read_bytes() == b"UTF-8")
    _read_back(path, layer)


def _read_back(path: Path, layer: Layer) -> None:
    rows = missing = 0
    with gdal_errors(), pyogrio.open_arrow(path, use_pyarrow=True) as (info, batches):
        require_whole(len(info["fields"]) == len(layer.rows.schema) - bool(layer.geometry_type))
        require_whole(bool(info["crs"]) or not layer.crs)
        for batch in batches:
            rows += len(batch)
            missing += batch.columns[-1].null_count
    require_whole(rows == layer.count and (layer.has_null_geometry or not missing))


def write_geoparquet(path: Path, layer: Layer) -> None:
    """Write GeoParquet 1.0 a batch at a time, which geopandas cannot; or plain Parquet."""
    from pyarrow import parquet

    metadata = dict(layer.metadata)
    if layer.geometry_type:
        # An absent CRS would mean WGS 84; null means unknown.
        crs = parse_crs(layer.crs).to_json_dict() if layer.crs else None
        kinds = [] if layer.geometry_type == "Unknown" else [layer.geometry_type]
        column = {"encoding": "WKB", "geometry_types": kinds, "crs": crs}
        geo = {"version": "1.0.0", "primary_column": GEOMETRY, "columns": {GEOMETRY: column}}
        metadata["geo"] = json.dumps(geo)
    with parquet.ParquetWriter(path, layer.rows.schema.with_metadata(metadata)) as writer:
        for batch in layer.rows:
            writer.write_batch(batch)
    with gdal_errors():
        require_whole(parquet.read_metadata(path).num_rows == layer.count)


def write_csv(path: Path, layer: Layer) -> None:
    """Write CSV that is safe to open in a spreadsheet, with any geometry in a column ``WKT``."""
    names = layer.rows.schema.names
    if layer.geometry_type:
        taken = {"wkt"}
        names = [*(free_name(name, taken) for name in names[:-1]), "WKT"]
    header = pandas.DataFrame(columns=[_as_text(name) for name in names])
    # The byte-order mark tells a spreadsheet that it is UTF-8.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        header.to_csv(file, index=False, lineterminator="\r\n")
        for batch in layer.rows:
            table = batch.to_pandas(integer_object_nulls=True)
            for name, kind in zip(batch.schema.names, batch.schema.types, strict=True):
                if pyarrow.types.is_string(kind) or pyarrow.types.is_large_string(kind):
                    table[name] = table[name].map(_as_text, na_action="ignore")
            if layer.geometry_type:
                shapes = shapely.from_wkb(table[GEOMETRY])
                table[GEOMETRY] = shapely.to_wkt(shapes, rounding_precision=8)
            table.to_csv(file, header=False, index=False, lineterminator="\r\n")
        size = file.tell()
    require_whole(path.stat().st_size == size)


def _as_text(value: str) -> str:
    """Keep a spreadsheet from running text as a formula."""
    return f"'{value}" if value.startswith(FORMULA_STARTS) else value
