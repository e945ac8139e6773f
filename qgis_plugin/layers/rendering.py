"""Rendering part of any raster layer, such as XYZ, WMS or WMTS, to a GeoTIFF, block by block."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from osgeo import gdal
from qgis.core import (
    QgsCoordinateTransformContext,
    QgsCsException,
    QgsDistanceArea,
    QgsPointXY,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsRasterBlockFeedback,
    QgsRasterLayer,
    QgsRasterTransparency,
    QgsRectangle,
)
from qgis.PyQt.QtCore import Qt

from ..command.run import stop_if_cancelled
from .grid import Bounds, Grid, Window, choose_pixel_size
from .vector import crs_wkt

MAX_PIXELS = 4_000_000_000
"""The most that is rendered: 360 km² at 0.3 m, or 61,000 tiles of 256 px."""
MAX_SIDE = 500_000
"""The most pixels between the farthest areas. The file's index of tiles grows as its square."""
MARGIN = 256
"""Pixels rendered around each area, so that objects on its edge are seen whole."""
GEOTIFF_OPTIONS = (
    "TILED=YES BLOCKXSIZE=512 BLOCKYSIZE=512 COMPRESS=DEFLATE ZLEVEL=1 PREDICTOR=2 "
    "PHOTOMETRIC=RGB ALPHA=YES SPARSE_OK=TRUE BIGTIFF=YES"
)


class LayerRenderer:
    """A copy of a layer's provider and renderer. Make it in the layer's thread; use it in any."""

    def __init__(self, layer: QgsRasterLayer, name: str) -> None:
        self._name, self._crs = name, layer.crs()
        if not self._crs.isValid():
            raise QgsProcessingException(f"{self._name} has no CRS: set one in its properties")
        self._provider = layer.dataProvider().clone()
        self._provider.setDpi(-1)  # or the screen's DPI would shift the zoom level
        self._renderer = layer.renderer().clone()
        self._renderer.setInput(self._provider)
        self._renderer.setOpacity(1)
        self._renderer.setRasterTransparency(QgsRasterTransparency())

    def render(
        self,
        areas: Sequence[QgsRectangle] | None,
        gsd_range: Sequence[float],
        path: Path,
        feedback: QgsProcessingFeedback,
    ) -> None:
        """Write an RGBA GeoTIFF in the layer's CRS. Whatever did not load is transparent.

        Args:
            areas: The rectangles to cover, in the layer's CRS; None for the whole layer.
            gsd_range: The finest and the coarsest pixel size wanted, in ground metres.
            path: The file to write.
            feedback: Gets the progress and a warning of gaps, and can cancel.
        """
        grid, blocks, gsd = self._plan(areas, gsd_range)
        total = sum(block.width * block.height for block in blocks)
        feedback.setProgressText(
            f"Rendering {self._name} at {gsd:.3g} m a pixel: {total / 1e6:,.0f} megapixels"
        )
        loaded = 0
        with _GeoTiff(path, grid, crs_wkt(self._crs)) as geotiff:
            for done, block in enumerate(blocks, 1):
                rgba = self._render_block(grid, block, feedback)
                stop_if_cancelled(feedback)
                geotiff.write(block, rgba)
                loaded += int(np.count_nonzero(rgba[3]))
                feedback.setProgress(100 * done / len(blocks))
        if not loaded:
            raise QgsProcessingException(
                f"{self._name} gave no imagery here at {gsd:.3g} m a pixel: check that QGIS draws "
                "it when zoomed in that far, and that its maximum zoom level is the server's"
            )
        if loaded < total:
            feedback.pushWarning(
                f"{100 * (1 - loaded / total):.3g}% of what was rendered of {self._name} did not "
                "load, or is blank. That ground is left out, and does not count as scanned."
            )

    def _plan(
        self, areas: Sequence[QgsRectangle] | None, gsd_range: Sequence[float]
    ) -> tuple[Grid, list[Window], float]:
        """Return the grid, its blocks to render and its pixel size in metres, within the limits."""
        extent = self._provider.extent()
        if areas and self._provider.ignoreExtents():  # the user says that the server's is wrong
            for area in areas:
                extent.combineExtentWith(area)
        inside = [area.intersect(extent) for area in areas or [extent] if area.intersects(extent)]
        if not inside:
            raise QgsProcessingException(
                f"The area lies outside {self._name}: check its place and its CRS"
            )
        metres = self._metres_per_unit(inside[0].center())
        levels = self._provider.nativeResolutions()
        if not levels and self._provider.xSize() > 0:
            levels = [self._provider.extent().width() / self._provider.xSize()]
        finest, coarsest = gsd_range
        pixel_size = choose_pixel_size(levels, finest / metres, coarsest / metres)
        gsd, wanted = pixel_size * metres, [_bounds(area) for area in inside]
        grid = Grid.over(_bounds(extent), pixel_size).cropped(wanted, MARGIN)
        blocks = grid.blocks(wanted, MARGIN) if max(grid.width, grid.height) <= MAX_SIDE else None
        if blocks is None or sum(block.width * block.height for block in blocks) > MAX_PIXELS:
            raise QgsProcessingException(
                f"The area is too large to render from {self._name}. At {gsd:.3g} m a pixel the "
                f"limit is {MAX_PIXELS * gsd**2 / 1e6:,.0f} km² ({MAX_PIXELS / 1e6:,.0f} "
                f"megapixels), at most {MAX_SIDE * gsd / 1e3:,.0f} km across: give a smaller area"
            )
        return grid, blocks, gsd

    def _metres_per_unit(self, point: QgsPointXY) -> float:
        """Measure a map unit on the ground, north to south. Web Mercator's is not a metre."""
        ruler = QgsDistanceArea()
        ruler.setSourceCrs(self._crs, QgsCoordinateTransformContext())
        ruler.setEllipsoid("WGS84")
        step = 0.001 if self._crs.isGeographic() else 100
        try:
            metres = ruler.measureLine(point, QgsPointXY(point.x(), point.y() + step)) / step
        except QgsCsException:
            metres = math.nan
        if not 0 < metres < math.inf:
            raise QgsProcessingException(
                f"The area has no place on the Earth in the CRS of {self._name}: check both CRSs"
            )
        return metres

    def _render_block(
        self, grid: Grid, window: Window, feedback: QgsProcessingFeedback
    ) -> np.ndarray:
        """Return (4, height, width) bytes of red, green, blue and alpha, all 0 in the gaps."""
        download = QgsRasterBlockFeedback()
        feedback.canceled.connect(download.cancel, Qt.ConnectionType.DirectConnection)
        extent = QgsRectangle(*grid.bounds(window))
        block = self._renderer.block(1, extent, window.width, window.height, download)
        feedback.canceled.disconnect(download.cancel)
        argb = np.zeros((window.height, window.width), np.uint32)
        if not block.isEmpty():
            argb[:] = np.frombuffer(block.data().data(), np.uint32).reshape(argb.shape)
        # Providers do not report every failure. A missing tile is left transparent, and a whole
        # request that failed, or is beyond the server's scales, may come back in one colour.
        argb[(argb >> 24 != 255) | (argb.min() == argb.max())] = 0
        return np.stack([(argb >> shift).astype(np.uint8) for shift in (16, 8, 0, 24)])


class _GeoTiff:
    """A GeoTIFF being written. QGIS may or may not have switched on GDAL's exceptions."""

    def __init__(self, path: Path, grid: Grid, wkt: str) -> None:
        self._path = path
        self._dataset = gdal.GetDriverByName("GTiff").Create(
            str(path), grid.width, grid.height, 4, gdal.GDT_Byte, GEOTIFF_OPTIONS.split()
        )
        size = grid.pixel_size
        self._dataset.SetGeoTransform((grid.left, size, 0, grid.top, 0, -size))
        self._dataset.SetProjection(wkt)

    def __enter__(self) -> _GeoTiff:
        return self

    def __exit__(self, *_: object) -> None:
        self._dataset = None  # closes it

    def write(self, window: Window, rgba: np.ndarray) -> None:
        gdal.ErrorReset()
        try:
            self._dataset.WriteRaster(*window, rgba.tobytes())
            self._dataset.FlushCache()  # or blocks would pile up in GDAL's cache
            error = gdal.GetLastErrorMsg() if gdal.GetLastErrorType() >= gdal.CE_Failure else ""
        except RuntimeError as raised:
            error = str(raised)
        if error:
            raise QgsProcessingException(
                f"Cannot write {self._path} ({error}): make room in Processing's temporary folder"
            )


def _bounds(rectangle: QgsRectangle) -> Bounds:
    return rectangle.xMinimum(), rectangle.yMinimum(), rectangle.xMaximum(), rectangle.yMaximum()
