"""Turning a raster layer into a scene that the command can open."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from osgeo import gdal
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsProcessingException,
    QgsProcessingUtils,
    QgsRasterLayer,
    QgsRectangle,
)

from ..command.run import Command
from .rendering import LayerRenderer
from .vector import crs_wkt, file_stem


class Imagery:
    """A raster layer as an input. Make it in the layer's thread; use it in any.

    Attributes:
        crs: The CRS that QGIS draws it in.
        is_rendered: The command cannot read it, so :meth:`render` gives its scene. Otherwise
            :meth:`file` does.
        is_on_the_map: It has a CRS and a georeference.
        missing_crs: Its CRS as WKT, if the file has coordinates but names none.
        source: What GDAL opens.
    """

    def __init__(self, layer: QgsRasterLayer) -> None:
        self.crs = layer.crs()
        self.is_rendered = layer.providerType() != "gdal"
        # QGIS may give its default CRS to a plain picture, whose pixels are still not degrees.
        is_in_pixels = layer.extent() == QgsRectangle(0, -layer.height(), layer.width(), 0)
        self.is_on_the_map = self.crs.isValid() and not is_in_pixels
        self._is_crs_in_file = self.crs == layer.dataProvider().crs()
        is_missing = self.is_on_the_map and not layer.dataProvider().crs().isValid()
        self.missing_crs = crs_wkt(self.crs) if is_missing else None
        self._name = layer.name() or "imagery"  # one that is given by its address has no name
        source = layer.source().split("|option:")[0]
        self.source = os.path.abspath(source) if os.path.exists(source) else source
        self._renderer = LayerRenderer(layer, self._name) if self.is_rendered else None

    @property
    def local_crs(self) -> QgsCoordinateReferenceSystem | None:
        """The layer's CRS, if the command does not know the scene by it."""
        return None if self.is_on_the_map else self.crs

    def file(self) -> str:
        """Return the layer's source, or a VRT of it with the CRS that was set in QGIS."""
        if self._is_crs_in_file or not self.is_on_the_map:
            return self.source
        # The result's `scene` column takes the file's name.
        is_file = os.path.isfile(self.source)
        vrt = _session_file(Path(self.source).name if is_file else f"{file_stem(self._name)}.vrt")
        gdal.Translate(str(vrt), self.source, format="VRT", outputSRS=crs_wkt(self.crs))
        return str(vrt)

    def render(
        self,
        areas: Sequence[QgsRectangle] | None,
        gsd_range: Sequence[float],
        command: Command,
        destination: str | Path = "",
    ) -> str:
        """Render ``areas`` as :meth:`LayerRenderer.render` does, and return the GeoTIFF's path.

        With no ``destination`` the file lasts until QGIS closes, so that a report can show it.
        """
        assert self._renderer
        if destination and Path(destination).absolute().as_posix() in unquote(self.source):
            raise QgsProcessingException(f"{self._name} reads {destination}: choose another file")
        draft = command.workspace / "rendered.tif"
        self._renderer.render(areas, gsd_range, draft, command.feedback)
        path = Path(destination or _session_file(f"{file_stem(self._name)}.tif")).absolute()
        try:
            shutil.move(str(draft), str(path))
        except OSError as error:
            message = f"Cannot write {path} ({error.strerror}): choose another place"
            raise QgsProcessingException(message) from error
        return str(path)


def choose_gsd_range(gsd: float | None, model: str, command: Command) -> Sequence[float]:
    """Return the finest and coarsest pixel size to render at: ``gsd``, or else the model's."""
    if gsd:
        return gsd, gsd
    facts = command.run_json("info", model or "default", {})
    if "gsd_range" not in facts:
        raise QgsProcessingException(
            f"aerofield does not give the pixel size of {model or 'its model'}: "
            "choose a .safetensors file, and use the plugin with aerofield of the same version"
        )
    return facts["gsd_range"]


def _session_file(name: str) -> Path:
    """Return a path with this name, in a new folder that QGIS deletes when it closes."""
    return Path(QgsProcessingUtils.generateTempFilename("scene")).with_name(name)
