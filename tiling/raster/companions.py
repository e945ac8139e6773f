"""Telling a delivery's imagery from what comes with it: elevation models, masks and thumbnails.

What a file holds counts against it only where another file shows the same ground, or where it
cannot be imagery. A file that cannot be opened is kept, so that the scan reports it.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from itertools import accumulate, product
from pathlib import PurePath

import numpy as np
import shapely
from rasterio.enums import ColorInterp
from rasterio.windows import Window

from aerofield.errors import SceneError
from aerofield.geo.georeference import Georeference
from aerofield.tiling.grid import Shape
from aerofield.tiling.raster.gdal import open_raster, reading
from aerofield.tiling.raster.photo import camera_tags
from aerofield.tiling.raster.source import outlines, read_georeference

PICTURES = {".png", ".jpg", ".jpeg", ".bmp", ".webp"}
COMPANION_NAME = re.compile(
    r"(^|[-_. ])(browse|thumb(nail)?|preview|quicklook|overview|ovr|layout|mask|msk|udm2?)$", re.I
)
PRODUCT_WORDS = {
    "dem", "dsm", "dtm", "chm", "elevation", "hillshade", "slope", "ndvi", "ndre", "nir", "thermal",
    "mask", "udm", "cloud", "clouds", "quality", "confidence",
}  # fmt: skip
"""In the name of a file whose ground another shows, these tell what its pixels cannot."""
OWN_PICTURES = ("aerofield preview", "aerofield fields")
SAMPLE, SAMPLES_A_SIDE = 64, 4
MASK_VALUES = 16
"""A band with no more values than this is a mask or a map of classes."""
THUMBNAIL_SIDE, THUMBNAIL_REDUCTION = 2048, 3
MOSTLY, WHOLLY = 0.5, 0.9
PAN_GAIN = 1.9
"""A single band that is so much finer than the colour may be panchromatic, and is worth more."""
TERRAIN_CURVATURE, TERRAIN_CONTRAST = 0.03, 0.005
"""Heights bend little for their spread, or else spread little for their level."""


class Kind(IntEnum):
    """What a raster's bands suggest, from the most like a photograph to the least."""

    COLOUR = 0
    MULTISPECTRAL = 1
    GREY = 2
    MEASUREMENTS = 3


@dataclass(frozen=True)
class Header:
    """What a raster says of itself."""

    path: str
    shape: Shape = (0, 0)
    kind: Kind | None = None
    """None if it cannot be opened, or only holds other images."""
    band_count: int = 0
    is_8_bit: bool = False
    place: Georeference = Georeference()  # noqa: RUF009
    is_photo: bool = False
    is_ours: bool = False
    images: tuple[str, ...] = ()
    """GDAL's names of the images that it holds, if there are several."""

    @cached_property
    def bounds(self) -> list[float] | None:
        """Its bounding box in ``place.space``; None if it has no place."""
        if self.place.space is None:
            return None
        with np.errstate(all="ignore"):
            bounds = shapely.bounds(outlines(self.place, self.shape)[0])
        return (
            bounds.tolist()
            if np.isfinite(bounds).all() and (bounds[:2] < bounds[2:]).all()
            else None
        )

    @property
    def pixels(self) -> int:
        """How many pixels it has."""
        return self.shape[0] * self.shape[1]

    @cached_property
    def area(self) -> float:
        """The area of its bounding box."""
        return _overlap(self, self)

    @property
    def pixel_size(self) -> float:
        """About the side of a pixel, in the units of its bounding box."""
        return float(np.sqrt(self.area / self.pixels))

    def samples(self) -> list[np.ma.MaskedArray]:
        """Read small windows of its first band, spread over it."""
        tops, lefts = (
            np.unique(np.linspace(0, max(side - SAMPLE, 0), SAMPLES_A_SIDE + 2, dtype=int)[1:-1])
            for side in self.shape
        )
        windows = [Window(left, top, SAMPLE, SAMPLE) for top, left in product(tops, lefts)]
        try:
            with reading(self.path), open_raster(self.path) as dataset:
                return [
                    np.ma.masked_invalid(dataset.read(1, window=w, masked=True)) for w in windows
                ]
        except SceneError:
            return []

    @cached_property
    def value_count(self) -> int:
        """How many different values its samples hold."""
        return len(np.unique(np.concatenate([[], *(part.compressed() for part in self.samples())])))

    @property
    def is_terrain(self) -> bool:
        """Whether all of its samples are too smooth or too even for a photograph."""
        whole = [part.data.astype(float) for part in self.samples() if not np.ma.is_masked(part)]
        varied = [part for part in whole if part.shape[1] > 2 and np.ptp(part)]
        return bool(varied) and all(
            np.median(np.abs(np.diff(part, 2))) < TERRAIN_CURVATURE * part.std()
            or part.std() < TERRAIN_CONTRAST * abs(part.mean())
            for part in varied
        )


def read_header(path: str) -> Header:
    """Open a raster briefly. If it cannot be opened, its header is blank."""
    try:
        with reading(path), open_raster(path) as dataset:
            images = tuple(dataset.subdatasets)
            if not dataset.count:
                return Header(path, images=images)
            tags, dtype, count = dataset.tags(), dataset.dtypes[0], dataset.count
            if count < 3 and ColorInterp.palette not in dataset.colorinterp:
                kind = Kind.GREY if dtype.startswith("uint") else Kind.MEASUREMENTS
            else:
                kind = Kind.COLOUR if dtype == "uint8" and count < 5 else Kind.MULTISPECTRAL
            return Header(
                path=path,
                shape=dataset.shape,
                kind=kind,
                band_count=count,
                is_8_bit=dtype == "uint8",
                place=read_georeference(dataset, path),
                is_photo="FocalLength" in camera_tags(dataset),
                is_ours=any(value in OWN_PICTURES for value in tags.values()),
                images=images,
            )
    except SceneError:
        return Header(path)


def find_companions(headers: Sequence[Header]) -> dict[str, str]:
    """Say why each of these files that is not imagery is not, by its path."""
    reasons = _by_neighbours(headers)
    reasons |= {
        header.path: "a picture that aerofield wrote" for header in headers if header.is_ours
    }
    named = {h.path for h in headers if COMPANION_NAME.search(PurePath(h.path).stem)}
    readable = [h for h in headers if h.kind is not None and h.path not in reasons]
    spaces = defaultdict(list)
    for header in readable:
        if header.bounds is not None:
            spaces[header.place.space].append(header)
    for placed in spaces.values():
        boxes = np.array([header.bounds for header in placed])
        tree = shapely.STRtree(shapely.box(*boxes.T))
        for header, box in zip(placed, tree.geometries, strict=True):
            near = [placed[n] for n in tree.query(box)]
            others = [other for other in near if other is not header and other.path not in named]
            if reason := _by_content(header, others, header.path in named):
                reasons[header.path] = reason
    mapped = sum(h.pixels for placed in spaces.values() for h in placed if h.path not in reasons)
    for header in headers:
        if header.path in reasons or header.bounds is not None:
            continue
        if header.path in named:
            reasons[header.path] = "named as a preview or a mask"
        elif header.kind is Kind.MEASUREMENTS and header.is_terrain:
            reasons[header.path] = "an elevation model"
        elif (
            mapped
            and header.place.space is None
            and (header.is_photo or 0 < header.pixels <= mapped / 4)
        ):
            reasons[header.path] = "a picture with no place, among imagery that has one"
    return reasons


def _by_neighbours(headers: Sequence[Header]) -> dict[str, str]:
    """A picture beside a raster of the same name shows that raster. A VRT among them lists them."""
    split = {header.path: os.path.splitext(header.path) for header in headers}
    rasters = [
        split[header.path][0]
        for header in headers
        if split[header.path][1].lower() not in {*PICTURES, ".vrt"} and not header.is_ours
    ]
    stems, folders, reasons = set(rasters), set(map(os.path.dirname, rasters)), {}
    for path, (stem, suffix) in split.items():
        if suffix.lower() in PICTURES and stem in stems:
            reasons[path] = "a picture of the raster of the same name"
        elif suffix.lower() == ".vrt" and os.path.dirname(path) in folders:
            reasons[path] = "a VRT beside other rasters"
    return reasons


def _by_content(header: Header, near: list[Header], is_named: bool) -> str | None:
    """Why a raster is not imagery, given the others that its bounds meet."""
    # Not those that merely adjoin it.
    others = [o for o in near if _overlap(header, o) > MOSTLY * min(header.area, o.area)]
    images = [other for other in others if other.kind is not Kind.MEASUREMENTS]
    as_fine = [other for other in images if other.pixel_size < PAN_GAIN * header.pixel_size]

    def is_shown_by(better: Iterable[Header], fraction: float = MOSTLY) -> bool:
        shares = (_overlap(header, o) / header.area for o in better if o.value_count > MASK_VALUES)
        return any(total > fraction for total in accumulate(shares))

    if is_named and (others or header.kind is not Kind.COLOUR or header.value_count <= MASK_VALUES):
        return "named as a preview or a mask"
    if header.kind is Kind.MEASUREMENTS:
        is_companion = as_fine or (images and _names_a_product(header)) or header.is_terrain
        return "an elevation model or other measurements" if is_companion else None
    if not images:
        return None
    finer = (o for o in images if o.pixel_size * THUMBNAIL_REDUCTION <= header.pixel_size)
    if max(header.shape) <= THUMBNAIL_SIDE and is_shown_by(finer, WHOLLY):
        return "a thumbnail of other imagery"
    fewest = 2 if header.kind is Kind.COLOUR else 1  # the samples may all lie on a collar
    if fewest <= header.value_count <= MASK_VALUES and is_shown_by(images, 0):
        return "a mask"
    if _names_a_product(header) and is_shown_by(o for o in images if not _names_a_product(o)):
        return "named as a product made from other imagery"
    coloured = (other for other in as_fine if other.kind is not Kind.GREY)
    if header.kind is Kind.GREY and not header.is_8_bit and is_shown_by(coloured):
        return "a single band, where other imagery is in colour"
    folder = os.path.dirname(header.path)
    visual = (o for o in as_fine if o.kind is Kind.COLOUR and os.path.dirname(o.path) == folder)
    if header.kind is Kind.MULTISPECTRAL and header.band_count > 3 and is_shown_by(visual, WHOLLY):
        return "the multispectral version of other imagery"
    return None


def _names_a_product(header: Header) -> bool:
    return not PRODUCT_WORDS.isdisjoint(re.findall("[a-z]+", PurePath(header.path).stem.lower()))


def _overlap(one: Header, other: Header) -> float:
    """The area that two bounding boxes share."""
    if one.bounds is None or other.bounds is None:
        return 0
    left, bottom = map(max, one.bounds[:2], other.bounds[:2])
    right, top = map(min, one.bounds[2:], other.bounds[2:])
    return max(right - left, 0) * max(top - bottom, 0)
