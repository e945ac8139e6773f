"""``aerofield.count``."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from aerofield.counting.checks import apply_checks
from aerofield.counting.output import check_counts_path, write_counts
from aerofield.counting.read import Found, read_scan, result_files
from aerofield.counting.saved import SavedScan
from aerofield.counting.sites import area_km2, find_sites, is_scanned_twice
from aerofield.counting.summary import Counts
from aerofield.counting.tally import class_totals, count_by_zone, whole_scan
from aerofield.counting.zones import Zones, choose_zones

PathLike = str | os.PathLike[str]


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

    Raises:
        AerofieldError: An input cannot be used, or the output cannot be written.
    """
    if output is not None:
        check_counts_path(Path(output), overwrite, input_files(found, by, checks))
    counts = count_scan(read_scan(found), by=by, grid=grid, classes=classes, checks=checks)
    if output is None:
        return counts
    written = write_counts(Path(output), counts)
    return replace(counts, outputs=[str(written)])


def input_files(found: Found, *others: object) -> list[Path]:
    """The files among a command's inputs, which its output must not replace."""
    named = [Path(other) for other in others if isinstance(other, str | os.PathLike)]
    return [*result_files(found), *named]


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
    if scan.coverage is not None and (failed := (scan.coverage["status"] != "scanned").sum()):
        notes.append(f"{failed:,} of {len(scan.coverage):,} scenes failed, and are not counted.")
    sites = [] if scan.coverage is None else find_sites(scan)
    if is_scanned_twice(scan, sites):
        notes.append("Some scenes overlap and were scanned separately: an object counts in each.")
    zones, summary = choose_zones(scan, by, grid), None
    if zones is None:
        table = whole_scan(scan, checked)
    else:
        table, summary = count_by_zone(scan, zones)
        if summary.not_scanned == summary.total and summary.objects_outside == len(scan.objects):
            notes.append("No zone lies on the scanned ground: check the zones' place and CRS.")
    return Counts(table, class_totals(scan), area_km2(sites), summary, checked, notes)
