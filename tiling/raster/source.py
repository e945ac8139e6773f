"""What a raster's header says, and what follows from it."""

import math
import operator
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from rasterio.enums import MaskFlags
from rasterio.io import DatasetReader

from aerofield.errors import OptionError, SceneError, option
from aerofield.geo.crs import Points, crs_name, is_on_earth, metres_per_unit, to_wkt
from aerofield.geo.georeference import Georeference
from aerofield.tiling.grid import Shape
from aerofield.tiling.raster.bands import Bands, choose_bands
from aerofield.tiling.raster.gdal import block_place, is_remote, open_raster, reading, redact_url
from aerofield.tiling.raster.jpeg_tiles import has_jpeg_tiles

MAX_SIDE = 10_000_000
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
    bands: NDArray[Any]
    """(bands, rows, cols): the chosen ones, then alpha."""
    mask: NDArray[Any] | None
    """Zero where the mask band hides a pixel."""


@dataclass(frozen=True, slots=True)
class Source:
    """One raster file. It is small, and can be sent to a worker."""

    path: str
    shape: Shape
    dtype: str
    bands: Bands
    nodata: float | None
    has_mask: bool
    stretch: tuple[float, float] | None
    georeference: Georeference
    axes: tuple[float, ...]
    """:meth:`Georeference.pixel_axes` at its middle, flattened."""
    metres_per_unit: float | None
    overviews: tuple[int, ...]
    block_shape: Shape
    is_stream: bool
    has_jpeg_tiles: bool
    files: tuple[str, ...]

    @property
    def is_striped(self) -> bool:
        return self.is_stream or self.block_shape[1] == self.shape[1] != self.block_shape[0]

    @property
    def pixel_axes(self) -> Points:
        """In metres, if the scale is known."""
        return np.reshape(self.axes, (2, 2)) * (self.metres_per_unit or 1)

    @property
    def gsd(self) -> float | None:
        """The side in metres of a square as large as a pixel."""
        if self.metres_per_unit is None:
            return None
        return float(np.sqrt(abs(np.linalg.det(self.pixel_axes))))


def describe(path: str, options: ReadOptions) -> Source:
    name = redact_url(path)
    with reading(path), open_raster(path) as dataset:
        _refuse_unusable(dataset, name)
        bands = choose_bands(dataset, name, options.bands)
        first = bands.indexes[0] - 1
        georeference = Georeference.of(dataset)
        axes = georeference.pixel_axes(np.array(dataset.shape[::-1]) / 2)
        if not 0 < (pixel := np.sqrt(abs(np.linalg.det(np.nan_to_num(axes))))) < np.inf:
            raise SceneError(
                f"The coordinates of {name} do not fit its CRS, "
                f"{crs_name(georeference.crs)}: assign the right one with gdal_edit"
            )
        metres = metres_per_unit(georeference.crs)
        # A local CRS that makes pixels so small is really counting degrees.
        if metres and metres * pixel < MIN_LOCAL_GSD and not is_on_earth(georeference.crs):
            metres = None
        shortest, longest = np.linalg.svd(axes, compute_uv=False)[::-1]
        if longest > MAX_PIXEL_ASPECT * shortest or (metres and metres * pixel < MIN_GSD):
            raise SceneError(
                f"{name} claims pixels of {longest:.3g} by {shortest:.3g}, which no aerial "
                "image has: correct its transform or its CRS with gdal_edit"
            )
        if dataset.driver == "GTiff" and not is_remote(path):
            _refuse_truncated(dataset, name)
        return Source(
            path=path if is_remote(path) else str(Path(path).absolute()),
            shape=dataset.shape,
            dtype=dataset.dtypes[first],
            bands=bands,
            nodata=dataset.nodatavals[first],
            has_mask=set(dataset.mask_flag_enums[first]) <= {MaskFlags.per_dataset},
            stretch=options.stretch or _tagged_stretch(dataset),
            georeference=georeference,
            axes=tuple(axes.ravel().tolist()),
            metres_per_unit=metres or (options.gsd / pixel if options.gsd else None),
            overviews=() if _is_stream(dataset) else tuple(dataset.overviews(first + 1)),
            block_shape=dataset.block_shapes[first],
            is_stream=_is_stream(dataset),
            has_jpeg_tiles=has_jpeg_tiles(dataset) and not is_remote(path),
            files=tuple(dataset.files),
        )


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


def _refuse_unusable(dataset: DatasetReader, name: str) -> None:
    if not dataset.count:
        remedy = f"name one, as in {dataset.subdatasets[0]}" if dataset.subdatasets else "give one"
        raise SceneError(f"{name} is not a single image: {remedy}")
    if dataset.dtypes[0].startswith("complex"):
        raise SceneError(f"{name} holds complex numbers, as radar does: give an optical image")
    if max(dataset.shape) > MAX_SIDE:
        raise SceneError(f"{name} is over {MAX_SIDE:,} pixels on a side: scan it in parts")


def _refuse_truncated(dataset: DatasetReader, name: str) -> None:
    """A download that stopped short is known by its last block, without scanning up to it."""
    rows, cols = dataset.block_shapes[0]
    last = (dataset.height - 1) // rows, (dataset.width - 1) // cols
    offset, size = block_place(dataset, dataset.count, *last)
    if offset + size > Path(dataset.name).stat().st_size:
        raise SceneError(f"{name} is truncated: copy or download it again")
