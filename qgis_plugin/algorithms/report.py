"""The Report algorithm, which runs ``aerofield report``."""

from __future__ import annotations

from typing import ClassVar

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterRasterLayer,
)

from ..command.run import Command
from ..layers.raster import choose_gsd_range
from . import parameters
from .base import Values, is_given, log_summary
from .counting import COUNTING_OPTIONS, CountingAlgorithm


class Report(CountingAlgorithm):
    """Writes detections as a web page."""

    HELP = (
        "Writes one web page, which opens offline, for someone with no GIS: a map, totals, "
        "close-ups, and random plots to check. Selections, filters and unsaved edits are "
        "respected.\n"
        "It shows the imagery that was scanned. Give the imagery if it has moved, or was a web "
        "layer that was scanned before QGIS last closed."
    )
    TAGS = "report html page gallery share"
    OPTIONS: ClassVar = {
        **COUNTING_OPTIONS,
        "TITLE": "--title",
        "PLOTS": "--plots",
        "SEED": "--seed",
    }

    def initAlgorithm(self, configuration: Values | None = None) -> None:
        """Define the form."""
        super().initAlgorithm()
        for parameter in [
            QgsProcessingParameterRasterLayer(
                "IMAGERY", "Imagery, if the scan's is not found (--imagery)", optional=True
            ),
            parameters.text("TITLE", "Title"),
            *parameters.advanced(
                parameters.integer("PLOTS", "Plots to offer for checking", minValue=0),
                parameters.integer("SEED", "Seed that chooses those plots", minValue=0),
            ),
            QgsProcessingParameterFileDestination("OUTPUT", "Report", "HTML files (*.html)"),
        ]:
            self.addParameter(parameter)

    def read_inputs(self, values: Values, context: QgsProcessingContext) -> None:
        """Read the layers and the destination."""
        super().read_inputs(values, context)
        has_imagery = is_given(values, "IMAGERY")
        self._imagery = self.imagery(values, "IMAGERY", context) if has_imagery else None
        self._destination = self.parameterAsFileOutput(values, "OUTPUT", context)

    def execute(self, command: Command) -> Values:
        """Write the page. Processing lists it in its Results Viewer."""
        options: dict[str, object] = {"--imagery": self._scene(command)}
        summary = self.run_on_detections(command, {**options, "--output": self._destination})
        log_summary(summary, command.feedback)
        return {"OUTPUT": summary["outputs"][0]}

    def _scene(self, command: Command) -> str | None:
        if self._imagery is None:
            return None
        if not self._imagery.is_rendered:
            return self._imagery.file()
        areas, gsd = self.detections.scanned_areas(self._imagery.crs, command.feedback)
        gsd_range = choose_gsd_range(gsd, "default", command)
        return self._imagery.render(areas, gsd_range, command, command.workspace / "imagery.tif")
