"""The Count algorithm, which runs ``aerofield count``."""

from __future__ import annotations

from qgis.core import (
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingParameterVectorDestination,
)

from ..command.run import Command
from . import parameters
from .base import Values, log_summary
from .counting import COUNTING_OPTIONS, CountingAlgorithm


class Count(CountingAlgorithm):
    """Counts detections by class, in each zone."""

    HELP = (
        "Counts a scan's objects by class: in each polygon of a layer, in square cells, or in "
        "all. Selections, filters and unsaved edits are respected.\n"
        "An object counts in the zone that holds its centre. Where a zone was not scanned, or a "
        "class was not looked for, the count is NULL, not 0.\n"
        "With checked plots saved from a report, the totals are corrected, with a 95% interval."
    )
    TAGS = "count objects zones parcels grid statistics"
    LAYER = "counts"
    OPTIONS = COUNTING_OPTIONS

    def initAlgorithm(self, configuration: Values | None = None) -> None:
        """Define the form."""
        super().initAlgorithm()
        self.addParameter(
            QgsProcessingParameterVectorDestination("OUTPUT", "Counts", parameters.POLYGONS)
        )
        self.addOutput(QgsProcessingOutputNumber("OBJECTS", "Objects counted"))

    def execute(self, command: Command) -> Values:
        """Count, and log the totals."""
        output, self.output_crs = self.layer_output, self.detections.local_crs
        # The command is given copies of its inputs, so it cannot see this for itself.
        inputs = [self.detections.path, self.detections.scan, self.zones and self.zones.path]
        if output.path.exists() and any(path and output.path.samefile(path) for path in inputs):
            raise QgsProcessingException(
                f"{output.path} holds an input: choose another output file"
            )
        summary = self.run_on_detections(command, {"--output": output.path})
        log_summary(summary, command.feedback)
        _log_zones_and_checks(summary, command.feedback)
        return {"OUTPUT": output.keep(summary["outputs"][0]), "OBJECTS": summary["objects"]}


def _log_zones_and_checks(summary: Values, feedback: QgsProcessingFeedback) -> None:
    if zones := summary["zones"]:
        feedback.pushInfo(
            "Zones: {scanned:,} scanned, {partly_scanned:,} partly scanned, {not_scanned:,} not "
            "scanned. Objects in no zone: {objects_outside:,}".format(**zones)
        )
    if checked := summary["checked"]:
        for name, total in checked["classes"].items():
            feedback.pushInfo(
                f"{name}, corrected by {checked['plots']} checked plots: {total['estimate']:,}, "
                f"95% interval {total['low']:,} to {total['high']:,}"
            )
