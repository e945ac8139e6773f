"""The Train algorithm, which runs ``aerofield train``."""

from __future__ import annotations

from typing import ClassVar

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterRasterLayer,
)

from ..command.run import Command
from ..layers.raster import choose_gsd_range
from ..layers.vector import file_stem
from . import parameters
from .base import CommandAlgorithm, Values, is_given


class Train(CommandAlgorithm):
    """Fine-tunes a model on objects that were drawn over a raster layer."""

    HELP = (
        "Trains a model to find your own objects, from a few hundred polygons or points drawn "
        "over the imagery, or from a corrected scan. Selections and unsaved edits are respected.\n"
        "Label every object in the part that you choose: one that is left out is taught as "
        "background. With no labelled area, that part is the ground near the labels.\n"
        "Give the new file to Scan as its model. It inherits the licence of its base: that of "
        "default is non-commercial, and imagenet is free of it."
    )
    TAGS = "train learn fine-tune model labels"
    OPTIONS: ClassVar = {
        "CLASS_FIELD": "--class-column",
        "HEADING_FIELD": "--heading-column",
        "BASE": "--base",
        "STEPS": "--steps",
        **parameters.READING_OPTIONS,
    }

    def initAlgorithm(self, configuration: Values | None = None) -> None:
        """Define the form."""
        for parameter in [
            QgsProcessingParameterRasterLayer("INPUT", "Raster layer"),
            QgsProcessingParameterFeatureSource(
                "LABELS", "Labels", [parameters.POLYGONS, parameters.POINTS]
            ),
            _label_field("CLASS_FIELD", "Class field (--class-column)"),
            parameters.polygons("AREA", "Area in which every object is labelled (--aoi)"),
            parameters.file(
                "BASE", "Base model: default, imagenet, or a file", parameters.MODEL_FILES
            ),
            *parameters.advanced(
                _label_field("HEADING_FIELD", "Heading field, in degrees (--heading-column)"),
                parameters.integer("STEPS", "Training steps", minValue=1),
                parameters.number(
                    "RESOLUTION", "Metres a pixel, to render a web layer at", minValue=0.001
                ),
            ),
            *parameters.reading(),
            QgsProcessingParameterFileDestination("OUTPUT", "Model", parameters.MODEL_FILES),
        ]:
            self.addParameter(parameter)

    def read_inputs(self, values: Values, context: QgsProcessingContext) -> None:
        """Read the layers and the destination."""
        self._imagery = self.imagery(values, "INPUT", context)
        self._labels = self.features(values, "LABELS", context)
        self._area = self.features(values, "AREA", context) if is_given(values, "AREA") else None
        self._resolution = self.parameterAsDouble(values, "RESOLUTION", context)
        self._destination = self.parameterAsFileOutput(values, "OUTPUT", context)

    def execute(self, command: Command) -> Values:
        """Train, and log the held-out scores and the licence."""
        workspace, feedback, crs = command.workspace, command.feedback, self._imagery.local_crs
        # Labels with no class field take the layer's name as their class.
        labels = workspace / "labels" / f"{file_stem(self._labels.name)}.gpkg"
        options = {
            **self.options,
            "--labels": self._labels.export(labels, feedback, crs),
            "--aoi": self._area and self._area.export(workspace / "area.gpkg", feedback, crs),
            "--output": self._destination,
            "--overwrite": True,
        }
        scene = self._render(command) if self._imagery.is_rendered else self._imagery.file()
        for line in command.run("train", scene, options).splitlines():
            feedback.pushInfo(line)
        return {"OUTPUT": self._destination}

    def _render(self, command: Command) -> str:
        areas = (self._area or self._labels).rectangles(self._imagery.crs, command.feedback)
        base = str(self.options["--base"])
        model = "default" if base == "imagenet" else base
        gsd_range = choose_gsd_range(self._resolution, model, command)
        return self._imagery.render(areas, gsd_range, command, command.workspace / "imagery.tif")


def _label_field(name: str, label: str) -> parameters.Parameter:
    return QgsProcessingParameterField(
        name, label, parentLayerParameterName="LABELS", optional=True
    )
