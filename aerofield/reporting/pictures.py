"""The page's pictures: rectangles of a site, resampled from its rasters and encoded as JPEG."""

import base64
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
import shapely
import simplejpeg
from affine import Affine
from numpy.typing import NDArray
from rasterio.features import rasterize
from tqdm import tqdm

from aerofield.boxes import Floats
from aerofield.parallel import usable_cores
from aerofield.reporting.imagery import ImagedSite, to_source
from aerofield.tiling.grid import PixelBounds
from aerofield.tiling.raster.gdal import block_cache
from aerofield.tiling.raster.imagery import Imagery, Rgb
from aerofield.tiling.reader import Reader
from aerofield.tiling.warp import warp

BACKDROP, NO_IMAGERY = (27, 32, 38), (96, 104, 112)
"""The colours of ground that no raster shows: unscanned, as in the page's style, and scanned."""
CHUNK = 2048
QUALITIES = (84, 75, 65, 50, 35, 20, 10, 3)


@dataclass(frozen=True)
class View:
    """A rectangle of a site, as a picture of square pixels."""

    site: ImagedSite
    left: float
    top: float
    step: float
    """A pixel's side, in the frame's units."""
    width: int
    height: int
    dims_unscanned: bool = False

    @property
    def to_frame(self) -> Affine:
        """From the picture's pixels to the site's frame."""
        return Affine.translation(self.left, self.top) @ Affine.scale(self.step)

    @property
    def box(self) -> shapely.Geometry:
        """What it shows, in the frame."""
        return shapely.box(self.left, self.top, *(self.to_frame @ (self.width, self.height)))

    def pixels(self, points: Floats) -> Floats:
        """From (..., 2) points of the frame to the picture's pixels."""
        return (points - np.array([self.left, self.top])) / self.step


class Album:
    """The views that a page asks for. It refers to each by its number."""

    def __init__(self) -> None:
        self._views: list[View] = []

    def add(self, view: View) -> int:
        """Ask for a picture, and return its number."""
        self._views.append(view)
        return len(self._views) - 1

    def encode(self, budget: int, progress: bool) -> list[str]:
        """Read every picture, as a data URL at the best quality that fits ``budget`` bytes."""
        views = self._views
        # Neighbours in turn, so that a raster is opened once and its blocks are still cached.
        order = sorted(range(len(views)), key=lambda n: (views[n].site.scenes[:1], views[n].top))
        with closing(Reader()) as reader, block_cache(), ThreadPoolExecutor(usable_cores()) as pool:
            made = pool.map(lambda n: _jpeg(draw(views[n], reader), QUALITIES[0]), order)
            bar = tqdm(
                made, total=len(views), unit="picture", leave=False, disable=not progress or None
            )
            jpegs = best = [jpeg for _, jpeg in sorted(zip(order, bar, strict=True))]
            for quality in QUALITIES[1:]:
                if sum(map(len, _urls(jpegs))) <= budget:
                    break
                jpegs = list(pool.map(partial(_transcoded, quality=quality), best))
        return _urls(jpegs)


def draw(view: View, reader: Reader) -> Rgb:
    """Resample a view from its site's rasters: (height, width, 3)."""
    site, shape = view.site, (view.height, view.width)
    rgb, is_shown = np.full((*shape, 3), BACKDROP, np.uint8), np.zeros(shape, bool)
    for number in sorted(site.outlines.query(view.box), reverse=True):
        shared = (site.outlines.geometries[number] & view.box).envelope
        if shared.area and (rgba := _warp(view, reader.imagery(site.sources[number]), shared)).size:
            is_valid = rgba[..., 3] > 127
            np.copyto(rgb, rgba[..., :3], where=is_valid[..., None])
            is_shown |= is_valid
    if view.dims_unscanned:
        near = site.scanned_in(view.box)
        is_scanned = np.zeros(shape, bool)
        if not near.is_empty:
            is_scanned = rasterize([near], shape, transform=view.to_frame, all_touched=True) > 0
        rgb[is_shown & ~is_scanned] //= 3
        if site.missing or not site.sources:
            rgb[is_scanned & ~is_shown] = NO_IMAGERY
    return rgb


def _warp(view: View, imagery: Imagery, shared: shapely.Geometry) -> NDArray[np.uint8]:
    """One raster's part of the view, with alpha. Over so small an area, any mapping is affine."""
    source, corners = imagery.source, shapely.get_coordinates(shared)[:4]
    in_source = to_source(corners, view.site, source)
    known = np.column_stack([view.pixels(corners), np.ones(4)])
    matrix = np.linalg.lstsq(known, in_source)[0].T
    reduction = np.linalg.svd(matrix[:, :2], compute_uv=False).min()
    level = imagery.best_overview(reduction * 1.01)
    shape = imagery.file.shape(level)
    scale = np.divide(shape, source.shape)[::-1]
    factor = max(1, int(reduction * scale.min() + 0.25))
    span = PixelBounds.around(in_source * scale).padded(3 * factor).clipped(PixelBounds.of(shape))
    if span.is_empty:
        return np.empty(0, np.uint8)
    chunks, to_level = _chunks(span, factor), Affine.scale(*scale) @ Affine(*matrix.ravel())
    if len(chunks) > 1:  # a scan of a few places in a vast raster must not read all the rest
        to_frame = view.to_frame @ ~to_level
        rings = [[to_frame @ tuple(corner) for corner in chunk.outline()] for chunk in chunks]
        is_wanted = [not view.site.scanned_in(ring).is_empty for ring in shapely.polygons(rings)]
        chunks = [chunk for chunk, wanted in zip(chunks, is_wanted, strict=True) if wanted]
    reduced = _read_reduced(imagery, level, span, chunks, factor)
    to_reduced = Affine.scale(1 / factor) @ Affine.translation(-span.left, -span.top) @ to_level
    matrix, size = np.reshape(to_reduced[:6], (2, 3)), (view.height, view.width)
    colour = warp(reduced[..., :3].copy(), matrix, size, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE)
    alpha = warp(reduced[..., 3].copy(), matrix, size, cv2.INTER_NEAREST)
    return np.dstack([colour, alpha])


def _chunks(span: PixelBounds, factor: int) -> list[PixelBounds]:
    side = factor * max(1, CHUNK // factor)
    return [
        PixelBounds(left, top, left + side, top + side).clipped(span)
        for top in range(span.top, span.bottom, side)
        for left in range(span.left, span.right, side)
    ]


def _read_reduced(
    imagery: Imagery,
    level: int | None,
    span: PixelBounds,
    chunks: Sequence[PixelBounds],
    factor: int,
) -> NDArray[np.uint8]:
    """A span's colour and alpha, averaged over squares of ``factor``, a chunk at a time."""
    reduced = np.zeros((*np.ceil(np.divide(span.shape, factor)).astype(int), 4), np.uint8)
    for chunk in chunks:
        rgb, valid = imagery.read(chunk, level)
        rgba = cv2.cvtColor(np.ascontiguousarray(rgb), cv2.COLOR_RGB2RGBA)
        if valid is not None:
            rgba[..., 3] = valid * np.uint8(255)
        rows, cols = np.ceil(np.divide(chunk.shape, factor)).astype(int).tolist()
        below, beside = rows * factor - chunk.shape[0], cols * factor - chunk.shape[1]
        rgba = cv2.copyMakeBorder(rgba, 0, below, 0, beside, cv2.BORDER_REPLICATE)
        top, left = (chunk.top - span.top) // factor, (chunk.left - span.left) // factor
        reduced[top : top + rows, left : left + cols] = cv2.resize(
            rgba, (cols, rows), interpolation=cv2.INTER_AREA
        )
    return reduced


def _jpeg(rgb: Rgb, quality: int) -> bytes:
    return simplejpeg.encode_jpeg(rgb, quality, colorsubsampling="420")


def _transcoded(jpeg: bytes, quality: int) -> bytes:
    return _jpeg(simplejpeg.decode_jpeg(jpeg), quality)


def _urls(jpegs: Sequence[bytes]) -> list[str]:
    return [f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}" for jpeg in jpegs]
