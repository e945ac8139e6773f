"""``aerofield.show``."""

import html
from collections.abc import Sequence
from dataclasses import dataclass, field

from affine import Affine

from aerofield.counting.read import Found, read_scan
from aerofield.counting.sites import find_sites
from aerofield.errors import checks_keywords
from aerofield.reporting.content import Content
from aerofield.reporting.imagery import find_imagery, missing_imagery
from aerofield.reporting.page import render
from aerofield.scanning.api import Scene, as_paths

MAX_BYTES, MAP_PIXELS = 8_000_000, 6e6
"""Less than a report has, since a notebook keeps every view in its file."""


@dataclass(frozen=True)
class MapView:
    """A map that a notebook displays when it is a cell's last value."""

    page: str = field(repr=False)
    """The whole HTML document."""
    objects: int

    def _repr_html_(self) -> str:
        # In a frame of its own, where its script and style cannot touch the notebook.
        return (
            f'<iframe srcdoc="{html.escape(self.page)}" sandbox="allow-scripts" title="Map" '
            'style="width: 100%; height: 600px; border: 0"></iframe>'
        )


@checks_keywords
def show(
    found: Found,
    *,
    classes: str | Sequence[str] | None = None,
    imagery: Scene | Sequence[Scene] = (),
    transform: Affine | None = None,
) -> MapView:
    """Show a result over its imagery in a notebook, as a map that can be panned and zoomed.

    Args:
        found: What ``scan`` returned, a scan's output file or folder, or any GeoDataFrame with a
            ``label`` column.
        classes: Show only these.
        imagery: The scenes, if the result does not say where they are: as for :func:`scan`.
        transform: An array's place, as it was given to :func:`scan`.

    Example:
        aerofield.show(aerofield.scan("scene.tif"))
    """
    scan = read_scan(found).of_classes(classes)
    with as_paths(imagery, transform, scan.crs if transform else None) as paths:
        sites = find_imagery(scan, find_sites(scan), paths)
        content = Content(scan, sites)
        content.add_map(MAP_PIXELS)
        if missing := missing_imagery(sites):
            content.map_notes.append(f"{missing} Give it as imagery=.")
        context = content.context() | {"title": scan.name}
        return MapView(render("view.html", context, content.album, MAX_BYTES), len(scan.objects))
