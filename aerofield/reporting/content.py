"""The parts of the page, each within its share of the room."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from geopandas import GeoSeries

from aerofield.boxes import Ints
from aerofield.counting.checks import blank_checks, with_saved_marks
from aerofield.counting.plots import lay_plots
from aerofield.counting.saved import SavedScan
from aerofield.files import digest
from aerofield.reporting import closeups, objects
from aerofield.reporting.imagery import ImagedSite
from aerofield.reporting.objects import Json
from aerofield.reporting.overview import Overview
from aerofield.reporting.pictures import Album
from aerofield.reporting.tables import class_figures

MAP_OBJECTS, CLOSE_UPS, PLOT_OBJECTS = 30_000, 900, 15_000


class Content:
    """Gathers the ``data`` for the page's script, the ``album`` of pictures that it refers to, and
    the notes under the map."""

    def __init__(self, scan: SavedScan, sites: Sequence[ImagedSite]) -> None:
        self._scan, self._sites = scan, sites
        self._overview = Overview.of(scan, sites) if sites else None
        self._on_map: Ints = np.empty(0, np.int64)
        self.album = Album()
        self.data: Json = {"sites": [], "objects": [], "zones": [], "gallery": [], "plots": []}
        self.map_notes: list[str] = []

    def context(self) -> dict[str, object]:
        """What every template needs."""
        figures = class_figures(self._scan)
        kinds = [{"name": kind.name, "colour": kind.colour} for kind in figures]
        data = self.data | {"classes": kinds}
        return {"data": data, "classes": figures, "map_notes": self.map_notes}

    def add_map(self, pixels: float, zones: GeoSeries | None = None) -> None:
        """The overview, with about ``pixels`` of imagery."""
        scan, overview, notes = self._scan, self._overview, self.map_notes
        if overview is None:
            notes.append("There is nothing to map.")
            return
        rows = np.concatenate([site.rows for site in overview.sites])
        self._on_map = objects.choose(scan, rows, MAP_OBJECTS)
        self.data["sites"] = overview.describe_sites(self.album, pixels)
        self.data["objects"] = overview.describe_objects(scan, self._on_map)
        if zones is not None:
            self.data["zones"] = overview.describe_zones(scan, zones)
        if not overview.is_true_map:
            notes.append("The scenes are set side by side, not in their places on the ground.")
        if len(overview.sites) < len(self._sites):
            notes.append(f"These are the {len(overview.sites):,} busiest of {len(self._sites):,}.")
        if len(self._on_map) < len(scan.objects):
            notes.append(
                f"The map shows a sample of {len(self._on_map):,} of the {len(scan.objects):,} "
                "objects. The figures count them all."
            )
        reduction = max(site.pop("reduction") for site in self.data["sites"])
        if reduction > 1.5 and any(site.sources for site in overview.sites):
            notes.append(f"The imagery is reduced {reduction:.0f} times here.")

    def add_gallery(self) -> None:
        """Close-ups of objects that are on the map and whose imagery was found."""
        scan, sites, rows = self._scan, self._sites, self._on_map
        has_imagery = np.array([bool(site.sources) for site in sites], bool)
        gone = [name for site in sites for name in site.missing]
        is_shown = has_imagery[objects.site_numbers(scan, sites)[rows]]
        is_shown &= ~scan.objects["scene"].iloc[rows].isin(gone).to_numpy(bool)
        chosen = objects.choose(scan, rows[is_shown], CLOSE_UPS)
        gallery = closeups.describe_gallery(scan, sites, chosen, self.album)
        for close_up, place in zip(gallery, np.searchsorted(rows, chosen).tolist(), strict=True):
            close_up["on_map"] = place
        self.data |= {"gallery": gallery, "close_up_pixels": closeups.CLOSE_UP}

    def add_plots(self, size: int, seed: int, saved: Path | None) -> None:
        """A sample of plots to check, with the marks in ``saved`` if they are of this sample."""
        scan, sites = self._scan, self._sites
        plots = lay_plots(scan, sites)
        drawn = plots.draw(size, seed)
        # The first plots of a sample are a sample too, so a crowded one can be cut short.
        loads = np.bincount(plots.holders[plots.holders >= 0], minlength=len(plots.chances))[drawn]
        drawn = drawn[np.cumsum(loads) <= PLOT_OBJECTS]
        checks = blank_checks(scan, plots, drawn)
        checks = checks if saved is None else with_saved_marks(checks, saved)
        self.data |= {
            "plots": closeups.describe_plots(scan, sites, plots, drawn, self.album),
            "checks": checks,
            "sample_key": digest(checks),
        }
