"""Reading the layer of objects from any vector file."""

import warnings
from pathlib import Path
from typing import Any

from aerofield.errors import DatasetError, error_summary
from aerofield.geo.crs import is_on_earth
from aerofield.geo.georeference import Georeference
from aerofield.geo.vector_paths import readable

OWN_LAYER, OWN_COVERAGE = "detections", "coverage"


def read_objects(path: Path) -> tuple[Any, str]:
    """A GeoDataFrame, and its layer's name."""
    import geopandas
    import pyogrio

    if not path.exists():
        raise DatasetError(f"There is no {path}: check the path")
    try:
        if "parquet" in path.suffix.lower():
            return geopandas.read_parquet(path), path.stem
        with readable(path) as plain, warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)  # a broken geometry is counted later
            layer = choose_layer(dict(pyogrio.list_layers(plain)), path)
            frame = pyogrio.read_dataframe(plain, layer=layer, on_invalid="fix")
            return frame, path.stem if layer == plain.stem else layer
    except (OSError, RuntimeError, ValueError) as error:
        cause = error_summary(error).split(";")[0]
        raise DatasetError(f"Cannot read {path} ({cause}): give a vector file") from error


def choose_layer(kinds: dict[str, str | None], path: Path) -> str:
    drawn = {name: kind for name, kind in kinds.items() if kind and name != OWN_COVERAGE}
    names = [name for name, kind in drawn.items() if "Polygon" in kind] or list(drawn)
    for name in (OWN_LAYER, path.stem):
        if name in names:
            return name
    if not names:
        raise DatasetError(f"{path} has no geometry: give polygons (in a CSV, a column headed WKT)")
    if len(names) > 1:
        raise DatasetError(
            f"{path} has the layers {', '.join(names)}: save the objects' one as a file of its own"
        )
    return names[0]


def crs_on(frame: Any, place: Georeference) -> str | None:
    """The CRS of a layer that is laid over a scene. Unless both have one, QGIS converts nothing."""
    crs = frame.crs and frame.crs.to_wkt()
    return crs if is_on_earth(crs) and is_on_earth(place.crs) else place.crs
