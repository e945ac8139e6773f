"""What a scan did, for people and for scripts."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import shapely

from aerofield.geo.polygons import dissolve, polygons_in
from aerofield.scanning.outputs import Written
from aerofield.scanning.results import ScanResult

MAX_OUTPUTS_LISTED = 4


@dataclass(frozen=True)
class ScanSummary:
    """What a scan did. `print` shows it as the command does.

    Attributes:
        model: The model's name.
        device: The device and precision that ran it.
        crs: The CRS of the output, if it is one file.
        outputs: The files written.
        scenes: How many scenes were given.
        counts: How many objects were found of each class, most first.
        area_km2: The ground scanned, in the scenes whose scale is known.
        megapixels: The pixels scanned, after any resampling.
        seconds: The time that it took.
        left_out: The classes that are too small to see in some scene.
        notes: How the scenes were read.
        warnings: What the result lacks, or what should be checked.
        failed: The `scene` and the `error` of each scene that failed.
        errors: A line for each thing that keeps the scan from being all that was asked for.
        kept: Where each replaced file went that may have been edited.
        diverted: Where a result went because the file asked for was in use.
    """

    model: str
    device: str
    crs: str | None
    outputs: list[str]
    scenes: int
    counts: dict[str, int]
    area_km2: float | None
    megapixels: float
    seconds: float
    left_out: list[str]
    notes: list[str]
    warnings: list[str]
    failed: list[dict[str, str]]
    errors: list[str]
    kept: dict[str, str]
    diverted: dict[str, str]

    @property
    def objects(self) -> int:
        """How many objects were found in all."""
        return sum(self.counts.values())

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints. Its `notes` end with the warnings."""
        return asdict(self) | {"objects": self.objects, "notes": self.notes + self.warnings}

    def __str__(self) -> str:
        area = f"{self.megapixels:,.1f} Mpx"
        if self.area_km2 is not None:
            area = f"{self.area_km2:,.3f} km2"
        if self.failed:
            area += f" from {self.scenes - len(self.failed):,} of {self.scenes:,} scenes"
        elif self.scenes > 1:
            area += f" from {self.scenes:,} scenes"
        lines = [
            *self.notes,
            *self.warnings,
            *(f"{count:>9,}  {name}" for name, count in self.counts.items()),
            f"{self.objects:,} objects in {area}, {self.seconds:.1f} s on {self.device}",
        ]
        if self.outputs:
            is_short = len(self.outputs) <= MAX_OUTPUTS_LISTED
            files = ", ".join(self.outputs) if is_short else f"{len(self.outputs):,} files"
            lines.append(f"Wrote {files} ({self.crs})" if self.crs else f"Wrote {files}")
        return "\n".join(lines)


def summarize(result: ScanResult, written: Written, seconds: float) -> ScanSummary:
    """Add up a finished scan."""
    plan, spec, outputs = result.plan, result.model.spec, written.outputs
    pixels = [(c.canvas.gsd, _scanned_pixels(c.footprints)) for c in written.canvases]
    areas_m2 = [count * gsd**2 for gsd, count in pixels if gsd]
    counts = Counter(dict(zip(spec.layout.names, written.counts.tolist(), strict=True)))
    failed = [
        {"scene": name, "error": result.failures[path]}
        for path, name in plan.names.items()
        if path in result.failures
    ]
    errors = [failure["error"] for failure in failed]
    if failed:
        errors.append(
            f"{len(failed)} of {len(plan.names)} scenes failed: run again to retry only those"
        )
    return ScanSummary(
        model=result.model.name,
        device=" and ".join(result.devices),
        crs=written.crs_name,
        outputs=[str(path) for path in outputs.written],
        scenes=len(plan.names),
        counts={name: count for name, count in counts.most_common() if count},
        area_km2=round(sum(areas_m2) / 1e6, 6) if areas_m2 else None,
        megapixels=round(sum(count for _, count in pixels) / 1e6, 3),
        seconds=round(seconds, 2),
        left_out=plan.left_out(spec),
        notes=plan.notes(),
        warnings=result.warnings + outputs.notes(),
        failed=failed,
        errors=errors + outputs.errors(),
        kept=_as_text(outputs.kept),
        diverted=_as_text(outputs.diverted),
    )


def _scanned_pixels(footprints: list[shapely.Geometry]) -> float:
    parts = dissolve(polygons_in(footprints)) if len(footprints) > 1 else footprints[0]
    return float(parts.area)


def _as_text(moves: Mapping[Any, Any]) -> dict[str, str]:
    return {str(old): str(new) for old, new in moves.items()}
