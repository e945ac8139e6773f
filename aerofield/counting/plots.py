"""Dividing the scanned ground into plots, and drawing a random sample of them to be checked.

Plots are the leaves of a quadtree, so each is about as much work to check. They are drawn one
after another without replacement, with unequal chances (successive sampling): the first few of a
sample are a sample too.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from affine import Affine
from rasterio.features import rasterize

from aerofield.boxes import Floats, Ints
from aerofield.counting.saved import SavedScan
from aerofield.counting.sites import Site

OBJECTS_ACROSS = 32
"""A whole plot is as wide as this many small objects, so each is plain to see on a screen."""
SIDE_PIXELS = (256, 4096)
CROWDED, MAX_SPLITS = 25, 3
"""A plot with more objects than this is quartered, at most this many times."""
SIZES_MEASURED = 5000
SHARE_BY_OBJECTS = 0.6
"""This much of the chance follows the detections. The rest is even, to find what was missed."""


@dataclass(frozen=True)
class Plots:
    """Rectangles that cover all the scanned ground once."""

    sites: Ints
    bounds: Floats
    """(plots, 4): left, top, right and bottom in the site's frame."""
    holders: Ints
    """The plot that holds each object's centre; -1 for an object drawn outside the scan."""
    chances: Floats
    """Each plot's probability of being drawn first. None is 0."""

    def draw(self, size: int, seed: int) -> Ints:
        """The first ``size`` plots to be drawn, in order (Efraimidis and Spirakis, 2006)."""
        waits = np.random.default_rng(seed).exponential(size=len(self.chances)) / self.chances
        return np.argsort(waits)[:size]

    def most_found(self, class_ids: Ints, classes: int) -> Floats:
        """For each class, the most detections in any plot, divided by that plot's chance."""
        inside = self.holders >= 0
        pairs, counts = np.unique(
            self.holders[inside] * classes + class_ids[inside], return_counts=True
        )
        most = np.zeros(classes)
        np.maximum.at(most, pairs % classes, counts / self.chances[pairs // classes])
        return most


def lay_plots(scan: SavedScan, sites: Sequence[Site]) -> Plots:
    """Divide every site into plots, and give each its chance of being drawn."""
    side = _side_in_pixels(scan, sites)
    all_centres, holders = scan.centres, np.full(len(scan.objects), -1)
    parts: list[Floats] = []
    total = 0
    for site in sites:
        centres = site.frame.points(all_centres[site.rows])
        bounds, own = _grid(site.footprint, side * site.pixel, centres)
        for _ in range(MAX_SPLITS):
            bounds, own = _split_crowded(bounds, own, centres)
        holders[site.rows] = np.where(own < 0, -1, own + total)
        parts.append(bounds)
        total += len(bounds)
    numbers = np.repeat(np.arange(len(sites)), [len(part) for part in parts])
    return Plots(numbers, np.concatenate(parts), holders, _chances(holders, scan.class_ids, total))


def _side_in_pixels(scan: SavedScan, sites: Sequence[Site]) -> float:
    scales = np.zeros(len(scan.objects))
    for site in sites:
        scales[site.rows] = abs(site.frame.from_map.determinant) ** 0.5 / site.pixel
    rows = np.arange(0, len(scales), 1 + len(scales) // SIZES_MEASURED)
    lengths = 2 * shapely.minimum_bounding_radius(scan.shapes(rows)) * scales[rows]
    small = np.quantile(lengths, 0.1) if len(lengths) else 0
    return float(np.clip(OBJECTS_ACROSS * small, *SIDE_PIXELS))


def _grid(footprint: shapely.Geometry, side: float, centres: Floats) -> tuple[Floats, Ints]:
    """Equal rectangles, at most ``side`` wide, over the footprint; and which holds each centre."""
    low, high = np.reshape(footprint.bounds, (2, 2))
    cols, rows = counts = np.ceil((high - low) / side - 1e-3).clip(1).astype(int)
    size = (high - low) / counts
    to_frame = Affine.translation(*low) @ Affine.scale(*size)
    is_used = rasterize([footprint], (rows, cols), transform=to_frame, all_touched=True) > 0
    inside = ((centres >= low) & (centres <= high)).all(axis=1)
    col, row = np.minimum((centres[inside] - low) // size, counts - 1).astype(int).T
    is_used[row, col] = True
    holders = np.full(len(centres), -1)
    holders[inside] = np.cumsum(is_used)[row * cols + col] - 1
    corners = low + np.argwhere(is_used)[:, ::-1] * size
    return np.hstack([corners, corners + size]), holders


def _split_crowded(bounds: Floats, holders: Ints, centres: Floats) -> tuple[Floats, Ints]:
    inside = holders >= 0
    is_split = np.bincount(holders[inside], minlength=len(bounds)) > CROWDED
    children = np.where(is_split, 4, 1)
    firsts, middles = np.cumsum(children) - children, (bounds[:, :2] + bounds[:, 2:]) / 2
    split = np.repeat(bounds, children, axis=0)
    for quarter, (right, lower) in enumerate([(0, 0), (1, 0), (0, 1), (1, 1)]):
        split[firsts[is_split] + quarter, 0 if right else 2] = middles[is_split, 0]
        split[firsts[is_split] + quarter, 1 if lower else 3] = middles[is_split, 1]
    quarters = (centres >= middles[holders]) @ np.array([1, 2])
    return split, np.where(inside, firsts[holders] + quarters * is_split[holders], -1)


def _chances(holders: Ints, class_ids: Ints, plots: int) -> Floats:
    holders, class_ids = holders[holders >= 0], class_ids[holders >= 0]
    if not len(holders):
        return np.full(plots, 1 / plots)
    # A class's part grows with the root of its count, so that rare classes get checked too.
    weights = np.bincount(holders, np.bincount(class_ids)[class_ids] ** -0.5, plots)
    return np.asarray(SHARE_BY_OBJECTS * weights / weights.sum() + (1 - SHARE_BY_OBJECTS) / plots)
