"""``aerofield.report``."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from aerofield.counting.api import PathLike, count_scan, input_files
from aerofield.counting.checks import MAX_PLOTS
from aerofield.counting.read import Found, read_scan
from aerofield.counting.sites import find_sites
from aerofield.counting.zones import Zones
from aerofield.errors import OptionError, OutputError, checks_keywords, option
from aerofield.files import Outputs
from aerofield.reporting.about import about
from aerofield.reporting.content import Content
from aerofield.reporting.imagery import find_imagery, missing_imagery
from aerofield.reporting.page import render
from aerofield.reporting.tables import zone_table

MAX_BYTES = 24_000_000
MAP_PIXELS = 20e6


@dataclass(frozen=True)
class Report:
    """The result of :func:`aerofield.report`: where the page is, and how much it shows."""

    outputs: list[str]
    bytes: int
    objects: int
    objects_on_map: int
    close_ups: int
    plots: int
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        """What ``--json`` prints."""
        return asdict(self)

    def __str__(self) -> str:
        shown = (
            f"{self.objects_on_map:,} of {self.objects:,} objects on the map, "
            f"{self.close_ups:,} close-ups, {self.plots} plots to check"
        )
        written = f"Wrote {self.outputs[0]} ({self.bytes / 1e6:.1f} MB)"
        return "\n".join([*self.notes, shown, written])


@checks_keywords
def report(
    found: Found,
    output: PathLike,
    *,
    by: Zones | None = None,
    grid: float | None = None,
    classes: str | Sequence[str] | None = None,
    imagery: PathLike | Sequence[PathLike] = (),
    checks: PathLike | None = None,
    title: str | None = None,
    plots: int = 100,
    seed: int = 0,
    overwrite: bool = False,
    progress: bool = False,
) -> Report:
    """Write a scan's result as one HTML page, which opens in any browser with no network.

    Args:
        found: A scan's output file or folder, or the GeoDataFrame that ``scan`` returned.
        output: The page to write, ending in ``.html``.
        by: Zones to count by: a file of polygons in any CRS, a GeoDataFrame or a GeoSeries.
        grid: Count in square cells of this many metres instead.
        classes: Show only these, and offer only these to be checked.
        imagery: The scenes, if they are not where the result says: files, folders or URLs.
        checks: A file of checked plots, whose corrected totals the page is to show.
        title: The page's heading. By default it is the result's name.
        plots: How many random plots to offer for checking; 0 for none.
        seed: Chooses those plots.
        overwrite: Replace an output that exists.
        progress: Show a progress bar.

    Returns:
        The page's size, how much it shows, and any notes, such as that imagery was not found.

    Raises:
        AerofieldError: An input cannot be used, or the output cannot be written.
    """
    path = Path(output)
    if path.suffix.lower() not in (".html", ".htm"):
        raise OutputError(f"A report is a web page: end {path} with .html")
    if not 0 <= plots <= MAX_PLOTS or seed < 0:
        raise OptionError(
            f"{option('plots')} takes 0 to {MAX_PLOTS}, and {option('seed')} 0 or more"
        )
    with Outputs(overwrite, input_files(found, by, checks)) as outputs:
        outputs.reserve(path)
        whole = read_scan(found)
        summary = count_scan(whole, by=by, grid=grid, classes=classes, checks=checks)
        scan = whole.of_classes(classes)
        sites = find_imagery(scan, find_sites(scan), imagery)
        outputs.protect(source.path for site in sites for source in site.sources)
        zones = zone_table(summary.table, scan) if summary.zones else None
        missing = missing_imagery(sites)

        content = Content(scan, sites)
        content.add_map(MAP_PIXELS, zones.shown.geometry if zones else None)
        content.add_gallery()
        # A sample must be able to fall on any of the scanned ground.
        if plots and scan.classes and scan.coverage is not None and not missing:
            content.add_plots(plots, seed, Path(checks) if checks else None)
        context = content.context() | {
            "title": title or Path(scan.name).stem,
            "summary": summary,
            "zones": zones,
            "about": about(scan),
            "warnings": [*filter(None, [missing]), *summary.notes],
        }
        page = render("report.html", context, content.album, MAX_BYTES, progress).encode()
        outputs.write_bytes(path, page)
    if errors := outputs.errors():
        raise OutputError(" ".join(errors))
    remedy = f"{missing} Give it with {option('imagery')}, for pictures."
    return Report(
        outputs=[str(path)],
        bytes=len(page),
        objects=summary.objects,
        objects_on_map=len(content.data["objects"]),
        close_ups=len(content.data["gallery"]),
        plots=len(content.data["plots"]),
        notes=[*([remedy] if missing else []), *summary.notes, *outputs.notes()],
    )
