"""Writing vector layers and extents, as QGIS shows them, to files that the command can read."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsCoordinateTransformContext,
    QgsCsException,
    QgsFeature,
    QgsFeatureRequest,
    QgsProcessingException,
    QgsProcessingFeatureSource,
    QgsProcessingFeedback,
    QgsRectangle,
    QgsReferencedRectangle,
    QgsVectorFileWriter,
    QgsVectorLayer,
)

from ..command.run import stop_if_cancelled

FEATURES_BETWEEN_CHECKS = 1000
UNDEFINED_CARTESIAN = -1
"""The GeoPackage standard's id for coordinates on a plane, with no CRS."""
MAX_NAME = 60
"""Characters of a layer's name that go into a file's: under 255 bytes in any script."""


class Features:
    """A vector input: its selection or filter, joined and virtual fields, and unsaved edits.

    Attributes:
        path: The file that the layer comes from, if it does.
    """

    def __init__(
        self,
        source: QgsProcessingFeatureSource,
        layer: QgsVectorLayer,
        transforms: QgsCoordinateTransformContext,
    ) -> None:
        self._source, self._transforms = source, transforms
        self.name, self.crs = layer.name(), source.sourceCrs()
        path = Path(layer.source().split("|")[0])
        self.path = path.absolute() if layer.providerType() == "ogr" and path.is_file() else None

    def read(
        self, crs: QgsCoordinateReferenceSystem, feedback: QgsProcessingFeedback
    ) -> Iterator[QgsFeature]:
        """Yield the features in ``crs``, with invalid geometries too: the command repairs them."""
        request = QgsFeatureRequest().setDestinationCrs(crs, self._transforms)
        unchecked = QgsProcessingFeatureSource.Flag.FlagSkipGeometryValidityChecks
        numeric = [(n, field) for n, field in enumerate(self._source.fields()) if field.isNumeric()]
        for number, feature in enumerate(self._source.getFeatures(request, unchecked)):
            if number % FEATURES_BETWEEN_CHECKS == 0:
                stop_if_cancelled(feedback)
            values = feature.attributes()
            for index, field in numeric:
                if not isinstance(values[index], (int, float)):
                    # Until it is saved, a new feature's key is a text such as "Autogenerate".
                    try:
                        feature.setAttribute(index, field.convertCompatible(values[index]))
                    except ValueError:
                        feature.setAttribute(index, None)
            yield feature

    def rectangles(
        self, crs: QgsCoordinateReferenceSystem, feedback: QgsProcessingFeedback
    ) -> list[QgsRectangle]:
        """Return each feature's bounding box in ``crs``."""
        boxes = [f.geometry().boundingBox() for f in self.read(crs, feedback) if f.hasGeometry()]
        if not boxes:
            raise QgsProcessingException(f"{self.name} has no features: draw or select some")
        return boxes

    def export(
        self,
        path: Path,
        feedback: QgsProcessingFeedback,
        local_crs: QgsCoordinateReferenceSystem | None = None,
    ) -> Path:
        """Write the features as a GeoPackage with one layer, named as this one is.

        With ``local_crs`` they are transformed to it and written with no CRS, which the command
        reads as the coordinates of the scene or result that they go with.
        """
        options = QgsVectorFileWriter.SaveVectorOptions()
        options.driverName, options.layerName = "GPKG", file_stem(self.name)
        # The layer may have columns `fid` and `geom` of its own, and `fid` need not be unique.
        options.layerOptions = ["FID=_row", "GEOMETRY_NAME=_shape", "SPATIAL_INDEX=NO"]
        declared = self.crs if local_crs is None else QgsCoordinateReferenceSystem()
        path.parent.mkdir(exist_ok=True)
        writer = QgsVectorFileWriter.create(
            str(path), self._source.fields(), self._source.wkbType(), declared, self._transforms,
            options,
        )  # fmt: skip
        try:
            features = self.read(self.crs if local_crs is None else local_crs, feedback)
            if writer.errorMessage() or not all(map(writer.addFeature, features)):
                raise self.copy_error(writer.errorMessage())
        finally:
            del writer  # closes the file
        if not declared.isValid():
            # Older GDAL writes "undefined geographic" (0), which is read as degrees.
            with closing(sqlite3.connect(path)) as database, database:
                for table in ("gpkg_contents", "gpkg_geometry_columns"):
                    database.execute(f"UPDATE {table} SET srs_id = {UNDEFINED_CARTESIAN}")
        return path

    def copy_error(self, cause: str) -> QgsProcessingException:
        """Make the error for features that could not be written to a temporary file."""
        return QgsProcessingException(
            f"Cannot copy {self.name} ({' '.join(cause.split())}): "
            "save it as a GeoPackage with Export > Save Features As, and use that"
        )


def write_extent(extent: QgsReferencedRectangle, path: Path) -> Path:
    """Write an extent as a CSV file for ``--aoi``. With no CRS, it is in the scene's own."""
    path.write_text(f'id,WKT\n1,"{extent.asWktPolygon()}"\n', "utf-8")
    if extent.crs().isValid():
        path.with_suffix(".prj").write_text(crs_wkt(extent.crs()), "utf-8")
    return path


def transform_extent(
    extent: QgsReferencedRectangle,
    crs: QgsCoordinateReferenceSystem,
    transforms: QgsCoordinateTransformContext,
) -> QgsRectangle:
    """Return an extent's bounding box in ``crs``. If either has no CRS, it is unchanged."""
    try:
        return QgsCoordinateTransform(extent.crs(), crs, transforms).transformBoundingBox(extent)
    except QgsCsException:
        message = f"The extent reaches beyond {crs.description()}: give a smaller area"
        raise QgsProcessingException(message) from None


def crs_wkt(crs: QgsCoordinateReferenceSystem) -> str:
    """Return a CRS as WKT that GDAL reads."""
    return crs.toWkt(QgsCoordinateReferenceSystem.WktVariant.WKT_PREFERRED_GDAL)


def file_stem(name: str) -> str:
    """Make a layer's name safe as the name of a file or of a GeoPackage's table."""
    return re.sub(r"[^\w -]+", "_", name)[:MAX_NAME].strip(" _-") or "layer"
