"""Run by QGIS's own Python: SCENE GEOPACKAGE PICTURE. Prints what QGIS made of them, as JSON."""

import json
import sys

from qgis.core import (
    QgsApplication,
    QgsExpression,
    QgsGeometry,
    QgsMapRendererSequentialJob,
    QgsMapSettings,
    QgsRasterLayer,
    QgsVectorLayer,
    QgsVectorLayerUtils,
)
from qgis.PyQt.QtCore import QSize
from qgis.PyQt.QtGui import QTransform

application = QgsApplication([], False)
application.initQgis()


def edit(layer):
    """Draw a copy of the first box, and double the size of the second, as the editing tools do."""
    first, second = layer.getFeature(1), layer.getFeature(2)
    context = layer.createExpressionContext()
    context.setFeature(first)
    tip = QgsExpression.replaceExpressionText(layer.mapTipTemplate(), context)
    layer.startEditing()
    drawn = QgsVectorLayerUtils.createFeature(layer, first.geometry(), {}, context)
    larger, centre = QgsGeometry(second.geometry()), second.geometry().centroid().asPoint()
    larger.transform(QTransform(2, 0, 0, 2, -centre.x(), -centre.y()))
    layer.changeGeometry(2, larger)
    reshaped = layer.getFeature(2)
    layer.rollBack()
    columns = ("id", "length_m", "width_m", "axis_deg", "lon", "lat")
    widget = layer.editorWidgetSetup(layer.fields().indexOf("label"))
    return {
        "tip": tip,
        "choices": [name for entry in widget.config()["map"] for name in entry.values()],
        "drawn": {name: drawn[name] or None for name in columns},
        "reshaped": {name: reshaped[name] or None for name in columns},
    }


def render(scene, package, picture):
    raster = QgsRasterLayer(scene)
    vector = QgsVectorLayer(f"{package}|layername=detections")
    coverage = QgsVectorLayer(f"{package}|layername=coverage")
    settings = QgsMapSettings()
    settings.setLayers([vector, raster])
    settings.setDestinationCrs(raster.crs())
    settings.setExtent(raster.extent())
    settings.setOutputSize(QSize(1440, 1040))
    job = QgsMapRendererSequentialJob(settings)
    job.start()
    job.waitForFinished()
    job.renderedImage().save(picture)
    return {
        "features": vector.featureCount(),
        "same_crs": vector.crs() == raster.crs(),
        "extent": raster.extent().toRectF().getCoords(),
        "categories": [category.label() for category in vector.renderer().categories()],
        "coverage": coverage.renderer().type(),
    } | (edit(vector) if vector.featureCount() > 1 else {})


print(json.dumps(render(*sys.argv[1:])))
application.exitQgis()
