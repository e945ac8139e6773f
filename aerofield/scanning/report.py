"""What a job did, for people and for scripts."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import shapely

from aerofield.results import CanvasDetections


@dataclass
class Report:
    model: str
    device: str = ""
    crs: str | None = None
    outputs: list[str] = field(default_factory=list)
    scenes: int = 0
    counts: Counter[str] = field(default_factory=Counter)
    area_km2: float | None = None
    """Of the scenes whose scale is known."""
    megapixels: float = 0
    seconds: float = 0
    left_out: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    failed: list[dict[str, str]] = field(default_factory=list)
    diverted: dict[str, str] = field(default_factory=dict)
    """Where a result went because the file asked for was in use."""

    def add(self, outcome: CanvasDetections, class_names: list[str]) -> None:
        counts = np.bincount(outcome.objects.class_ids, minlength=len(class_names)).tolist()
        self.counts.update({name: n for name, n in zip(class_names, counts, strict=True) if n})
        megapixels = shapely.union_all(outcome.footprints).area / 1e6
        self.megapixels += megapixels
        if outcome.canvas.gsd:
            self.area_km2 = (self.area_km2 or 0) + megapixels * outcome.canvas.gsd**2

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {
            "objects": self.counts.total(),
            "counts": dict(self.counts.most_common()),
            "area_km2": self.area_km2 and round(self.area_km2, 6),
            "megapixels": round(self.megapixels, 3),
            "seconds": round(self.seconds, 2),
        }

    def __str__(self) -> str:
        area = (
            f"{self.megapixels:,.1f} Mpx" if self.area_km2 is None else f"{self.area_km2:,.3f} km2"
        )
        scanned = f"{self.scenes - len(self.failed):,} of " * bool(self.failed)
        scenes = f" from {scanned}{self.scenes:,} scenes" if self.scenes > 1 else ""
        effort = f"{self.seconds:.1f} s on {self.device}"
        total = f"{self.counts.total():,} objects in {area}{scenes}, {effort}"
        written = (
            ", ".join(self.outputs) if len(self.outputs) < 5 else f"{len(self.outputs):,} files"
        )
        crs = f" ({self.crs})" if self.crs else ""
        counts = [f"{count:>9,}  {name}" for name, count in self.counts.most_common()]
        return "\n".join([*self.notes, *counts, total, f"Wrote {written}{crs}"])

    def errors(self) -> list[str]:
        """A line for each thing that keeps the job from being all that was asked for."""
        lines = [failure["error"] for failure in self.failed]
        if lines:
            lines.append(
                f"{len(lines)} of {self.scenes} scenes failed: run again to retry only those"
            )
        return lines + [
            f"{asked} is open in another program, so the result is in {spare}: close it, and rename"
            for asked, spare in self.diverted.items()
        ]
