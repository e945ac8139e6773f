"""``aerofield.count``."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from aerofield.counting.checks import apply_checks
from aerofield.counting.read import Found, read_scan, result_files
from aerofield.counting.saved import SavedScan
from aerofield.counting.sites import area_km2, find_sites, sites_overlap
from aerofield.counting.summary import Counts
from aerofield.counting.tally import class_totals, column_of, count_by_zone, whole_scan
from aerofield.counting.zones import Zones, choose_zones
from aerofield.errors import OutputError, checks_keywords
from aerofield.export.formats import reserve_table, write_table
from aerofield.export.record import record_file
from aerofield.export.style import SHADES, counts_style
from aerofield.files import Outputs
from aerofield.geo.crs import is_on_earth

PathLike = str | os.PathLike[str]

LAYER = "counts"


@checks_keywords
def count(
    found: Found,
    output: PathLike | None = None,
    *,
    by: Zones | None = None,
    grid: float | None = None,
    classes: str | Sequence[str] | None = None,
    checks: PathLike | None = None,
    overwrite: bool = False,
) -> Counts:
    """Count a scan's objects by class, in all and in each zone.

    Args:
        found: A scan's output file or folder, or the GeoDataFrame that ``scan`` returned.
        output: Also write the table here, as a ``.gpkg``, ``.csv`` or other table format.
        by: The zones: a file of polygons in any CRS, a GeoDataFrame or a GeoSeries.
        grid: Count in square cells of this many metres instead.
        classes: Count only these.
        checks: A file of checked plots, saved from a report of this result, to correct the totals.
        overwrite: Replace an output that exists.

    Returns:
        The totals, any corrected totals, and the table as a GeoDataFrame.

    Raises:
        AerofieldError: An input cannot be used, or the output cannot be written.

    Example:
        counts = aerofield.count("cars.gpkg", by="parcels.shp")
        print(counts.table["small-vehicle"].max())
    """
    with Outputs(overwrite, input_files(found, by, checks)) as outputs:
        if output is not None:
            reserve_table(outputs, Path(output), LAYER)
        counts = count_scan(read_scan(found), by=by, grid=grid, classes=classes, checks=checks)
        if output is not None:
            write_table(outputs, Path(output), counts.table, LAYER, _style(counts))
    if errors := outputs.errors():
        raise OutputError(" ".join(errors))
    written = [str(path) for path in outputs.written]
    return replace(counts, outputs=written, notes=[*counts.notes, *outputs.notes()])


def _style(counts: Counts) -> str:
    """Shades for all the classes found together, in steps that hold equally many zones."""
    columns = [column_of(name) for name, count in counts.counts.items() if count]
    totals = counts.table[columns].sum(axis=1).to_numpy(int)
    shares = np.linspace(0, 1, len(SHADES))[1:]
    tops = np.quantile(totals[totals > 0], shares, method="inverted_cdf") if totals.any() else []
    return counts_style(columns, np.unique(tops).tolist())


def input_files(found: Found, *others: object) -> list[object]:
    """A command's inputs, which its output must not replace."""
    files = result_files(found)
    return [*files, *map(record_file, files), *others]


def count_scan(
    whole: SavedScan,
    *,
    by: Zones | None,
    grid: float | None,
    classes: str | Sequence[str] | None,
    checks: PathLike | None,
) -> Counts:
    """:func:`count`, of a result that has been read."""
    scan, notes, checked = whole.of_classes(classes), list(whole.notes), None
    if checks is not None:
        checked, remarks = apply_checks(Path(checks), whole, scan.classes)
        notes += remarks
    sites = [] if scan.coverage is None else find_sites(scan)
    zones, summary = choose_zones(scan, by, grid), None
    notes += _coverage_notes(scan)
    if (zones is not None or is_on_earth(scan.crs)) and sites_overlap(sites):
        notes.append("Some scenes overlap and were scanned separately: an object counts in each.")
    if zones is None:
        table = whole_scan(scan, checked)
    else:
        table, summary = count_by_zone(scan, zones)
        if summary.not_scanned == summary.total and summary.objects_outside == len(scan.objects):
            notes.append("No zone lies on the scanned ground: check the zones' place and CRS.")
    return Counts(table, class_totals(scan), area_km2(sites), summary, checked, notes)


def _coverage_notes(scan: SavedScan) -> list[str]:
    """Say what the totals leave out: scenes that failed, or were too coarse for a class."""
    notes, coverage, scanned = [], scan.coverage, scan.scanned
    if coverage is None or scanned is None:
        return []
    if failed := (coverage["status"] != "scanned").sum():
        notes.append(f"{failed:,} of {len(coverage):,} scenes failed, and are not counted.")
    sought = Counter(name for classes in scanned["classes"] for name in classes)
    if partly := [name for name in scan.classes if 0 < sought[name] < len(scanned)]:
        notes.append(f"Some scenes are too coarse to show {', '.join(partly)}, and count none.")
    return notes
