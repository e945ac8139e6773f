"""A raster's header: how it is to be read, and where it lies."""

import math
import operator
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from rasterio.enums import MaskFlags
from rasterio.io import DatasetReader

from aerofield.errors import OptionError, SceneError, option
from aerofield.geo.crs import (
    WGS84,
    Points,
    antimeridian_copies,
    crs_name,
    is_on_earth,
    metres_per_unit,
    parse_crs,
    same_crs,
    to_lonlat,
    to_wkt,
)
from aerofield.geo.georeference import Georeference
from aerofield.tiling.grid import PixelBounds, Shape
from aerofield.tiling.raster.bands import Bands, choose_bands
from aerofield.tiling.raster.checks import refuse_oversized, refuse_truncated, refuse_unusable
from aerofield.tiling.raster.gdal import is_remote, is_url, open_raster, reading, redact_url
from aerofield.tiling.raster.gdal.access import files_of
from aerofield.tiling.raster.gdal.vsi import read_start
from aerofield.tiling.raster.photo import photo_gsd
from aerofield.tiling.raster.stretch import Stretch

MAX_PRJ_BYTES = 1 << 16
LOSSY = re.compile("JPEG|JP2|WEBP|JXL|ECW|MrSID|MBTiles")
"""In the name of a driver or of a compression."""
MAX_PIXEL_ASPECT = 20
MIN_GSD, MIN_LOCAL_GSD = 0.001, 0.003
STREAMS = ("PNG", "JPEG", "GIF", "BIGGIF", "WEBP")
"""Drivers that can reach a row only by decoding all rows above it."""
STRETCH_TAG = "AEROFIELD_STRETCH"
"""Black and white as they were settled for the whole scene, which one patch cannot tell."""


@dataclass(frozen=True, slots=True)
class ReadOptions:
    """What a user may say about how to read a raster."""

    bands: tuple[int, ...] | None = None
    """Red, green and blue, or one band for grey, counted from 1."""
    stretch: tuple[float, float] | None = None
    """The values that become black and white."""
    gsd: float | None = None
    """Metres a pixel, for an image whose CRS does not say."""
    crs: str | None = None
    """As WKT, for an image that has coordinates but does not say what they are."""
    nodata: float | None = None
    """The value that means no data, in place of the file's own and of any collar."""

    @classmethod
    def of(
        cls,
        bands: str | int | Iterable[int] | None = None,
        stretch: str | Iterable[float] | None = None,
        gsd: str | float | None = None,
        crs: object = None,
        nodata: str | float | None = None,
    ) -> "ReadOptions":
        """Make options from what people type: numbers or text, and a CRS in any spelling.

        >>> ReadOptions.of("3,2,1", "0, 255") == ReadOptions.of([3, 2, 1], (0, 255))
        True
        """
        return cls(
            bands=_parsed("bands", bands, lambda text: tuple(map(_whole, _items(text)))),
            stretch=_parsed("stretch", stretch, lambda text: tuple(map(float, _items(text)))),
            gsd=_parsed("gsd", gsd, float),
            crs=_parsed("crs", crs, to_wkt),
            nodata=_parsed("nodata", nodata, float),
        )

    def __post_init__(self) -> None:
        if self.bands is not None and (len(self.bands) not in (1, 3) or min(self.bands) < 1):
            raise _misuse("bands")
        if self.stretch is not None and not (
            len(self.stretch) == 2 and -math.inf < self.stretch[0] < self.stretch[1] < math.inf
        ):
            raise _misuse("stretch")
        if self.gsd is not None and not MIN_GSD <= self.gsd < math.inf:
            raise _misuse("gsd")


def _parsed(name: str, value: object, parse: Callable[[Any], Any]) -> Any:
    try:
        return None if value is None else parse(value)
    except (TypeError, ValueError) as error:
        raise _misuse(name) from error


def _items(value: Any) -> list[Any]:
    return (
        value.split(",")
        if isinstance(value, str)
        else list(value if np.iterable(value) else [value])
    )


def _whole(number: str | int) -> int:
    return int(number) if isinstance(number, str) else operator.index(number)


def _misuse(name: str) -> OptionError:
    meaning, example = {
        "bands": ("three band numbers or one, counted from 1", (3, 2, 1)),
        "stretch": ("the value of black, then a higher one", (100, 1800)),
        "gsd": (f"a pixel's size in metres, {MIN_GSD} or more", 0.3),
        "crs": ("a projected or geographic CRS, as a code, WKT or a PROJ string", "EPSG:25833"),
        "nodata": ("one number", 255),
    }[name]
    return OptionError(f"{option(name)} takes {meaning}: {option(name, example)}")


class Raw(NamedTuple):
    """A window of a raster, as it is stored."""

    bands: NDArray[Any]
    """(bands, rows, cols): the chosen ones, then alpha."""
    mask: NDArray[Any] | None
    """(rows, cols): zero where the mask band hides a pixel."""


@dataclass(frozen=True, slots=True)
class Source:
    """One raster, and how to read it. It holds no pixels and can be sent to a worker."""

    path: str
    shape: Shape
    dtype: str
    bands: Bands
    nodata: float | tuple[float, ...] | None
    """One value, or one for each of the chosen bands."""
    is_nodata_stated: bool
    """Whether the user gave ``nodata``."""
    has_mask: bool
    stretch: tuple[float, float] | None
    """Black and white, as the user or the file's tag states them."""
    georeference: Georeference
    axes: tuple[float, ...]
    """:meth:`Georeference.pixel_axes` at its middle, flattened."""
    metres_per_unit: float | None
    is_scaled_by_camera: bool
    overviews: tuple[int, ...]
    """Each one's reduction."""
    block_shape: Shape
    is_stream: bool
    """Whether a row can be reached only by decoding all rows above it."""
    is_lossy: bool
    has_jpeg_tiles: bool
    files: tuple[str, ...]
    """As GDAL lists them. :mod:`~aerofield.tiling.raster.dependencies` finds the rest."""
    is_online: bool
    """Whether it, or one of its files, is a URL."""
    shared_stretch: Stretch | None = None
    """The stretch of the larger image that it is a piece of."""

    @property
    def is_striped(self) -> bool:
        """Whether it is stored in whole rows, and not in tiles."""
        return _is_striped(self.shape, self.block_shape, self.is_stream)

    @property
    def pixel_axes(self) -> Points:
        """(2, 2): a step right and a step down, as columns; in metres, if the scale is known."""
        return np.reshape(self.axes, (2, 2)) * (self.metres_per_unit or 1)

    @property
    def gsd(self) -> float | None:
        """The ground sample distance: the side in metres of a square as large as a pixel."""
        if self.metres_per_unit is None:
            return None
        a, b, c, d = self.axes
        return math.sqrt(abs(a * d - b * c)) * self.metres_per_unit


def describe(path: str, options: ReadOptions) -> Source:
    """Read a raster's header, and settle its bands, no-data, place and scale.

    Raises:
        SceneError: It cannot be opened, or cannot be a whole, sound aerial image.
    """
    with reading(path), open_raster(path) as dataset:
        refuse_unusable(dataset, path)
        is_stream = _is_stream(dataset)
        refuse_oversized(
            dataset, path, _is_striped(dataset.shape, dataset.block_shapes[0], is_stream)
        )
        refuse_truncated(dataset, path)
        bands = choose_bands(dataset, redact_url(path), options.bands)
        first = bands.indexes[0] - 1
        place = read_georeference(dataset, path, options.crs)
        axes, pixel, metres = _measure(place, dataset.shape, redact_url(path))
        is_photo = not (metres or options.gsd) and place.space is None
        camera_gsd = photo_gsd(dataset) if is_photo else None
        gsd, files = options.gsd or camera_gsd, files_of(dataset)
        nodata = _declared_nodata(dataset, bands) if options.nodata is None else options.nodata
        compression = dataset.tags(ns="IMAGE_STRUCTURE").get("COMPRESSION", "")
        return Source(
            path=path if is_remote(path) else str(Path(path).absolute()),
            shape=dataset.shape,
            dtype=dataset.dtypes[first],
            bands=bands,
            nodata=nodata,
            is_nodata_stated=options.nodata is not None,
            has_mask=set(dataset.mask_flag_enums[first]) <= {MaskFlags.per_dataset},
            stretch=options.stretch or _tagged_stretch(dataset),
            georeference=place,
            axes=tuple(axes.ravel().tolist()),
            metres_per_unit=metres or (gsd / pixel if gsd else None),
            is_scaled_by_camera=camera_gsd is not None,
            overviews=() if is_stream else tuple(dataset.overviews(first + 1)),
            block_shape=dataset.block_shapes[first],
            is_stream=is_stream,
            is_lossy=bool(LOSSY.search(dataset.driver + compression)),
            has_jpeg_tiles=_has_jpeg_tiles(dataset, compression) and not is_remote(path),
            files=files,
            is_online=any(map(is_url, (path, *files))),
        )


def reading_warnings(source: Source, options: ReadOptions) -> list[str]:
    """Say what a user should know of a source's place and scale."""
    place, lines = source.georeference, []
    if not place.is_affine:
        method = "control points" if place.gcps else "RPCs"
        lines.append(
            f"Placed by {method} and not orthorectified: positions are off where there is relief"
        )
    if options.crs and not same_crs(options.crs, place.crs):
        lines.append(f"{option('crs')} is not used where a scene has a CRS of its own")
    if source.gsd is None:
        remedy = option("gsd") if place.space is None else f"{option('crs')} or {option('gsd')}"
        lines.append(
            "The pixel size is unknown. The counts depend on it, and sizes in metres are empty: "
            f"give {remedy}"
        )
    elif source.is_scaled_by_camera:
        lines.append(
            "The pixel size comes from the photo's lens and its height above take-off: "
            f"give {option('gsd')} if the ground lies much higher or lower"
        )
    elif options.gsd and abs(source.gsd / options.gsd - 1) > 0.01:
        lines.append(f"{option('gsd')} is not used where a scene's CRS gives its pixel size")
    return lines


def read_georeference(dataset: DatasetReader, path: str, crs: str | None = None) -> Georeference:
    """Return a dataset's georeference. Where it names no CRS, that is ``crs``, else its .prj's."""
    place = Georeference.of(dataset)
    if is_on_earth(place.crs):
        return place
    if place.space is None:
        if crs:
            raise SceneError(
                f"{redact_url(path)} has no coordinates for {option('crs')} to apply to: "
                f"put its world file beside it, or give only {option('gsd')}"
            )
        return place
    return replace(place, crs=crs or _prj_crs(dataset, path) or place.crs)


def outlines(place: Georeference, shape: Shape, margin: int = 0) -> NDArray[np.object_]:
    """Return a raster's outline in ``place.space``: a polygon, or two at the antimeridian."""
    ring = place.to_map(PixelBounds.of(shape).padded(margin).outline(4))
    if place.space == WGS84:
        return antimeridian_copies(to_lonlat(ring, place.crs), WGS84)
    return antimeridian_copies(ring, None)


def _prj_crs(dataset: DatasetReader, path: str) -> str | None:
    """GDAL reads a world file, but for most formats not the .prj that comes with it."""
    if not (files := dataset.files) or ("?" in path and is_url(path)):
        return None
    image = files[0]
    for stem in (os.path.splitext(image)[0], image):
        for suffix in (".prj", ".PRJ"):
            if content := read_start(stem + suffix, MAX_PRJ_BYTES):
                try:
                    return _parse_prj(content)
                except ValueError as error:
                    raise SceneError(
                        f"Cannot read the CRS in the .prj file of {redact_url(path)}: "
                        f"state it with {option('crs')}"
                    ) from error
    return None


@lru_cache(16)
def _parse_prj(content: bytes) -> str:
    """ESRI's WKT has no EPSG code, which is looked up so that outputs can name it."""
    wkt = to_wkt(content.decode("utf-8-sig", "replace").strip())
    code = parse_crs(wkt).to_authority(min_confidence=90)
    return to_wkt(code) if code else wkt


@np.errstate(all="ignore")  # absurd coordinates are refused below
def _measure(place: Georeference, shape: Shape, name: str) -> tuple[Points, float, float | None]:
    """A pixel's axes (2, 2), its side, and the metres in their unit if the CRS says."""
    axes = place.pixel_axes(np.array(shape[::-1]) / 2)
    if not 0 < (pixel := np.sqrt(abs(np.linalg.det(np.nan_to_num(axes))))) < np.inf:
        raise SceneError(
            f"The coordinates of {name} do not fit its CRS, "
            f"{crs_name(place.crs)}: assign the right one with gdal_edit"
        )
    metres = metres_per_unit(place.crs)
    # A local CRS that makes pixels so small is really counting degrees.
    if metres and metres * pixel < MIN_LOCAL_GSD and not is_on_earth(place.crs):
        metres = None
    longest, shortest = np.linalg.svd(axes, compute_uv=False)
    if longest > MAX_PIXEL_ASPECT * shortest or (metres and metres * pixel < MIN_GSD):
        raise SceneError(
            f"{name} claims pixels of {longest:.3g} by {shortest:.3g}, which no aerial "
            "image has: correct its transform or its CRS with gdal_edit"
        )
    return axes, float(pixel), metres


def _declared_nodata(dataset: DatasetReader, bands: Bands) -> float | tuple[float, ...] | None:
    """The bands' own no-data values, or the colour in the tag NODATA_VALUES."""
    try:
        colour = [float(value) for value in (dataset.get_tag_item("NODATA_VALUES") or "").split()]
    except ValueError:
        colour = []
    declared = colour if len(colour) == dataset.count else dataset.nodatavals
    values = tuple(declared[band - 1] for band in bands.indexes)
    return values if None not in values and len(set(map(str, values))) > 1 else values[0]


def _tagged_stretch(dataset: DatasetReader) -> tuple[float, float] | None:
    found = re.fullmatch(r"(\d+),(\d+)", dataset.get_tag_item(STRETCH_TAG) or "")
    is_valid = found and dataset.dtypes[0] == "uint8" and int(found[1]) < int(found[2])
    return (float(found[1]), float(found[2])) if found and is_valid else None


def _is_stream(dataset: DatasetReader) -> bool:
    if dataset.driver != "GTiff":
        return dataset.driver in STREAMS
    # GDAL presents one huge strip as rows, none of which has an offset of its own.
    is_split = dataset.block_shapes[0][0] == 1 and dataset.height > 1
    return is_split and dataset.get_tag_item("BLOCK_OFFSET_0_1", "TIFF", bidx=1) is None


def _is_striped(shape: Shape, block_shape: Shape, is_stream: bool) -> bool:
    return is_stream or block_shape[1] == shape[1] != block_shape[0]


def _has_jpeg_tiles(dataset: DatasetReader, compression: str) -> bool:
    rows, cols = dataset.block_shapes[0]
    return (
        dataset.driver == "GTiff"
        and compression == "YCbCr JPEG"
        and dataset.dtypes == ("uint8",) * 3
        and rows == cols
    )
