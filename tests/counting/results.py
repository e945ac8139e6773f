"""Results that are made up, so that every count is known."""

from dataclasses import replace

import numpy as np
import shapely
from geopandas import GeoDataFrame

from aerofield.counting.read import read_scan
from aerofield.demo.scene import CRS, NORTH, WEST


def box(left, bottom, right, top):
    """A rectangle in metres from the drawn scene's corner."""
    return shapely.box(WEST + left, NORTH + bottom, WEST + right, NORTH + top)


def layer(shapes, crs=CRS, **columns):
    return GeoDataFrame(columns, geometry=list(shapes), crs=crs)


def made_up(centres, labels="car", footprints=None, classes=None, crs=CRS, origin=(WEST, NORTH)):
    """Points at ``centres``, scanned at 0.5 m; by default for cars, in a square of 100 m."""
    points = shapely.points(np.reshape(centres, (-1, 2)) + origin)
    objects = layer(points, crs, label=np.broadcast_to(labels, len(points)))
    footprints = footprints or [box(0, 0, 100, 100)]
    coverage = layer(
        footprints,
        crs,
        scene=[f"{number}.tif" for number in range(len(footprints))],
        status="scanned",
        pixel_size_m=0.5,
        classes=classes or [["car"]] * len(footprints),
    )
    scan = read_scan(objects)
    sought = [name for names in coverage["classes"] for name in names]
    labels = scan.objects["label"].cat.set_categories(list(dict.fromkeys(scan.classes + sought)))
    return replace(scan, objects=scan.objects.assign(label=labels), coverage=coverage, notes=[])


def values(column):
    """A column of counts as a list, with None for null."""
    return column.astype(object).where(column.notna(), None).tolist()
