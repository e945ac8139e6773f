"""Turning a layer of detections into a file for ``count`` and ``report``.

A scan's GeoPackage also holds what was scanned and how. Those must reach the command together with
the objects that QGIS shows, which may be a selection or have unsaved edits.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransformContext,
    QgsFeature,
    QgsFields,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeatureSource,
    QgsProcessingFeedback,
    QgsProviderRegistry,
    QgsRectangle,
    QgsVectorLayer,
)

from .output import open_layer
from .vector import Features, file_stem

DETECTIONS, COVERAGE = "detections", "coverage"
FEATURES_AT_ONCE = 10_000


class Detections(Features):
    """A layer of detections as an input. Make it in the layer's thread; use it in any.

    Attributes:
        scan: The GeoPackage of the scan that they come from, if that is known.
        local_crs: The layer's CRS, if the command's file will have another, or none.
    """

    def __init__(
        self,
        source: QgsProcessingFeatureSource,
        layer: QgsVectorLayer,
        transforms: QgsCoordinateTransformContext,
        scan: str = "",
    ) -> None:
        super().__init__(source, layer, transforms)
        is_geopackage = self.path is not None and self.path.suffix.lower() == ".gpkg"
        is_own_layer = self.path is not None and _is_main_layer(layer, is_geopackage)
        self.scan = self.path if is_own_layer and is_geopackage else None
        if scan:
            self.scan = Path(scan).absolute()
        saved = open_layer(self.scan, DETECTIONS) if self.scan else layer.dataProvider()
        if not saved.isValid():
            raise QgsProcessingException(f"{self.scan} is not a scan's output: give its GeoPackage")
        self._is_part = bool(layer.subsetString()) or source.featureCount() != layer.featureCount()
        self._is_saved = is_own_layer and not (scan or self._is_part or layer.isEditable())
        # With no file to follow, a copy is written in the layer's CRS. A layer made from `scan`
        # may have been reprojected since, so there a different CRS is no sign of one set by hand.
        file_crs = saved.crs() if self.scan or self._is_saved else self.crs
        is_local = not file_crs.isValid() or (file_crs != self.crs and not scan)
        self.local_crs = self.crs if is_local else None

    def file(self, workspace: Path, feedback: QgsProcessingFeedback) -> str:
        """Return the layer's own file if it holds just these features, and otherwise a copy."""
        if self._is_saved:
            return str(self.path)
        if self._is_part:
            feedback.pushInfo(f"Only the selected or filtered objects of {self.name} are counted.")
        # A report is named after its file.
        name = self.scan.name if self.scan else f"{file_stem(self.name)}.gpkg"
        copy = workspace / "detections" / name
        if self.scan is None:
            return str(self.export(copy, feedback))
        copy.parent.mkdir()
        _copy_database(self.scan, copy)
        self._replace_features(open_layer(copy, DETECTIONS), feedback)
        return str(copy)

    def scanned_areas(
        self, crs: QgsCoordinateReferenceSystem, feedback: QgsProcessingFeedback
    ) -> tuple[list[QgsRectangle], float | None]:
        """Return rectangles in ``crs`` round the scanned ground, and its pixel size in metres.

        With no record of either, they are the objects' own rectangles, and None.
        """
        coverage = open_layer(self.scan, COVERAGE) if self.scan else None
        if coverage is None or not coverage.isValid():
            return self.rectangles(crs, feedback), None
        source = QgsProcessingFeatureSource(coverage, QgsProcessingContext())
        size = coverage.minimumValue(coverage.fields().indexOf("pixel_size_m"))
        rectangles = Features(source, coverage, self._transforms).rectangles(crs, feedback)
        return rectangles, size if isinstance(size, float) else None

    def _replace_features(self, layer: QgsVectorLayer, feedback: QgsProcessingFeedback) -> None:
        provider = layer.dataProvider()
        crs = layer.crs() if self.local_crs is None else self.local_crs
        features = _with_fields(self.read(crs, feedback), layer.fields())
        if not provider.truncate():
            raise self.copy_error(provider.lastError())
        while batch := list(islice(features, FEATURES_AT_ONCE)):
            if not provider.addFeatures(batch)[0]:
                raise self.copy_error(provider.lastError())


def _is_main_layer(layer: QgsVectorLayer, is_geopackage: bool) -> bool:
    """Whether this is the layer that the command would read from its file."""
    if not is_geopackage:
        return len(layer.dataProvider().subLayers()) <= 1
    name = QgsProviderRegistry.instance().decodeUri("ogr", layer.source()).get("layerName")
    # With no name in its source, QGIS has opened the file's first layer.
    return (name or _first_layer_name(layer)) == DETECTIONS


def _first_layer_name(layer: QgsVectorLayer) -> str:
    metadata = QgsProviderRegistry.instance().providerMetadata("ogr")
    return next((part.name() for part in metadata.querySublayers(layer.source())), "")


def _copy_database(source: Path, target: Path) -> None:
    """Copy through SQLite: while QGIS has the file open, saved edits may be only in its log."""
    address = f"{source.as_uri()}?mode=ro"
    with closing(sqlite3.connect(address, uri=True)) as old, closing(
        sqlite3.connect(target)
    ) as new:
        old.backup(new)


def _with_fields(features: Iterator[QgsFeature], fields: QgsFields) -> Iterator[QgsFeature]:
    """Give features a GeoPackage layer's fields, of which the first is its key.

    Each keeps its key, which is the object's id in a report. Those with none, or with another's,
    come last and get new ones.
    """
    keys, unnumbered, indexes = set(), [], None
    for feature in features:
        indexes = indexes or [feature.fields().lookupField(name) for name in fields.names()]
        attributes = feature.attributes()
        key, *values = (attributes[index] if index >= 0 else None for index in indexes)
        is_numbered = isinstance(key, int) and key >= 0 and key not in keys
        copy = QgsFeature(fields)
        copy.setGeometry(feature.geometry())
        copy.setAttributes([key if is_numbered else None, *values])
        if is_numbered:
            keys.add(key)
            yield copy
        else:
            unnumbered.append(copy)
    yield from unnumbered
