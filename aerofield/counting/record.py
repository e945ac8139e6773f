"""What a saved result says of how it was made."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyogrio
from geopandas import GeoDataFrame

from aerofield.classes import DOTA_CLASSES
from aerofield.geo.vector_paths import readable
from aerofield.tiling.raster.source import ReadOptions


@dataclass(frozen=True)
class Record:
    """The model, settings and imagery of a scan."""

    version: str | None = None
    model: str | None = None
    licence: str | None = None
    thresholds: dict[str, float] = field(default_factory=dict)
    each: bool = False
    reading: ReadOptions = field(default_factory=ReadOptions)
    paths: dict[str, list[str]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def read_record(path: Path) -> tuple[GeoDataFrame | None, Record]:
    """A result's coverage and record, as far as its format kept them."""
    if path.suffix.lower() != ".gpkg":
        return None, Record()
    with readable(path) as plain:
        if not {"coverage", "detections"} <= set(pyogrio.list_layers(plain)[:, 0]):
            return None, Record()
        coverage = pyogrio.read_dataframe(plain, layer="coverage")
        metadata: dict[str, Any] = (
            pyogrio.read_info(plain, layer="detections")["layer_metadata"] or {}
        )
    settings = json.loads(metadata.get("settings", "{}"))
    record = Record(
        version=metadata.get("aerofield_version"),
        model=metadata.get("model"),
        licence=metadata.get("model_licence"),
        thresholds=settings.get("thresholds", {}),
        each=settings.get("each", False),
        reading=ReadOptions.of(settings.get("bands"), settings.get("stretch"), settings.get("gsd")),
        paths={name: [str(path.parent / name)] for name in coverage["scene"]},
    )
    lengths = {kind.name: kind.typical_length_m for kind in DOTA_CLASSES}
    coverage["classes"] = [
        [name for name in record.thresholds if not (lengths.get(name) or 1e9) < 4 * size]
        for size in coverage["pixel_size_m"].astype(float)
    ]
    return coverage, record
