"""The inputs that Count and Report share: detections, zones and checked plots."""

from __future__ import annotations

from qgis.core import QgsProcessingContext, QgsProcessingParameterFeatureSource

from ..command.run import Command
from ..layers.detections import Detections
from ..layers.vector import file_stem
from . import parameters
from .base import CommandAlgorithm, Values, is_given

COUNTING_OPTIONS = {"GRID": "--grid", "CLASSES": "--classes", "CHECKS": "--checks"}


class CountingAlgorithm(CommandAlgorithm):
    """An algorithm that counts a layer of detections, in all or by zone."""

    def initAlgorithm(self, configuration: Values | None = None) -> None:
        """Define the shared part of the form."""
        for parameter in [
            QgsProcessingParameterFeatureSource(
                "INPUT", "Detections", [parameters.POLYGONS, parameters.POINTS]
            ),
            parameters.polygons("ZONES", "Zones to count by (--by)"),
            parameters.number("GRID", "Or square cells of this many metres (--grid)", minValue=0),
            parameters.text("CLASSES", "Classes, such as plane,ship"),
            parameters.file("CHECKS", "Checked plots, saved from a report", "JSON (*.json)"),
            *parameters.advanced(
                parameters.file(
                    "SCAN", "The scan's output, if the detections are a copy", "GeoPackage (*.gpkg)"
                )
            ),
        ]:
            self.addParameter(parameter)

    def read_inputs(self, values: Values, context: QgsProcessingContext) -> None:
        """Read the detections and the zones."""
        source, layer = self.vector_source(values, "INPUT", context)
        scan = self.parameterAsString(values, "SCAN", context)
        self.detections = Detections(source, layer, context.transformContext(), scan)
        self.zones = self.features(values, "ZONES", context) if is_given(values, "ZONES") else None

    def run_on_detections(self, command: Command, options: dict[str, object]) -> Values:
        """Run the command on the detections and zones, and return its summary."""
        workspace, feedback = command.workspace, command.feedback
        options = {**self.options, **options, "--overwrite": True}
        if self.zones is not None:
            path = workspace / "zones" / f"{file_stem(self.zones.name)}.gpkg"
            options["--by"] = self.zones.export(path, feedback, self.detections.local_crs)
        return command.run_json(self.name(), self.detections.file(workspace, feedback), options)
