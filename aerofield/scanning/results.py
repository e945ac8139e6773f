"""From a canvas's regions to its final objects."""

from collections.abc import Iterator
from dataclasses import dataclass

from aerofield.detection.postprocess import postprocess
from aerofield.detection.settings import Settings
from aerofield.models.spec import ModelSpec
from aerofield.results import CanvasDetections
from aerofield.scanning.checkpoint import Checkpoint
from aerofield.scanning.plan import Plan
from aerofield.tiling.grid import PixelBounds
from aerofield.tiling.mosaic import Cells

Entries = list[tuple[str, PixelBounds]]
"""A canvas's regions: each one's key in the ledger, and what it owns in the canvas's pixels."""


@dataclass(frozen=True)
class ScanResult:
    """A finished scan. Its objects stay in the ledger until they are asked for."""

    plan: Plan
    spec: ModelSpec
    settings: Settings
    device: str
    checkpoint: Checkpoint
    entries: list[Entries]

    def outcomes(self) -> Iterator[CanvasDetections]:
        for canvas, entries in zip(self.plan.canvases, self.entries, strict=True):
            findings = (self.checkpoint.get(key) for key, _ in entries)
            yield postprocess(
                canvas, findings, self.spec, self.settings, self.plan.wanted, self.plan.failures
            )

    def cells_in(self, span: PixelBounds) -> Iterator[tuple[int, Cells]]:
        """At least the live cells in a span of the first canvas."""
        for key, owned in self.entries[0]:
            if not owned.clipped(span).is_empty:
                yield from self.checkpoint.get(key).fields.items()
