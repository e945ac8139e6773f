"""The table of counts: a row a zone, and a column a class."""

from dataclasses import dataclass

import numpy as np
import pandas
import shapely
from geopandas import GeoDataFrame

from aerofield.boxes import Floats, Ints
from aerofield.counting.checks import CheckedTotals
from aerofield.counting.coverage import Shapes, dissolved, repaired, reprojected, scanned_shares
from aerofield.counting.saved import SavedScan
from aerofield.counting.sites import Frame
from aerofield.geo.crs import metres_per_unit, reproject, unwrap_longitudes

SCANNED = "scanned"
WHOLE = 0.99
"""A zone of which this much was searched for a class can be said to have none."""
SLIVER_PIXELS = 0.5
OBJECTS_AT_ONCE = 100_000


@dataclass(frozen=True)
class ZoneSummary:
    """How many zones there are, and how much of them was scanned."""

    total: int
    scanned: int
    partly_scanned: int
    not_scanned: int
    objects_outside: int
    """Objects that lie in no zone."""


def class_totals(scan: SavedScan) -> dict[str, int | None]:
    """The count of each class; None for one that was looked for nowhere and never drawn."""
    counts = np.bincount(scan.class_ids, minlength=len(scan.classes)).tolist()
    sought = set() if scan.scanned is None else set().union(*scan.scanned["classes"])
    return {
        name: count if count or name in sought else None
        for name, count in zip(scan.classes, counts, strict=True)
    }


def count_by_zone(scan: SavedScan, zones: GeoDataFrame) -> tuple[GeoDataFrame, ZoneSummary]:
    """Give each zone a column a class, and ``scanned``.

    An object counts where its centre lies. Zero is a claim that nothing is there, so it is null
    instead unless the whole zone was searched for that class.
    """
    crs = zones.crs and zones.crs.to_wkt()
    # In the zones' own CRS, where neighbours share their borders exactly.
    shapes = repaired(zones.geometry.to_numpy())
    middle = zones.total_bounds[::2].mean()
    centres = unwrap_longitudes(reproject(scan.centres, scan.crs, crs), middle, crs)
    objects, holders = _holders(centres, shapes)
    shares, class_shares = _shares(scan, shapes, crs)

    columns, class_ids = {}, scan.class_ids[objects]
    for class_id, name in enumerate(scan.classes):
        counts = np.bincount(holders[class_ids == class_id], minlength=len(zones))
        searched = class_shares[name]
        is_unknown = (counts == 0) & ~(searched >= WHOLE)
        # Where only some scenes could show the class, `scanned` would overstate what was searched.
        is_unknown |= (searched > 0) & (searched < WHOLE * shares)
        columns[column_of(name)] = pandas.arrays.IntegerArray(counts, is_unknown)
    columns[SCANNED] = shares.round(6)
    summary = ZoneSummary(
        total=len(zones),
        scanned=int(np.sum(shares >= WHOLE)),
        partly_scanned=int(np.sum((shares > 0) & (shares < WHOLE))),
        not_scanned=int(np.sum(shares == 0)),
        objects_outside=len(centres) - len(np.unique(objects)),
    )
    return _joined(zones, pandas.DataFrame(columns, zones.index)), summary


def whole_scan(scan: SavedScan, checked: CheckedTotals | None) -> GeoDataFrame:
    """The table of one zone, the scanned ground, with any corrected totals and their intervals."""
    row = {column_of(name): count for name, count in class_totals(scan).items()}
    for name, total in checked.classes.items() if checked else ():
        row |= {f"{name}_{part}": getattr(total, part) for part in ("estimate", "low", "high")}
    table = pandas.DataFrame([row], dtype="Int64")
    if (scanned := scan.scanned) is None:
        return GeoDataFrame(table.assign(scanned=np.nan), geometry=[None], crs=scan.crs)
    footprint = dissolved(scanned.geometry.to_numpy())
    return GeoDataFrame(table.assign(scanned=1.0), geometry=[footprint], crs=scan.crs)


def column_of(name: str) -> str:
    """A class's column: its name, unless the table needs that for itself."""
    return f"{name}_count" if name.lower() in (SCANNED, "geometry") else name


def _holders(centres: Floats, zones: Shapes) -> tuple[Ints, Ints]:
    """Pairs of an object and a zone that holds it. On a border, it goes to the first zone only."""
    tree, parts = shapely.STRtree(zones), [np.empty((2, 0), np.int64)]
    shapely.prepare(zones)
    for first in range(0, len(centres), OBJECTS_AT_ONCE):
        batch = centres[first : first + OBJECTS_AT_ONCE]
        pairs = tree.query(shapely.points(batch))
        is_inside = shapely.contains_xy(zones[pairs[1]], batch[pairs[0]])
        others = pairs[:, ~is_inside]
        borders = others[:, shapely.intersects_xy(zones[others[1]], batch[others[0]])]
        borders = borders[:, np.lexsort(borders[::-1])]
        firsts = borders[:, np.unique(borders[0], return_index=True)[1]]
        parts.append(np.hstack([pairs[:, is_inside], firsts]) + np.array([[first], [0]]))
    shapely.destroy_prepared(zones)
    objects, holders = np.hstack(parts)
    return objects, holders


def _shares(scan: SavedScan, zones: Shapes, crs: str | None) -> tuple[Floats, dict[str, Floats]]:
    """The share of each zone that was scanned at all, and for each class; NaN if not known."""
    if (scanned := scan.scanned) is None:
        unknown = np.full(len(zones), np.nan)
        return unknown, dict.fromkeys(scan.classes, unknown)
    footprints, sliver = scanned.geometry.to_numpy(), _sliver(scan, crs)
    known: dict[bytes, Floats] = {}

    def shares_of(rows: list[bool]) -> Floats:
        if (key := bytes(rows)) not in known:
            own = reprojected(footprints[np.array(rows, bool)], scan.crs, crs)
            known[key] = scanned_shares(zones, own, crs, sliver)
        return known[key]

    return shares_of([True] * len(scanned)), {
        name: shares_of([name in classes for classes in scanned["classes"]])
        for name in scan.classes
    }


def _sliver(scan: SavedScan, crs: str | None) -> float:
    """The width of a sliver, in the units of ``crs``."""
    scanned = scan.scanned
    if scanned is None or scanned.empty or not metres_per_unit(crs):
        return 0
    corner = shapely.get_coordinates(scanned.geometry.iloc[0])[0]
    frame = Frame.at(reproject(corner, scan.crs, crs), crs)
    metres = SLIVER_PIXELS * scanned["pixel_size_m"].median()
    return float(np.nan_to_num(metres / abs(frame.from_map.determinant) ** 0.5))


def _joined(zones: GeoDataFrame, counts: pandas.DataFrame) -> GeoDataFrame:
    """The zones' columns, then the counts. A zone's column makes way as ``zone_NAME``."""
    own = pandas.DataFrame(zones.drop(columns=zones.geometry.name))
    ours = {name.lower() for name in [*counts, "geometry"]}
    taken = ours | {str(name).lower() for name in own}
    for name in [name for name in own if str(name).lower() in ours]:
        spare = f"zone_{name}"
        while spare.lower() in taken:
            spare = f"zone_{spare}"
        own = own.rename(columns={name: spare})
    table = pandas.concat([own, counts], axis=1)
    return GeoDataFrame(table, geometry=zones.geometry.to_numpy(), crs=zones.crs)
