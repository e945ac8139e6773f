"""Labels as CSV: DeepForest's, Roboflow's and RetinaNet's in pixels, or any table on the map."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas
import shapely
from geopandas import GeoDataFrame

from aerofield.boxes import Floats, Shapes
from aerofield.datasets.columns import as_numbers, read_classes, shared_class
from aerofield.datasets.files import MAX_NUMBER, read_text
from aerofield.datasets.formats.base import Context, ImageLabels
from aerofield.datasets.images import IMAGE_SUFFIXES
from aerofield.errors import DatasetError, error_summary
from aerofield.geo.crs import WGS84

SUFFIX = ".csv"
DELIMITERS = ",;\t|"
MAX_TITLE_LINES = 30
LONLAT_COLUMNS = [(x, y) for x in ("longitude", "lon", "long", "lng") for y in ("latitude", "lat")]
GEOMETRY_COLUMNS = [
    *[(name,) for name in ("wkt", "geometry", "geom", "thegeom", "wktgeom")],
    ("x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4"),
    ("xmin", "ymin", "xmax", "ymax"),
    ("x1", "y1", "x2", "y2"),
    ("left", "top", "right", "bottom"),
    *LONLAT_COLUMNS,
    ("x", "y"),
    ("easting", "northing"),
    ("pointx", "pointy"),
    ("xcoord", "ycoord"),
]
"""In order of preference, in lower case and without punctuation."""
IMAGE_COLUMNS = ("imagepath", "filename", "image", "imagename", "imageid", "file", "img")
RETINANET_HEADER = ["image_path", "xmin", "ymin", "xmax", "ymax", "label"]
"""Its files have these columns, and no header."""
MAX_NESTING = 20
CURVES = re.compile("curve|circular|surface", re.I)
MAX_CELL_LENGTH = 2**24
"""A traced outline's WKT can exceed the csv module's own limit."""


class _Header(NamedTuple):
    names: list[str]
    delimiter: str
    lines_before_data: int
    geometry: tuple[str, ...]


def recognises(head: str) -> bool:
    """Say whether a file has columns of geometry."""
    return _find_header(head.splitlines()) is not None


def is_in_pixels(head: str, has_image: bool) -> bool:
    """Say whether a table that was found among images labels them, by its header.

    ``has_image`` says that it is named as one. Cameras' positions and a scan's output do not.
    """
    if not (header := _find_header(head.splitlines())) or header.geometry in LONLAT_COLUMNS:
        return False
    keys = set(map(_key, header.names))
    return keys.isdisjoint({"scene", "z"}) and (has_image or not keys.isdisjoint(IMAGE_COLUMNS))


def read(file: Path, context: Context) -> Iterator[ImageLabels]:
    """Read a table in pixels. With no column of images, it is of the one that has its name."""
    frame = read_table(file)
    column = image_column(frame)
    layer = shared_class(file.parent.name if context.index.has_stem(file.stem) else file.stem)
    names, is_named = read_classes(frame, layer, file, context.class_column, context.notes)
    images = frame[column].to_numpy() if column else np.full(len(frame), "")
    shapes = frame.geometry.to_numpy()
    groups = pandas.Series(images).groupby(images, sort=False).indices
    for image, rows in (groups or ({} if column else {"": []})).items():
        found = ImageLabels(file, image, unnamed=not is_named)
        for name, shape in zip(names[rows], shapes[rows], strict=True):
            # An image with no objects has a blank row, or in DeepForest a box of zeros.
            for part in [] if shape is None or not any(shape.bounds) else shapely.get_parts(shape):
                _add_shape(found, name, part)
        yield found


def _add_shape(found: ImageLabels, name: str, shape: shapely.Geometry) -> None:
    points = shapely.get_coordinates(shape).ravel()
    if len(points) == 2:
        found.add_point(name, points)
    elif isinstance(shape, shapely.LineString) and len(points):
        found.add_line(name, points)
    elif len(points):
        found.add_outline(name, points)


def read_table(file: Path) -> GeoDataFrame:
    """Read a CSV's rows as text, with their geometry. Only longitudes and latitudes give a CRS."""
    lines = io.StringIO(read_text(file))
    if not (header := _find_header(list(islice(lines, MAX_TITLE_LINES)))):
        raise DatasetError(
            f"{file} has no columns of geometry: head them WKT; or x, y; or lon, lat; "
            "or xmin, ymin, xmax, ymax"
        )
    lines.seek(0)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_LENGTH))
    data = islice(lines, header.lines_before_data, None)
    reader = csv.reader(data, delimiter=header.delimiter, skipinitialspace=True)
    rows, width = {}, len(header.names)
    try:
        for row in reader:
            number, cells = header.lines_before_data + reader.line_num, [c.strip() for c in row]
            if any(cells[width:]):
                raise DatasetError(
                    f"{file}, line {number}, has more cells than the header: "
                    f"put quotes round any that holds {header.delimiter!r}"
                )
            if any(cells) and cells != header.names:
                rows[number] = (cells + [""] * width)[:width]
    except csv.Error as error:
        raise DatasetError(f"Cannot read {file} ({error_summary(error)}): correct it") from None
    table = pandas.DataFrame(list(rows.values()), list(rows), header.names, dtype=object)
    table = table.loc[:, ~table.columns.map(_key).duplicated()]
    geometry = _geometry(table, header, file)
    crs = WGS84 if header.geometry in LONLAT_COLUMNS else None
    kept = [name for name in table.columns if name != "geometry"]
    return GeoDataFrame(table[kept], geometry=geometry, crs=crs)


def image_column(frame: GeoDataFrame) -> str | None:
    """Return the column that names each row's image, if there is one."""
    by_key = {_key(name): name for name in frame.columns}
    return next((by_key[key] for key in IMAGE_COLUMNS if key in by_key), None)


def _key(name: str) -> str:
    return re.sub(r"\(.*?\)|[\W_]", "", name[:100].lower())


def _find_header(lines: list[str]) -> _Header | None:
    """The first line with columns of geometry. Excel's ``sep=;`` and titles may come before it."""
    for number, line in enumerate(lines[:MAX_TITLE_LINES]):
        for delimiter in DELIMITERS:
            try:
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            except csv.Error:
                continue
            names = [cell.strip() for cell in cells]
            keys = set(map(_key, names))
            if geometry := next((own for own in GEOMETRY_COLUMNS if keys.issuperset(own)), None):
                return _Header(names, delimiter, number + 1, geometry)
            is_retinanet = len(names) == 6 and Path(names[0]).suffix.lower() in IMAGE_SUFFIXES
            if is_retinanet and not number and all(re.fullmatch(r"\d*", n) for n in names[1:5]):
                return _Header(RETINANET_HEADER, delimiter, 0, tuple(RETINANET_HEADER[1:5]))
    return None


def _geometry(table: pandas.DataFrame, header: _Header, file: Path) -> Shapes:
    by_key = {_key(name): name for name in table.columns}
    columns = [by_key[key] for key in header.geometry]
    if len(columns) == 1:
        return _from_wkt(table[columns[0]], file)
    has_size = {"width", "height"} <= by_key.keys() or {"w", "h"} <= by_key.keys()
    if header.geometry == ("x", "y") and has_size and by_key.keys() & set(IMAGE_COLUMNS):
        raise DatasetError(
            f"{file} does not say whether x, y is a box's corner or its centre: "
            "give xmin, ymin, xmax and ymax"
        )
    is_blank = (table[columns] == "").all(axis=1).to_numpy()
    values = np.column_stack([_numbers(table[c][~is_blank], header, file) for c in columns])
    shapes = np.full(len(table), None)
    if len(columns) == 2:
        shapes[~is_blank] = shapely.points(values)
    elif len(columns) == 4:
        shapes[~is_blank] = shapely.box(*values.T)
    else:
        shapes[~is_blank] = shapely.polygons(values.reshape(-1, 4, 2))
    return shapes


def _numbers(texts: pandas.Series, header: _Header, file: Path) -> Floats:
    numbers = as_numbers(texts)
    is_bad = ~(np.abs(numbers) < MAX_NUMBER)
    if header.delimiter == ",":  # then 1,234 may have a decimal comma, or one between thousands
        is_bad |= texts.str.fullmatch(r"-?[1-9]\d{0,2},\d{3}").to_numpy(bool)
    if is_bad.any():
        raise DatasetError(
            f"{file}, line {texts.index[is_bad][0]}, has {texts[is_bad].iloc[0][:40]!r} for "
            f"{texts.name}: write a plain number, such as 1234.5"
        )
    return numbers


def _from_wkt(texts: pandas.Series, file: Path) -> Shapes:
    # GEOS parses by recursion, and knows curves that shapely does not.
    is_plain = (texts.str.count("(?i)collection") <= MAX_NESTING) & ~texts.str.contains(CURVES)
    with np.errstate(all="ignore"):
        shapes = shapely.from_wkt(texts.where(is_plain, "").to_numpy(object), on_invalid="ignore")
    is_bad = shapely.is_missing(shapes) & (texts != "").to_numpy(bool)
    points, rows = shapely.get_coordinates(shapes, return_index=True)
    is_bad[rows[~(np.abs(points) < MAX_NUMBER).all(axis=1)]] = True
    if is_bad.any():
        raise DatasetError(
            f"{file}, line {texts.index[is_bad][0]}, has no valid WKT in {texts.name}: "
            "write POLYGON ((x y, ...)) or POINT (x y), with no curves"
        )
    return np.asarray(shapes)
