"""What the page says of a result's sources. It names files, never their whole paths."""

from dataclasses import dataclass
from pathlib import PurePath

import numpy as np

from aerofield.counting.saved import SavedScan
from aerofield.geo.crs import crs_name

MAX_SCENES, MAX_WARNINGS = 100, 20


@dataclass(frozen=True)
class About:
    """The result's name, its scenes, and how it was made."""

    result: str
    facts: dict[str, str | None]
    warnings: list[str]
    pixel_size: str | None
    scene_count: int
    scenes: list[tuple[str, str, str]]
    """The name, pixel size and status of the first few."""


def about(scan: SavedScan) -> About:
    """Gather what the result recorded."""
    record, coverage = scan.record, scan.coverage
    found = set(scan.objects["label"].unique())
    thresholds = [f"{name} {least:.2f}" for name, least in scan.thresholds.items() if name in found]
    facts = {
        "Data": scan.name,
        "Coordinates": crs_name(scan.crs),
        "Found by": record.version and f"aerofield {record.version}",
        "Model": record.model and PurePath(record.model).name,
        "Model licence": record.model_licence,
        "Least score kept": ", ".join(thresholds),
    }
    if coverage is None:
        return About(scan.name, facts, _warnings(scan), None, 0, [])
    sizes = coverage["pixel_size_m"].dropna()
    extremes = dict.fromkeys(f"{size:.2g}" for size in (sizes.min(), sizes.max()))
    shown = coverage.sort_values("status", kind="stable").head(MAX_SCENES)
    scenes = [
        (
            row.scene,
            "" if np.isnan(row.pixel_size_m) else f"{row.pixel_size_m:.3g}",
            "Scanned" if row.status == "scanned" else f"Failed: {row.error}",
        )
        for row in shown.itertuples()
    ]
    pixel_size = f"{' to '.join(extremes)} m" if len(sizes) else None
    return About(scan.name, facts, _warnings(scan), pixel_size, len(coverage), scenes)


def _warnings(scan: SavedScan) -> list[str]:
    """The warnings that the scan gave, with each scene's name in place of its path."""
    lines = []
    for line in scan.record.warnings[:MAX_WARNINGS]:
        for name, paths in scan.record.imagery.items():
            for path in paths:
                line = line.replace(path, name)
        lines.append(line)
    return lines
