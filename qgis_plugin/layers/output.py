"""Where the command writes a GeoPackage, and how its layer gets into the project."""

from __future__ import annotations

from pathlib import Path

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingUtils,
    QgsVectorLayer,
)


class LayerOutput:
    """A Processing destination that is one layer of a GeoPackage.

    Attributes:
        path: The file for the command to write. For a temporary output it is in ``workspace``,
            so that a cancelled scan leaves no progress file behind.
    """

    def __init__(self, destination: str, layer_name: str, workspace: Path) -> None:
        self._destination, self._layer_name = destination, layer_name
        self._file = Path(destination).absolute()
        if self._file.suffix.lower() != ".gpkg":
            raise QgsProcessingException(
                f"{destination} is not a GeoPackage: give a file name that ends in .gpkg"
            )
        temp = Path(QgsProcessingUtils.tempFolder())
        self._is_temporary = temp in self._file.parents and not self._file.exists()
        self.path = workspace / "draft.gpkg" if self._is_temporary else self._file

    def keep(self, written: str) -> str:
        """Take the file that the command says it wrote, and return the layer's source."""
        self._file = Path(written).replace(self._file) if self._is_temporary else Path(written)
        return _source(self._file, self._layer_name)

    def load(self, crs: QgsCoordinateReferenceSystem | None, context: QgsProcessingContext) -> None:
        """Have Processing load the layer with its style, if the user asked for it to be loaded.

        By itself it would open the file's first layer, whichever that is, and ignore the style.
        ``crs`` replaces the file's, so that a plain picture's objects lie where QGIS draws it.
        """
        to_load = context.layersToLoadOnCompletion()
        if self._destination not in to_load:
            return
        layer = open_layer(self._file, self._layer_name, styled=True)
        layer.reload()  # QGIS may still hold connections to the file that this one replaced
        if crs is not None:
            layer.setCrs(crs)
        context.temporaryLayerStore().addMapLayer(layer)
        to_load[layer.id()] = to_load.pop(self._destination)
        context.setLayersToLoadOnCompletion(to_load)


def open_layer(path: Path, name: str, styled: bool = False) -> QgsVectorLayer:
    """Open a GeoPackage's layer, without asking the user for a CRS if it has none."""
    options = QgsVectorLayer.LayerOptions()
    options.loadDefaultStyle, options.skipCrsValidation = styled, True
    return QgsVectorLayer(_source(path, name), name, "ogr", options)


def _source(path: Path, layer_name: str) -> str:
    return f"{path}|layername={layer_name}"
