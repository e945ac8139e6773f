"""The Scan algorithm, which runs ``aerofield scan``."""

from __future__ import annotations

from pathlib import Path
from typing import ClassVar

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingOutputNumber,
    QgsProcessingParameterExtent,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterVectorDestination,
    QgsReferencedRectangle,
)

from ..command.run import Command
from ..layers.detections import DETECTIONS
from ..layers.raster import choose_gsd_range
from ..layers.vector import transform_extent, write_extent
from . import parameters
from .base import CommandAlgorithm, Values, is_given, log_summary


class Scan(CommandAlgorithm):
    """Detects objects in a raster layer."""

    HELP = (
        "Finds planes, ships, vehicles and more in aerial imagery, and draws each as an oriented "
        "polygon with its heading.\n"
        "With an extent or an area, only objects whose centre is inside it are reported. With no "
        "classes, all of the model's are. With no threshold, the model's own are used.\n"
        "A web layer (XYZ, WMS, WMTS) is downloaded at the model's pixel size: give an extent, "
        "and check that the service's terms allow it. Tiles that fail do not count as scanned.\n"
        "The shipped models, default and accurate, are for non-commercial use only."
    )
    TAGS = "detect objects aerial satellite planes ships vehicles xyz wms wmts"
    LAYER = DETECTIONS
    OPTIONS: ClassVar = {
        "CLASSES": "--classes",
        "MODEL": "--model",
        "THRESHOLD": "--min-score",
        "RESOLUTION": "--resolution",
        "NODATA": "--nodata",
        **parameters.READING_OPTIONS,
    }

    def initAlgorithm(self, configuration: Values | None = None) -> None:
        """Define the form."""
        for parameter in [
            QgsProcessingParameterRasterLayer("INPUT", "Raster layer"),
            QgsProcessingParameterExtent("EXTENT", "Extent", optional=True),
            parameters.polygons("AREA", "Area to scan, in place of an extent"),
            parameters.text("CLASSES", "Classes, such as plane,ship"),
            parameters.file(
                "MODEL", "Model: default, accurate, or a file", parameters.MODEL_FILES, "default"
            ),
            parameters.number(
                "THRESHOLD", "Threshold: the lowest score to report", minValue=0.01, maxValue=1
            ),
            *parameters.advanced(
                parameters.text("CLASS_THRESHOLDS", "Or one a class, such as plane=0.6,ship=0.3"),
                parameters.number(
                    "RESOLUTION", "Metres a pixel to scan at (--resolution)", minValue=0.001
                ),
                parameters.number("NODATA", "Pixel value that means no data (--nodata)"),
            ),
            *parameters.reading(),
            QgsProcessingParameterVectorDestination("OUTPUT", "Detections"),
            QgsProcessingParameterFileDestination(
                "RENDERED",
                "Keep a web layer's imagery as",
                "GeoTIFF (*.tif)",
                optional=True,
                createByDefault=False,
            ),
        ]:
            self.addParameter(parameter)
        self.addOutput(QgsProcessingOutputNumber("OBJECTS", "Objects found"))

    def read_inputs(self, values: Values, context: QgsProcessingContext) -> None:
        """Read the layer, the part of it to scan, and where to keep rendered imagery."""
        self._imagery = self.imagery(values, "INPUT", context)
        self._transforms = context.transformContext()
        self._extent = self._read_extent(values, context) if is_given(values, "EXTENT") else None
        self._area = self.features(values, "AREA", context) if is_given(values, "AREA") else None
        if self._extent is not None and self._area is not None:
            raise QgsProcessingException("The extent and the area each say what to scan: clear one")
        if by_class := self.parameterAsString(values, "CLASS_THRESHOLDS", context).strip():
            if self.options["--min-score"]:
                raise QgsProcessingException("There are two kinds of threshold: clear one")
            self.options["--min-score"] = by_class
        self._resolution = self.parameterAsDouble(values, "RESOLUTION", context)
        self._rendered = self.parameterAsFileOutput(values, "RENDERED", context)
        self.output_crs = self._imagery.crs

    def execute(self, command: Command) -> Values:
        """Render the layer if it is no file, and scan it."""
        output = self.layer_output
        options = {**self.options, "--aoi": self._write_aoi(command), "--output": output.path}
        rendered = None
        if self._imagery.is_rendered:
            scene = rendered = self._render(command)
        elif self._imagery.missing_crs:  # unlike a temporary VRT, this lets a scan resume
            scene, options["--crs"] = self._imagery.source, self._imagery.missing_crs
        else:
            scene = self._imagery.file()
        command.feedback.setProgressText("Loading the model. The first time, it is also compiled.")
        summary = command.run_json("scan", scene, {**options, "--overwrite": True})
        log_summary(summary, command.feedback)
        source = output.keep(summary["outputs"][0])
        return {"OUTPUT": source, "OBJECTS": summary["objects"], "RENDERED": rendered}

    def _read_extent(self, values: Values, context: QgsProcessingContext) -> QgsReferencedRectangle:
        if self._imagery.is_on_the_map:
            # The command reprojects it, and copes with extents that reach beyond the scene's CRS.
            rectangle = self.parameterAsExtent(values, "EXTENT", context)
            crs = self.parameterAsExtentCrs(values, "EXTENT", context)
        else:
            rectangle = self.parameterAsExtent(values, "EXTENT", context, self._imagery.crs)
            crs = QgsCoordinateReferenceSystem()
        if rectangle.isEmpty():
            raise QgsProcessingException("The extent has no area: draw a rectangle, or clear it")
        return QgsReferencedRectangle(rectangle, crs)

    def _write_aoi(self, command: Command) -> Path | None:
        if self._area is not None:
            path = command.workspace / "area.gpkg"
            return self._area.export(path, command.feedback, self._imagery.local_crs)
        if self._extent is not None:
            return write_extent(self._extent, command.workspace / "extent.csv")
        return None

    def _render(self, command: Command) -> str:
        areas, crs = None, self._imagery.crs
        if self._area is not None:
            areas = self._area.rectangles(crs, command.feedback)
        if self._extent is not None:
            areas = [transform_extent(self._extent, crs, self._transforms)]
        gsd_range = choose_gsd_range(self._resolution, str(self.options["--model"]), command)
        return self._imagery.render(areas, gsd_range, command, self._rendered)
