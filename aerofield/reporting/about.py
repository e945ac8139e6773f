"""What the page says of a result's sources. It names files, never their whole paths."""

from dataclasses import dataclass

import numpy as np

from aerofield.counting.saved import SavedScan
from aerofield.geo.crs import crs_name

MAX_SCENES = 100


@dataclass(frozen=True)
class About:
    """The result's name, its scenes, and how it was made."""

    result: str
    facts: dict[str, str | None]
    pixel_size: str | None
    scene_count: int
    scenes: list[tuple[str, str, str]]
    """The name, pixel size and status of the first few."""


def about(scan: SavedScan) -> About:
    """Gather what the result recorded."""
    record, coverage = scan.record, scan.coverage
    found = set(scan.objects["label"].unique())
    thresholds = [
        f"{name} {least:.2f}" for name, least in record.thresholds.items() if name in found
    ]
    facts = {
        "Data": scan.name,
        "Coordinates": crs_name(scan.crs),
        "Found by": record.version and f"aerofield {record.version}",
        "Model": record.model,
        "Model licence": record.licence,
        "Least score kept": ", ".join(thresholds),
    }
    if coverage is None:
        return About(scan.name, facts, None, 0, [])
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
    return About(scan.name, facts, pixel_size, len(coverage), scenes)
