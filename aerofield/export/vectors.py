"""The formats that hold the detections alone."""

import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError

from aerofield.errors import error_summary
from aerofield.export.table import SCHEMA, Layers
from aerofield.geo.crs import parse_crs

LAYER = "detections"
SHAPEFILE_NAMES = {"heading_deg": "heading", "heading_conf": "head_conf"}
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def writing_with_gdal() -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'crs' was not provided")
            yield
    except (DataLayerError, DataSourceError) as error:
        raise OSError(error_summary(error)) from error


def write_detections(
    path: Path, layers: Layers, driver: str, renamed: dict[str, str] | None = None, **options: Any
) -> None:
    """In one stream, so that neither memory nor time depends on how it is batched."""
    names = [(renamed or {}).get(name, name) for name in SCHEMA.names]
    schema = pyarrow.schema(zip(names, SCHEMA.types, strict=True))
    raised: list[BaseException] = []

    def batches() -> Iterator[pyarrow.RecordBatch]:
        try:
            yield from (batch.rename_columns(names) for batch in layers.batches())
        except BaseException as error:  # it would not survive the way back through GDAL
            raised.append(error)

    stream = pyarrow.RecordBatchReader.from_batches(schema, batches())
    with writing_with_gdal():
        pyogrio.write_arrow(
            stream, path, LAYER, driver, "geometry", "Polygon", layers.crs, **options
        )
    if raised:
        raise raised[0]


def write_geojson(path: Path, layers: Layers) -> None:
    options = {"RFC7946": "YES", "COORDINATE_PRECISION": "8"}
    write_detections(path, layers, "GeoJSON", layer_options=options)


def write_flatgeobuf(path: Path, layers: Layers) -> None:
    write_detections(path, layers, "FlatGeobuf")


def write_shapefile(path: Path, layers: Layers) -> None:
    options = {"ENCODING": "UTF-8", "2GB_LIMIT": "YES"}
    write_detections(path, layers, "ESRI Shapefile", SHAPEFILE_NAMES, layer_options=options)


def write_geoparquet(path: Path, layers: Layers) -> None:
    from pyarrow.parquet import ParquetWriter

    # An absent CRS would mean WGS 84; null means unknown.
    crs = parse_crs(layers.crs).to_json_dict() if layers.crs else None
    column = {"encoding": "WKB", "geometry_types": ["Polygon"], "crs": crs}
    geo = {"version": "1.0.0", "primary_column": "geometry", "columns": {"geometry": column}}
    schema = SCHEMA.with_metadata({"geo": json.dumps(geo), **layers.metadata})
    with ParquetWriter(path, schema) as writer:
        for batch in layers.batches():
            writer.write_batch(batch)


def write_csv(path: Path, layers: Layers) -> None:
    # The byte-order mark tells a spreadsheet that it is UTF-8.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        for number, frame in enumerate(layers.frames()):
            table = frame.to_wkt(rounding_precision=8).rename(columns={"geometry": "WKT"})
            for column in ("label", "scene"):
                table[column] = table[column].map(_as_text)
            table.to_csv(file, header=not number, index=False, lineterminator="\r\n")


def _as_text(value: str) -> str:
    return f"'{value}" if value.startswith(FORMULA_STARTS) else value
