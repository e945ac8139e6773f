"""The base class of the algorithms, each of which runs one ``aerofield`` command."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path
from typing import Any, ClassVar, Dict

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeatureSource,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingFeedback,
    QgsProcessingUtils,
    QgsVectorLayer,
)

from ..command.run import Command
from ..layers.output import LayerOutput
from ..layers.raster import Imagery
from ..layers.vector import Features

Values = Dict[str, Any]
"""Parameters or results, by name."""


class CommandAlgorithm(QgsProcessingAlgorithm):
    """An algorithm that runs the command of its class's name.

    A subclass defines its form in ``initAlgorithm``, takes what it needs of the project's layers in
    :meth:`read_inputs`, and does the work in :meth:`execute`.
    """

    HELP: ClassVar[str]
    TAGS: ClassVar[str]
    OPTIONS: ClassVar[dict[str, str]]
    """The command's option for each parameter that is passed on as it is."""
    LAYER: ClassVar[str | None] = None
    """If ``OUTPUT`` is a GeoPackage, its layer to load. ``layer_output`` then describes it."""
    layer_output: LayerOutput

    def __init__(self) -> None:
        super().__init__()
        self.options: dict[str, object] = {}
        self.output_crs: QgsCoordinateReferenceSystem | None = None
        self._results: Values = {}

    def read_inputs(self, values: Values, context: QgsProcessingContext) -> None:
        """Read the parameters. This runs in the main thread, where layers may be touched."""
        raise NotImplementedError

    def execute(self, command: Command) -> Values:
        """Run the command, and return the results. This may run in a background thread."""
        raise NotImplementedError

    def name(self) -> str:
        """Return the algorithm's id within the provider."""
        return self.displayName().lower()

    def displayName(self) -> str:
        """Return the name shown in the Toolbox."""
        return type(self).__name__

    def shortHelpString(self) -> str:
        """Return the help shown beside the form."""
        return self.HELP

    def tags(self) -> list[str]:
        """Return the words by which the Toolbox's search finds the algorithm."""
        return self.TAGS.split()

    def createInstance(self) -> CommandAlgorithm:
        """Return a new instance. Processing makes one for each run."""
        return type(self)()

    def prepareAlgorithm(
        self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> bool:
        """Read the options and the inputs."""
        self.options = {
            option: self.parameterAsString(values, name, context).strip()
            for name, option in self.OPTIONS.items()
        }
        self.read_inputs(values, context)
        return True

    def processAlgorithm(
        self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Values:
        """Call :meth:`execute` with a temporary folder, which is then deleted."""
        workspace = tempfile.mkdtemp(prefix="aerofield-", dir=QgsProcessingUtils.tempFolder())
        try:
            if self.LAYER:
                # Only this context's list of layers to load is kept, not prepareAlgorithm's.
                destination = self.parameterAsOutputLayer(values, "OUTPUT", context)
                self.layer_output = LayerOutput(destination, self.LAYER, Path(workspace))
            self._results = self.execute(Command(Path(workspace), feedback))
        finally:
            # On Windows a virus scanner may hold a file.
            shutil.rmtree(workspace, ignore_errors=True)
        feedback.setProgress(100)
        return self._results

    def postProcessAlgorithm(
        self, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Values:
        """Load the output layer, if there is one."""
        if self.LAYER:
            self.layer_output.load(self.output_crs, context)
        return self._results

    def imagery(self, values: Values, name: str, context: QgsProcessingContext) -> Imagery:
        """Read a raster layer parameter."""
        layer = self.parameterAsRasterLayer(values, name, context)
        if layer is None or not layer.isValid():
            raise QgsProcessingException(self.invalidRasterError(values, name))
        return Imagery(layer)

    def vector_source(
        self, values: Values, name: str, context: QgsProcessingContext
    ) -> tuple[QgsProcessingFeatureSource, QgsVectorLayer]:
        """Read a feature source parameter: the features chosen, and the layer that has them."""
        value = values.get(name)
        if isinstance(value, QgsProcessingFeatureSourceDefinition):
            value = value.source
        source = self.parameterAsSource(values, name, context)
        layer = self.parameterAsVectorLayer({name: value}, name, context)
        if source is None or layer is None:
            raise QgsProcessingException(self.invalidSourceError(values, name))
        return source, layer

    def features(self, values: Values, name: str, context: QgsProcessingContext) -> Features:
        """Read a feature source parameter, to export it."""
        return Features(*self.vector_source(values, name, context), context.transformContext())


def is_given(values: Values, name: str) -> bool:
    """Whether an optional parameter has a value. A layer with no features is false in Python."""
    return isinstance(values.get(name), QgsVectorLayer) or bool(values.get(name))


def log_summary(summary: Values, feedback: QgsProcessingFeedback) -> None:
    """Log the notes and the counts of what ``--json`` printed."""
    counts = [f"{name}: {count:,}" for name, count in summary.get("counts", {}).items() if count]
    for line in [*summary["notes"], *counts, f"Objects: {summary['objects']:,}"]:
        feedback.pushInfo(line)
