"""What a result says of how it was made: its coverage, imagery, model and settings.

A GeoPackage and GeoParquet hold this themselves. The other formats have it in a JSON side file.
"""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas
import pyogrio
import shapely
from geopandas import GeoDataFrame
from pyogrio.errors import DataLayerError, DataSourceError

from aerofield._version import __version__
from aerofield.errors import DatasetError, error_summary
from aerofield.files import as_unicode
from aerofield.geo.vector_io import OWN_COVERAGE, OWN_LAYER
from aerofield.geo.vector_paths import readable
from aerofield.tiling.raster.gdal import is_remote, redact_url

SIDE_FILE = ".aerofield"
"""Added to the result's whole name. Not ``.json``, which tools would take for GeoJSON or labels."""
PARQUET_SUFFIXES = (".parquet", ".geoparquet")
COVERAGE_TYPES = {
    "scene": "string",
    "status": "string",
    "pixel_size_m": float,
    "error": "string",
    "classes": "string",
}
NESTED_KEYS = ("settings", "warnings", "imagery", "coverage")
"""The values that are JSON inside a format's metadata, which is all text."""

Document = dict[str, Any]


@dataclass(frozen=True)
class CoverageRow:
    """What was scanned of one scene.

    Attributes:
        scene: Its name, as in the detections' ``scene`` column.
        path: Its path or URL, or None for an array. Secrets in a URL are not stored.
        geometry: Its valid footprint in the layer's CRS; None if it could not be opened.
        classes: The classes that were looked for, and can be seen at its pixel size.
        error: Why it failed, if it did.
    """

    scene: str
    path: str | None
    geometry: shapely.Geometry | None
    pixel_size_m: float | None
    classes: Sequence[str]
    error: str | None = None


@dataclass(frozen=True)
class ScanRecord:
    """The model and settings of a scan. What a file does not say is None or empty.

    Attributes:
        imagery: Once read back: the paths at which each scene may be found, likeliest first.
        crs: Once read back: the CRS of the scan and of its coverage, which a CSV cannot hold.
    """

    model: str | None = None
    model_sha256: str | None = None
    model_licence: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    version: str | None = __version__
    imagery: dict[str, list[str]] = field(default_factory=dict)
    crs: str | None = None


def record_file(path: Path) -> Path:
    """Return the path of a result's side file, whether or not its format needs one."""
    path = path.resolve()
    return path.with_name(path.name + SIDE_FILE)


def coverage_frame(rows: Sequence[CoverageRow], crs: str | None) -> GeoDataFrame:
    """Make the ``coverage`` layer as it is stored, with ``classes`` as JSON text."""
    table = [
        (
            as_unicode(row.scene),
            "failed" if row.error else "scanned",
            row.pixel_size_m and round(row.pixel_size_m, 5),
            row.error and as_unicode(row.error),
            json.dumps(list(row.classes), ensure_ascii=False),
        )
        for row in rows
    ]
    frame = pandas.DataFrame(table, columns=list(COVERAGE_TYPES)).astype(COVERAGE_TYPES)
    return GeoDataFrame(frame, geometry=[row.geometry for row in rows], crs=crs)


def record_document(record: ScanRecord, rows: Sequence[CoverageRow], output: Path) -> Document:
    """Make the record of the result at ``output`` into JSON values."""
    folder = output.resolve().parent
    return {
        "aerofield_version": record.version,
        "model": record.model and as_unicode(record.model),
        "model_sha256": record.model_sha256,
        "model_licence": record.model_licence,
        "settings": record.settings,
        "warnings": [as_unicode(warning) for warning in record.warnings],
        "imagery": {as_unicode(r.scene): _addresses(r.path, folder) for r in rows if r.path},
    }


def coverage_document(coverage: GeoDataFrame) -> Document:
    """Make the stored ``coverage`` layer into JSON values, for a format of one layer."""
    table = pandas.DataFrame(coverage.to_wkt(rounding_precision=-1)).astype(object)
    rows = table.where(table.notna(), None).to_dict("records")
    return {"crs": coverage.crs and coverage.crs.to_wkt(), "coverage": rows}


def as_metadata(document: Document) -> dict[str, str]:
    """Flatten JSON values into a format's metadata."""
    return {
        key: json.dumps(value) if key in NESTED_KEYS else value
        for key, value in document.items()
        if value is not None
    }


def _addresses(path: str, folder: Path) -> list[str]:
    """List a scene's absolute path, and its path from the output, in case both are moved."""
    if is_remote(path):
        return [redact_url(path)]
    addresses = [os.path.abspath(path)]
    with suppress(ValueError):  # on another Windows drive
        addresses.append(Path(os.path.relpath(Path(path).resolve(), folder)).as_posix())
    return addresses


def read_record(path: Path) -> tuple[GeoDataFrame | None, ScanRecord]:
    """Read a result's coverage and record, as far as it has them.

    The coverage's ``classes`` are lists. Version 0.2.0 did not store them, so they are None in its
    GeoPackages, and it kept no coverage with the other formats.
    """
    try:
        coverage, document = _read(path)
        if "coverage" in document:
            table = pandas.DataFrame(document["coverage"], columns=[*COVERAGE_TYPES, "geometry"])
            shapes = shapely.from_wkt([row["geometry"] for row in document["coverage"]])
            table = table.drop(columns="geometry").astype({"pixel_size_m": float})
            coverage = GeoDataFrame(table, geometry=shapes, crs=document.get("crs"))
        names = []
        if coverage is not None:
            stored = coverage.get("classes", [None] * len(coverage))
            lists = [json.loads(text) if isinstance(text, str) else None for text in stored]
            coverage["classes"] = pandas.Series(lists, coverage.index, object)
            names = coverage["scene"].dropna().tolist()
        imagery = document.get("imagery", {name: [name] for name in names})
        folder = path.resolve().parent
        return coverage, ScanRecord(
            model=document.get("model"),
            model_sha256=document.get("model_sha256"),
            model_licence=document.get("model_licence"),
            settings=dict(document.get("settings", {})),
            warnings=list(document.get("warnings", [])),
            version=document.get("aerofield_version"),
            imagery={
                scene: list(dict.fromkeys(_located(address, folder) for address in addresses))
                for scene, addresses in imagery.items()
            },
            crs=coverage.crs.to_wkt() if coverage is not None and coverage.crs else None,
        )
    except (
        OSError, ValueError, TypeError, KeyError, AttributeError, RuntimeError,
        DataLayerError, DataSourceError, shapely.errors.ShapelyError,
    ) as error:  # fmt: skip
        file = record_file(path) if record_file(path).exists() else path
        raise DatasetError(
            f"Cannot read what {file} says of its scan ({error_summary(error)}): "
            "copy it again, or scan again"
        ) from error


def _located(address: str, folder: Path) -> str:
    return address if is_remote(address) else os.path.normpath(folder / address)


def _read(path: Path) -> tuple[GeoDataFrame | None, Document]:
    coverage = None
    metadata: dict[str, str] = {}
    if path.suffix.lower() == ".gpkg":
        with readable(path) as plain:
            layers = pyogrio.list_layers(plain)[:, 0]
            if OWN_LAYER in layers:
                metadata = pyogrio.read_info(plain, layer=OWN_LAYER)["layer_metadata"] or {}
            if (
                OWN_COVERAGE in layers
                and "status" in pyogrio.read_info(plain, OWN_COVERAGE)["fields"]
            ):
                coverage = pyogrio.read_dataframe(plain, layer=OWN_COVERAGE)
    elif path.suffix.lower() in PARQUET_SUFFIXES:
        from pyarrow import parquet

        with path.open("rb") as file:
            stored = parquet.read_schema(file).metadata or {}
        metadata = {key.decode(): value.decode() for key, value in stored.items()}
    elif record_file(path).exists():
        return None, json.loads(record_file(path).read_bytes())
    return coverage, {
        key: json.loads(text) if key in NESTED_KEYS else text for key, text in metadata.items()
    }
