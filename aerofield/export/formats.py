"""Choosing a format by extension, and writing detections or any table in it."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from types import TracebackType
from typing import Self

import numpy as np
import pandas
import pyarrow
import shapely
from geopandas import GeoDataFrame

from aerofield.errors import OutputError
from aerofield.export import table, vectors
from aerofield.export.geopackage import write_geopackage
from aerofield.export.record import (
    SIDE_FILE,
    CoverageRow,
    ScanRecord,
    as_metadata,
    coverage_document,
    coverage_frame,
    record_document,
)
from aerofield.export.style import coverage_style, detections_style
from aerofield.export.table import SCHEMA, Columns, DetectionRows, concat_columns
from aerofield.export.task1 import Task1Lines
from aerofield.export.vectors import GEOMETRY, Layer
from aerofield.fields.layout import FieldLayout
from aerofield.files import Outputs
from aerofield.geo.crs import WGS84, is_on_earth
from aerofield.geo.vector_io import OWN_COVERAGE, OWN_LAYER
from aerofield.geo.vector_paths import writable
from aerofield.results import CanvasDetections

BATCHES_AT_ONCE = 500
"""So many small canvases' rows are joined at most, before they are spooled."""


@dataclass(frozen=True)
class Format:
    """An output format.

    Attributes:
        write: Writes a layer to a draft, and reads it back. None for Task 1, which is no table.
        has_layers: It holds the coverage as a second layer.
        has_metadata: It holds the scan's record, so that no side file is needed.
        needs_geometry: It cannot hold a plain table.
        is_rfc7946: Its coordinates are in WGS 84, and its rings run anticlockwise.
    """

    name: str
    write: Callable[[Path, Layer], None] | None
    has_layers: bool = False
    has_metadata: bool = False
    needs_geometry: bool = False
    is_rfc7946: bool = False

    @property
    def in_pixels(self) -> bool:
        """Whether it is in each scene's own pixels, and not on the map."""
        return self.write is None

    def stored_crs(self, crs: str | None) -> str | None:
        """Return the CRS that a layer in ``crs`` has once it is written."""
        if not self.is_rfc7946:
            return crs
        if not is_on_earth(crs):
            raise OutputError(
                f"{self.name} is always in WGS 84, and this has no CRS: write a .gpkg"
            )
        return WGS84


GEOJSON = Format("GeoJSON", vectors.write_geojson, needs_geometry=True, is_rfc7946=True)
GEOPARQUET = Format("GeoParquet", vectors.write_geoparquet, has_metadata=True)
FORMATS = {
    ".gpkg": Format("GeoPackage", write_geopackage, has_layers=True, has_metadata=True),
    ".geojson": GEOJSON,
    ".json": GEOJSON,
    ".parquet": GEOPARQUET,
    ".geoparquet": GEOPARQUET,
    ".fgb": Format("FlatGeobuf", vectors.write_flatgeobuf, needs_geometry=True),
    ".shp": Format("Shapefile", vectors.write_shapefile, needs_geometry=True),
    ".csv": Format("CSV", vectors.write_csv),
    ".zip": Format("DOTA Task 1", None),
}


def format_of(path: Path) -> Format:
    """Return the format that a scan's output has by its extension."""
    try:
        return FORMATS[path.suffix.lower()]
    except KeyError:
        raise OutputError(
            f"{path} has no extension that aerofield writes: use {', '.join(FORMATS)}, "
            "or end a folder's name with /"
        ) from None


def reserve_detections(outputs: Outputs, path: Path, overwrite: bool | None = None) -> None:
    """Reserve a path for a :class:`DetectionWriter`, with its layers or its side file."""
    kind = format_of(path)
    side_files = () if kind.has_metadata or kind.in_pixels else (SIDE_FILE,)
    outputs.reserve(path, overwrite, (OWN_LAYER, OWN_COVERAGE), side_files)


class DetectionWriter:
    """Writes a scan's result, which it is given a canvas at a time, in bounded memory.

    Use it in a ``with`` block: :meth:`add` each canvas, then :meth:`finish`. The file is in place
    when the block ends. Rows wait in an Arrow file until then, because GDAL is fast only when it
    can pull a whole layer as one stream.

    Args:
        outputs: Where ``path`` was reserved, by :func:`reserve_detections`.
        layout: The model's classes.
        names: The name of each source's path.
        crs: The CRS of the layer and of its coverage.
    """

    def __init__(
        self,
        outputs: Outputs,
        path: Path,
        layout: FieldLayout,
        names: Mapping[str, str],
        crs: str | None,
    ) -> None:
        self._path, self._format, self._layout, self._crs = path, format_of(path), layout, crs
        self._rows: Task1Lines | _Spool
        with ExitStack() as stack:
            self._draft = stack.enter_context(outputs.write(path))
            if self._format.in_pixels:
                self._rows = Task1Lines(self._draft.parent, layout, names)
            else:
                stored_crs = self._format.stored_crs(crs)
                rows = DetectionRows(layout, names, stored_crs)
                self._rows = _Spool(stack, self._draft, rows, stored_crs, self._format.is_rfc7946)
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._stack.__exit__(kind, error, traceback)

    def add(self, found: CanvasDetections) -> None:
        """Take the objects of one more canvas."""
        self._rows.add(found)

    def finish(self, coverage: Sequence[CoverageRow], record: ScanRecord) -> None:
        """Write the objects with their coverage and record, and read them back."""
        kind = self._format
        if isinstance(self._rows, Task1Lines):
            self._rows.write(self._draft)
            return
        assert kind.write
        footprints = coverage_frame(coverage, self._crs)
        document = record_document(record, coverage, self._path)
        if not kind.has_layers:
            document |= coverage_document(footprints)
        layer = self._rows.layer()
        if self._layout.is_point.all():  # even if it is empty, so that points can be added to it
            layer = replace(layer, geometry_type="Point")
        if kind.has_metadata:
            layer = replace(layer, metadata=as_metadata(document))
        else:
            side_file = self._draft.with_name(self._draft.name + SIDE_FILE)
            side_file.write_text(json.dumps(document, indent=1), "ascii")
        with writable(self._draft) as plain:
            if kind.has_layers:
                style = detections_style(self._layout, is_on_earth(self._crs))
                kind.write(plain, replace(layer, style=style))
                layer = Layer.from_frame(OWN_COVERAGE, footprints, coverage_style())
                layer = replace(layer, geometry_type="MultiPolygon")
            kind.write(plain, layer)


class _Spool:
    """Rows that wait in an Arrow stream beside a draft."""

    def __init__(
        self,
        stack: ExitStack,
        draft: Path,
        rows: DetectionRows,
        crs: str | None,
        is_anticlockwise: bool,
    ) -> None:
        self._rows, self._crs, self._is_anticlockwise = rows, crs, is_anticlockwise
        self._stack, self._path = stack, os.fsencode(draft.with_name("rows.arrows"))
        self._file = stack.enter_context(pyarrow.OSFile(self._path, "w"))
        options = pyarrow.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        self._stream = pyarrow.ipc.new_stream(self._file, SCHEMA, options=options)
        self._waiting: list[Columns] = []
        self._spooled = 0
        self._kinds: set[str] = set()

    def add(self, found: CanvasDetections) -> None:
        for columns in self._rows.place(found):
            self._waiting.append(columns)
            is_full = self._rows.count - self._spooled >= table.ROWS_AT_ONCE
            if is_full or len(self._waiting) >= BATCHES_AT_ONCE:
                self._flush()

    def layer(self) -> Layer:
        self._flush()
        self._stream.close()
        self._file.close()
        rows = pyarrow.ipc.open_stream(self._stack.enter_context(pyarrow.OSFile(self._path)))
        return Layer(OWN_LAYER, rows, self._spooled, self._crs, vectors.geometry_type(self._kinds))

    def _flush(self) -> None:
        if not self._waiting:
            return
        columns = concat_columns(self._waiting)
        shapes = columns[GEOMETRY]
        firsts = np.unique(shapely.get_type_id(shapes), return_index=True)[1]
        self._kinds |= {shape.geom_type for shape in shapes[firsts]}
        if self._is_anticlockwise:
            _turn_anticlockwise(shapes)
        columns[GEOMETRY] = shapely.to_wkb(shapes)
        arrays = [pyarrow.array(columns[f.name], f.type, from_pandas=True) for f in SCHEMA]
        self._stream.write_batch(pyarrow.record_batch(arrays, schema=SCHEMA))
        self._waiting, self._spooled = [], self._rows.count


def _turn_anticlockwise(shapes: np.ndarray) -> None:
    """Reverse clockwise boxes in place, so that each ring still starts with its front edge."""
    rings = shapely.get_exterior_ring(shapes)
    is_clockwise = ~shapely.is_ccw(rings) & ~shapely.is_missing(rings)
    corners = shapely.get_coordinates(rings[is_clockwise]).reshape(-1, 5, 2)
    shapes[is_clockwise] = shapely.polygons(corners[:, [1, 0, 3, 2]])


def reserve_table(outputs: Outputs, path: Path, layer: str) -> None:
    """Reserve a path for :func:`write_table`, if its extension is that of a table."""
    _table_writer(path)
    outputs.reserve(path, layers=(layer,))


def write_table(
    outputs: Outputs, path: Path, frame: pandas.DataFrame, layer: str, style: str | None = None
) -> None:
    """Write a GeoDataFrame or DataFrame. Only a GeoPackage keeps ``style``, which is QML."""
    write, kind = _table_writer(path), format_of(path)
    if kind.needs_geometry and not isinstance(frame, GeoDataFrame):
        frame = GeoDataFrame(frame, geometry=[None] * len(frame), crs=WGS84)
    rows = Layer.from_frame(layer, frame, style)
    kind.stored_crs(rows.crs)
    with outputs.write(path) as draft, writable(draft) as plain:
        write(plain, rows)


def _table_writer(path: Path) -> Callable[[Path, Layer], None]:
    writers = {suffix: kind.write for suffix, kind in FORMATS.items() if kind.write}
    if path.suffix.lower() not in writers:
        raise OutputError(f"{path} has no extension of a table: use {', '.join(writers)}")
    return writers[path.suffix.lower()]
