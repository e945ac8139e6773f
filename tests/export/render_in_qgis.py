"""Run by QGIS's own Python: SCENE GEOPACKAGE PICTURE. Prints what QGIS made of them, as JSON."""

import json
import sys

from qgis.core import (
    QgsApplication,
    QgsMapRendererSequentialJob,
    QgsMapSettings,
    QgsRasterLayer,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QSize

application = QgsApplication([], False)
application.initQgis()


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
    }


print(json.dumps(render(*sys.argv[1:])))
application.exitQgis()
