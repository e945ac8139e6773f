"""A Processing script that runs the plugin's algorithms as a user would: a line of JSON a run.

A case's keys in capitals are the algorithm's parameters. One whose value is a dict is a layer, as
``open_layer`` takes it. The keys in lower case set the stage.
"""

import json
import resource
import sqlite3
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path

from processing.core.ProcessingConfig import ProcessingConfig
from processing.gui.Postprocessing import handleAlgorithmResults
from qgis.core import (
    QgsApplication,
    QgsCoordinateReferenceSystem,
    QgsFeatureRequest,
    QgsGeometry,
    QgsProcessingAlgorithm,
    QgsProcessingAlgRunnerTask,
    QgsProcessingContext,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingFeedback,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingUtils,
    QgsProject,
    QgsRasterLayer,
    QgsVectorLayer,
    QgsVectorLayerUtils,
)
from qgis.PyQt.QtCore import QEventLoop, QTimer


class Feedback(QgsProcessingFeedback):
    def __init__(self):
        super().__init__()
        self.errors, self.warnings, self.lines = [], [], []

    def reportError(self, text, fatalError=False):
        self.errors.append(text)

    def pushWarning(self, text):
        self.warnings.append(text)

    def pushInfo(self, text):
        self.lines.append(text)

    def setProgressText(self, text):
        self.lines.append(text)


def open_layer(raster=None, vector=None, provider=None, name="imagery", crs=None, **changes):
    """Add a layer to the project, and return it as a parameter's value."""
    if raster:
        layer = QgsRasterLayer(raster, name, provider or "gdal")
    else:
        layer = QgsVectorLayer(vector, name, provider or "ogr")
    assert layer.isValid(), raster or vector
    if changes.get("in_memory"):
        layer = layer.materialize(QgsFeatureRequest())
    if crs:
        layer.setCrs(QgsCoordinateReferenceSystem(crs))
    QgsProject.instance().addMapLayer(layer)
    if "opacity" in changes:
        layer.renderer().setOpacity(changes["opacity"])
    if "filter" in changes:
        layer.setSubsetString(changes["filter"])
    if "delete" in changes or "draw" in changes:
        edit(layer, changes.get("delete", "false"), changes.get("draw", []))
        if changes.get("save"):
            assert layer.commitChanges(False)
    if "select" in changes:
        layer.selectByExpression(changes["select"])
        return QgsProcessingFeatureSourceDefinition(layer.id(), True)
    return layer.id()


def edit(layer, delete, draw):
    layer.startEditing()
    layer.deleteFeatures([feature.id() for feature in layer.getFeatures(delete)])
    for wkt, attributes in draw:
        feature = QgsVectorLayerUtils.createFeature(layer, QgsGeometry.fromWkt(wkt))
        for field, value in attributes.items():
            feature[field] = value
        assert layer.addFeature(feature)


def describe(layer):
    return {
        "source": layer.source(),
        "crs": layer.crs().authid(),
        "renderer": layer.renderer().dump(),
        "features": layer.featureCount(),
    }


def run_in_background(name, values, feedback, cancel_after):
    """Run an algorithm and load its layers, as the Processing dialog does."""
    algorithm = QgsApplication.processingRegistry().createAlgorithmById(f"aerofield:{name}")
    context, results, loop = QgsProcessingContext(), {}, QEventLoop()
    context.setProject(QgsProject.instance())
    context.setInvalidGeometryCheck(QgsFeatureRequest.InvalidGeometryCheck.GeometryAbortOnInvalid)
    if name in ("scan", "count"):
        values["OUTPUT"] = QgsProcessingOutputLayerDefinition(values["OUTPUT"], context.project())
    is_valid, why = algorithm.checkParameterValues(values, context)
    assert is_valid, why
    task = QgsProcessingAlgRunnerTask(algorithm, values, context, feedback)
    if task.isCanceled():  # it could not be prepared
        return results
    task.executed.connect(lambda _, given: (results.update(given), loop.quit()))
    QgsApplication.taskManager().addTask(task)
    if cancel_after:
        QTimer.singleShot(int(1000 * cancel_after), feedback.cancel)
    loop.exec()
    if results:
        handleAlgorithmResults(algorithm, context, feedback)
    return results


def run_case(algorithm, command=None, cancel=False, cancel_after=None, editing=False, **values):
    setting = ProcessingConfig.settings["AEROFIELD_COMMAND"]
    setting.read()
    setting.value = setting.value if command is None else command
    values = {name: open_layer(**v) if isinstance(v, dict) else v for name, v in values.items()}
    values.setdefault("OUTPUT", "TEMPORARY_OUTPUT")
    seen, feedback, project = {"progress": []}, Feedback(), QgsProject.instance()
    feedback.progressChanged.connect(seen["progress"].append)
    if cancel:
        feedback.progressChanged.connect(feedback.cancel)
    temp = Path(QgsProcessingUtils.tempFolder())
    old_layers, old_files, started = set(project.mapLayers()), set(temp.rglob("*")), time.time()
    with ExitStack() as stack:
        if editing:
            database = stack.enter_context(closing(sqlite3.connect(values["OUTPUT"])))
            database.executescript("PRAGMA journal_mode = WAL; SELECT * FROM gpkg_contents")
        seen["results"] = run_in_background(algorithm, values, feedback, cancel_after)
    if feedback.errors:
        seen["error"] = feedback.errors[0]
    seen["seconds"], seen["warnings"] = time.time() - started, feedback.warnings
    seen["log"] = "\n".join(feedback.lines)
    seen["peak_kb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    new_files = set(temp.rglob("*")) - old_files
    seen["temp"] = sorted(path.name for path in new_files if path.is_file())
    seen["layers"] = [describe(project.mapLayer(n)) for n in set(project.mapLayers()) - old_layers]
    for name in old_layers:  # outputs stay open, as in a user's project
        if project.mapLayer(name).name() not in ("Detections", "Counts"):
            project.removeMapLayer(name)
    return seen


class Serve(QgsProcessingAlgorithm):
    def name(self):
        return "serve"

    def displayName(self):
        return "Serve"

    def createInstance(self):
        return Serve()

    def initAlgorithm(self, configuration=None):
        pass

    def processAlgorithm(self, values, context, feedback):
        with open(0, encoding="utf-8", closefd=False) as requests:
            for line in requests:
                try:
                    seen = run_case(**json.loads(line))
                except Exception as error:
                    seen = {"error": f"The stage could not be set: {error!r}"}
                print(f"reply: {json.dumps(seen, default=str)}", file=sys.__stdout__, flush=True)
        QgsProject.instance().clear()
        return {}
