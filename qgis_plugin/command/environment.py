"""Removing QGIS's Python, GDAL and PROJ from the environment: they would break aerofield's."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

# GDAL_HTTP_* are the user's own proxy and log-in.
QGIS_VARIABLES = re.compile(
    r"PYTHON|__PYVENV_|GDAL_(?!HTTP_)|OGR_|GEOTIFF_|PROJ_|QGIS_|QT(3D)?_|OSGEO4W_|DYLD_"
)
SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH")


def without_qgis(environment: Mapping[str, str]) -> dict[str, str]:
    """Copy an environment, leaving out QGIS's variables and its folders in the search paths."""
    kept = {name: value for name, value in environment.items() if not QGIS_VARIABLES.match(name)}
    for name in kept.keys() & SEARCH_PATHS:
        kept[name] = os.pathsep.join(
            folder
            for folder in kept[name].split(os.pathsep)
            if not _is_qgis_folder(folder, environment.get("OSGEO4W_ROOT"))
        )
    return kept


def _is_qgis_folder(folder: str, osgeo4w_root: str | None) -> bool:
    if osgeo4w_root and _normalized(folder).startswith(_normalized(osgeo4w_root)):
        return True
    return "/qgis" in _normalized(folder)


def _normalized(folder: str) -> str:
    return folder.lower().replace("\\", "/").rstrip("/") + "/"
