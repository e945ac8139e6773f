"""What ``count`` found, for people and for scripts."""

from dataclasses import asdict, dataclass, field
from typing import Any

from geopandas import GeoDataFrame

from aerofield.counting.checks import CheckedTotals
from aerofield.counting.tally import ZoneSummary

VAGUE = 3
"""An interval that reaches this many times its estimate gets a remark."""


@dataclass(frozen=True)
class Counts:
    """The result of :func:`aerofield.count`. Printing it gives the command's summary."""

    table: GeoDataFrame = field(repr=False)
    """A row a zone: its own columns, a column a class, and ``scanned``. Without zones, one row."""
    counts: dict[str, int | None]
    """Each class's total over the whole scan; None where it was not looked for."""
    area_km2: float | None
    zones: ZoneSummary | None
    checked: CheckedTotals | None
    notes: list[str]
    outputs: list[str] = field(default_factory=list)

    @property
    def objects(self) -> int:
        """The total of all classes."""
        return sum(count or 0 for count in self.counts.values())

    def to_dict(self) -> dict[str, Any]:
        """What ``--json`` prints."""
        return {
            "objects": self.objects,
            "counts": self.counts,
            "area_km2": self.area_km2 and round(self.area_km2, 6),
            "zones": self.zones and asdict(self.zones),
            "checked": self.checked and asdict(self.checked),
            "outputs": self.outputs,
            "notes": self.notes,
        }

    def __str__(self) -> str:
        lines = [f"{count:>9,}  {name}" for name, count in self.counts.items() if count]
        area = "" if self.area_km2 is None else f" in {self.area_km2:,.3f} km2"
        lines.append(f"{self.objects:,} objects{area}")
        if unsought := [name for name, count in self.counts.items() if count is None]:
            lines.append(f"Not looked for, or too small to see: {', '.join(unsought)}")
        if zones := self.zones:
            parts = {
                "scanned": zones.scanned,
                "partly scanned": zones.partly_scanned,
                "not scanned": zones.not_scanned,
            }
            states = "".join(f", {count:,} {state}" for state, count in parts.items() if count)
            inside = self.objects - zones.objects_outside
            lines.append(f"{inside:,} of them in {zones.total:,} zones{states}")
        if self.checked:
            lines.append(f"The whole scan, corrected by {self.checked.plots} checked plots:")
            lines += [
                f"{total.estimate:>9,}  {name}, 95% interval {total.low:,} to {total.high:,}"
                f" ({total.checked:,} checked, {total.false:,} false, {total.missed:,} missed)"
                for name, total in self.checked.classes.items()
            ]
            totals = self.checked.classes.items()
            if vague := [name for name, total in totals if total.high > VAGUE * total.estimate]:
                lines.append(
                    f"These plots say little of {', '.join(vague)}: "
                    "check more, or check a report of one class alone."
                )
        return "\n".join([*self.notes, *lines, *(f"Wrote {path}" for path in self.outputs)])
