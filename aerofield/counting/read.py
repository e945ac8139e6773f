"""Reading a result back from any of a scan's map formats, a folder of them, or a GeoDataFrame."""

import json
import os
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas
import pyarrow
import pyarrow.parquet
import pyogrio
import shapely
from geopandas import GeoDataFrame

from aerofield.class_names import class_key, spellings_of
from aerofield.classes import DOTA_CLASSES
from aerofield.counting.coverage import Shapes, reprojected
from aerofield.counting.saved import SavedScan
from aerofield.errors import DatasetError, error_summary
from aerofield.export.record import PARQUET_SUFFIXES, ScanRecord, read_record
from aerofield.export.vectors import FORMULA_STARTS, SHAPEFILE_NAMES
from aerofield.geo.crs import WGS84, is_on_earth, parse_crs, same_crs
from aerofield.geo.vector_io import choose_layer
from aerofield.geo.vector_paths import readable

Found: TypeAlias = str | os.PathLike[str] | GeoDataFrame

NUMBERS = ("id", "score", "heading_deg", "axis_deg", "length_m", "width_m", "lon", "lat")
COLUMNS = ("label", "scene", "cut", *NUMBERS)
UNLABELLED = "unlabelled"
MAX_CLASSES = 1000
ROWS_AT_ONCE = 50_000
WKB = pandas.ArrowDtype(pyarrow.binary())


def read_scan(found: Found) -> SavedScan:
    """Read a result. Only its geometry and ``label`` are needed, so it may have been edited."""
    if isinstance(found, GeoDataFrame):
        return _tidied(_from_frame(found))
    if not isinstance(found, str | os.PathLike):
        raise DatasetError(f"Cannot count a {type(found).__name__}: give a path or a GeoDataFrame")
    path = Path(found)
    if not path.exists():
        raise DatasetError(f"There is no {path}: check the path")
    files = result_files(path)
    if not files:
        raise DatasetError(f"{path} holds no GeoPackages: give a scan's output")
    parts = [_read_file(file) for file in files]
    return _tidied(replace(parts[0] if len(parts) == 1 else _merged(parts), name=path.name))


def result_files(found: Found) -> list[Path]:
    """The files that hold a result: one, or a GeoPackage a scene."""
    if not isinstance(found, str | os.PathLike):
        return []
    path = Path(found)
    if not path.is_dir():
        return [path]
    files = sorted(path.glob("*.gpkg"))
    return [file for file in files if read_record(file)[0] is not None]


def _from_frame(found: GeoDataFrame) -> SavedScan:
    """What ``scan`` returns carries its coverage and record. Frames made from it do not."""
    objects = _objects(found, found.geometry.to_numpy(), "The GeoDataFrame")
    record = vars(found).get("record", ScanRecord(version=None))
    if (coverage := vars(found).get("coverage")) is not None:
        coverage = coverage.assign(classes=[json.loads(text) for text in coverage["classes"]])
    return _scan("The result", objects, found.crs and found.crs.to_wkt(), coverage, record)


def _scan(
    name: str,
    objects: pandas.DataFrame,
    crs: str | None,
    coverage: GeoDataFrame | None,
    record: ScanRecord,
) -> SavedScan:
    """Join the parts, with the coverage in the objects' CRS and naming its classes."""
    scan = SavedScan(name, objects, crs, coverage, record)
    if coverage is None:
        return scan
    if is_on_earth(crs) and coverage.crs:
        coverage = _coverage_in(coverage, crs)
    coverage = coverage.astype({"pixel_size_m": float})
    # A program that rewrites the layer drops the record. What has a score was still looked for.
    asked = list(scan.thresholds) or objects["label"][objects["score"].notna()].dropna().unique()
    coverage["classes"] = [
        _visible_to_0_2(list(asked), size) if classes is None else classes
        for classes, size in zip(coverage["classes"], coverage["pixel_size_m"], strict=True)
    ]
    return replace(scan, coverage=coverage)


def _coverage_in(coverage: GeoDataFrame, crs: str | None) -> GeoDataFrame:
    footprints = reprojected(coverage.geometry.to_numpy(), coverage.crs.to_wkt(), crs)
    return GeoDataFrame(coverage.drop(columns="geometry"), geometry=footprints, crs=crs)


def _visible_to_0_2(asked: list[str], pixel_size: float) -> list[str]:
    """Version 0.2.0 did not record what it looked for. It left out classes under 4 pixels long."""
    too_small = {
        kind.name for kind in DOTA_CLASSES if (kind.typical_length_m or 0) < 4 * pixel_size
    }
    return [name for name in asked if name not in too_small]


def _read_file(path: Path) -> SavedScan:
    suffix = path.suffix.lower()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)  # a broken geometry is counted later
            batches = list(_parquet(path) if suffix in PARQUET_SUFFIXES else _gdal(path))
    except (OSError, RuntimeError, ValueError, KeyError) as error:
        cause = error_summary(error).split(";")[0]
        raise DatasetError(
            f"Cannot read {path} ({cause}): give a scan's output in a map format, such as .gpkg"
        ) from error
    objects = pandas.concat([objects for objects, _ in batches], ignore_index=True)
    coverage, record = read_record(path)
    crs = batches[0][1]
    if suffix == ".csv":
        objects, crs = _unguarded(objects), record.crs
        if coverage is None and objects["lon"].notna().any():  # its CRS is lost, but not its place
            centres = shapely.points(objects[["lon", "lat"]])
            objects, crs = _objects(objects, centres, path.name), WGS84
    return _scan(path.name, objects, crs, coverage, record)


def _unguarded(objects: pandas.DataFrame) -> pandas.DataFrame:
    """Drop the quote that keeps a spreadsheet from running a CSV's text as a formula."""
    guards = tuple(f"'{start}" for start in FORMULA_STARTS)
    for name in ("label", "scene"):
        text = objects[name]
        objects[name] = text.mask(text.str.startswith(guards, na=False), text.str[1:])
    return objects


def _gdal(path: Path) -> Iterator[tuple[pandas.DataFrame, str | None]]:
    """Batches of objects with their CRS; at least one. A million shapes at once would be large."""
    columns = [*COLUMNS, *SHAPEFILE_NAMES.values()]
    with readable(path) as plain:
        layer = choose_layer(dict(pyogrio.list_layers(plain)), path)
        with pyogrio.open_arrow(
            plain, layer=layer, columns=columns, batch_size=ROWS_AT_ONCE, use_pyarrow=True,
            return_fids=path.suffix.lower() == ".gpkg",
        ) as (meta, stream):  # fmt: skip
            names = {short: name for name, short in SHAPEFILE_NAMES.items()}
            names[meta["geometry_name"] or "wkb_geometry"] = "wkb"
            names[meta["fid_column"]] = "fid"
            crs, is_empty = meta["crs"] and parse_crs(meta["crs"]).to_wkt(), True
            for batch in stream:
                is_empty = False
                batch.validate(full=True)  # its text must be UTF-8
                yield _decoded(batch.to_pandas().rename(columns=names), path), crs
            if is_empty:
                yield _decoded(pandas.DataFrame(columns=["label", "wkb"]), path), crs


def _parquet(path: Path) -> Iterator[tuple[pandas.DataFrame, str | None]]:
    with pyarrow.parquet.ParquetFile(path) as file:
        geo = json.loads((file.schema_arrow.metadata or {})[b"geo"])
        geometry = geo["primary_column"]
        # In GeoParquet an absent CRS means WGS 84, and null means unknown.
        crs = geo["columns"][geometry].get("crs", WGS84)
        crs = crs and parse_crs(crs if isinstance(crs, str) else json.dumps(crs)).to_wkt()
        columns = [name for name in file.schema_arrow.names if name in (*COLUMNS, geometry)]
        empty = [] if file.metadata.num_rows else [file.read(columns)]
        for batch in empty or file.iter_batches(ROWS_AT_ONCE, columns=columns):
            yield _decoded(batch.to_pandas().rename(columns={geometry: "wkb"}), path), crs


def _decoded(rows: pandas.DataFrame, path: Path) -> pandas.DataFrame:
    return _objects(rows, shapely.from_wkb(rows["wkb"].to_numpy(object), on_invalid="fix"), path)


def _objects(rows: pandas.DataFrame, shapes: Shapes, source: Path | str) -> pandas.DataFrame:
    """The columns that counting uses, of one type whatever the format."""
    if "label" not in rows:
        raise DatasetError(f"{source} has no column `label`: give a scan's output")
    objects = pandas.DataFrame(rows).reindex(columns=[*COLUMNS, "fid"]).reset_index(drop=True)
    for name in NUMBERS:
        objects[name] = pandas.to_numeric(objects[name], errors="coerce").astype(float)
    objects["id"] = objects["id"].fillna(objects.pop("fid").astype(float))
    objects["cut"] = objects["cut"].isin([1, "1", "True", "true"])
    objects[["label", "scene"]] = objects[["label", "scene"]].astype("string")
    objects[["x", "y"]] = shapely.bounds(shapely.centroid(shapes))[:, :2]
    wkb = rows["wkb"].to_numpy(object) if isinstance(source, Path) else shapely.to_wkb(shapes)
    return objects.assign(wkb=pandas.array(wkb, WKB))


def _merged(parts: list[SavedScan]) -> SavedScan:
    """A folder's files as one result: in WGS 84, if their CRSs differ."""
    crs = parts[0].crs
    if not all(same_crs(part.crs, crs) for part in parts):
        if not all(is_on_earth(part.crs) for part in parts):
            raise DatasetError("Only some files of the folder have a CRS: count the others apart")
        crs, parts = WGS84, [_in_wgs84(part) for part in parts]
    objects = pandas.concat([part.objects for part in parts], ignore_index=True)
    coverage = pandas.concat([part.coverage for part in parts], ignore_index=True)
    imagery = {name: paths for part in parts for name, paths in part.record.imagery.items()}
    return SavedScan("", objects, crs, coverage, replace(parts[0].record, imagery=imagery))


def _in_wgs84(scan: SavedScan) -> SavedScan:
    shapes = scan.shapes(np.arange(len(scan.objects)))
    frame = GeoDataFrame(scan.objects, geometry=shapes, crs=scan.crs).to_crs(WGS84)
    objects = _objects(frame, frame.geometry.to_numpy(), scan.name)
    coverage = None if scan.coverage is None else _coverage_in(scan.coverage, WGS84)
    return replace(scan, objects=objects, crs=WGS84, coverage=coverage)


def _tidied(scan: SavedScan) -> SavedScan:
    """Undo what editing does: objects with no shape, no id, or a class spelt another way."""
    objects, notes = scan.objects.drop(columns=["lon", "lat"]), []
    objects["id"] = objects["id"].fillna(objects.index.to_series() + 1).astype("int64")
    if not (is_placed := np.isfinite(objects[["x", "y"]]).all(axis=1)).all():
        notes.append(f"Rows with no geometry are not counted: {(~is_placed).sum():,}.")
        objects = objects[is_placed].reset_index(drop=True)
    if scan.coverage is None:
        notes.append("This result does not say what ground was scanned, so no count is given as 0.")
    known: list[str] = []
    if scan.scanned is not None:
        known += scan.thresholds
        known += dict.fromkeys(name for classes in scan.scanned["classes"] for name in classes)
    typed = objects["label"].fillna("").astype("category")
    names = [name if name.strip() else UNLABELLED for name in typed.cat.categories]
    spellings = spellings_of([*known, *names])
    if len(spellings) > MAX_CLASSES:
        raise DatasetError(
            f"{scan.name} has over {MAX_CLASSES:,} different labels: put the class in `label`"
        )
    classes = list(dict.fromkeys(spellings[class_key(name)] for name in [*known, *names]))
    numbers = np.array([classes.index(spellings[class_key(name)]) for name in names], int)
    class_ids = numbers[typed.cat.codes.to_numpy()]
    order = np.argsort(-np.bincount(class_ids, minlength=len(classes)), kind="stable")
    labels = pandas.Categorical.from_codes(class_ids, classes)
    objects = objects.assign(label=labels.reorder_categories([classes[n] for n in order]))
    return replace(scan, objects=objects, notes=notes)
