"""The parameters that several algorithms have, and short ways to define others."""

from __future__ import annotations

from qgis.core import (
    QgsProcessing,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterFile,
    QgsProcessingParameterNumber,
    QgsProcessingParameterString,
)
from qgis.core import QgsProcessingParameterDefinition as Parameter

POLYGONS = QgsProcessing.SourceType.TypeVectorPolygon
POINTS = QgsProcessing.SourceType.TypeVectorPoint
MODEL_FILES = "Models (*.safetensors)"

READING_OPTIONS = {"BANDS": "--bands", "GSD": "--gsd"}


def text(name: str, label: str) -> Parameter:
    """Define an optional text."""
    return QgsProcessingParameterString(name, label, optional=True)


def number(name: str, label: str, **limits: float) -> Parameter:
    """Define an optional real number, with ``minValue`` and ``maxValue`` as its limits."""
    kind = QgsProcessingParameterNumber.Type.Double
    return QgsProcessingParameterNumber(name, label, kind, optional=True, **limits)


def integer(name: str, label: str, **limits: float) -> Parameter:
    """Define an optional whole number, with ``minValue`` and ``maxValue`` as its limits."""
    kind = QgsProcessingParameterNumber.Type.Integer
    return QgsProcessingParameterNumber(name, label, kind, optional=True, **limits)


def file(name: str, label: str, kinds: str, default: str | None = None) -> Parameter:
    """Define an optional input file. ``kinds`` is a Qt file filter."""
    return QgsProcessingParameterFile(
        name, label, defaultValue=default, optional=True, fileFilter=f"{kinds};;All files (*)"
    )


def polygons(name: str, label: str) -> Parameter:
    """Define an optional layer of polygons."""
    return QgsProcessingParameterFeatureSource(name, label, [POLYGONS], optional=True)


def advanced(*parameters: Parameter) -> list[Parameter]:
    """Move parameters to the form's Advanced section."""
    for parameter in parameters:
        parameter.setFlags(parameter.flags() | Parameter.Flag.FlagAdvanced)
    return list(parameters)


def reading() -> list[Parameter]:
    """Define how a raster file is read. Labels name the options, as the command's errors do."""
    return advanced(
        text("BANDS", "Red, green and blue bands, such as 3,2,1 (--bands)"),
        number("GSD", "Metres a pixel, for an image with no CRS (--gsd)", minValue=0),
    )
