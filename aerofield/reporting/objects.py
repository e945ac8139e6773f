"""Choosing the objects that a page has room for, and describing them to its script."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely

from aerofield.boxes import Floats, Ints
from aerofield.counting.saved import SavedScan
from aerofield.counting.sites import Site

Json = dict[str, Any]

FACTS = {"score": 2, "length_m": 1, "width_m": 1, "heading_deg": 0}
"""The columns that the page shows, and the decimals of each."""


def choose(scan: SavedScan, rows: Ints, limit: int) -> Ints:
    """At most ``limit`` of ``rows``. The classes share the room, so that rare ones appear whole,
    and each class's choice is spread evenly from its lowest score to its highest."""
    class_ids, scores = scan.class_ids[rows], scan.objects["score"].to_numpy()[rows]
    counts, chosen = np.bincount(class_ids), [np.empty(0, np.int64)]
    for done, class_id in enumerate(np.argsort(counts).tolist()):
        own = np.flatnonzero(class_ids == class_id)
        room = min(len(own), limit // (len(counts) - done))
        # Shuffled first, so that equal scores are not chosen by their place in the file.
        own = np.random.default_rng(0).permutation(own)
        ranked = own[np.argsort(scores[own], kind="stable")]
        chosen.append(rows[ranked[np.linspace(len(own) - 1, 0, room).round().astype(int)]])
        limit -= room
    return np.sort(np.concatenate(chosen))


def site_numbers(scan: SavedScan, sites: Sequence[Site]) -> Ints:
    """The place in ``sites`` of each object's site; -1 if it is not among them."""
    numbers = np.full(len(scan.objects), -1)
    for number, site in enumerate(sites):
        numbers[site.rows] = number
    return numbers


def corners(scan: SavedScan, rows: Ints) -> Floats:
    """(n, 4, 2) on the map. A shape that is no quadrilateral gives its least rectangle, and a
    point gives itself four times."""
    shapes = scan.shapes(rows)
    is_other = shapely.get_num_coordinates(shapes) != 5
    shapes[is_other] = shapely.oriented_envelope(shapes[is_other])
    counts = shapely.get_num_coordinates(shapes)
    firsts = np.cumsum(counts) - counts
    return shapely.get_coordinates(shapes)[firsts[:, None] + np.arange(4) % counts[:, None]]


def describe(scan: SavedScan, rows: Ints, quads: Floats, decimals: int = 1) -> list[Json]:
    """Each object's id, class, facts, and ``quad``: its eight coordinates, or a point's two."""
    objects = scan.objects.iloc[rows]
    facts = objects[list(FACTS)].round(FACTS).to_numpy().tolist()
    is_point = (quads == quads[:, :1]).all(axis=(1, 2)).tolist()
    flat = quads.reshape(-1, 8).round(decimals).tolist()
    columns = objects["id"].tolist(), scan.class_ids[rows].tolist(), flat, is_point, facts
    described = [
        {"id": id_, "class": class_id, "quad": quad[:2] if point else quad}
        | {name: value for name, value in zip(FACTS, values, strict=True) if np.isfinite(value)}
        for id_, class_id, quad, point, values in zip(*columns, strict=True)
    ]
    if not scan.has_unique_ids:
        for one, scene in zip(described, objects["scene"].fillna(""), strict=True):
            one["scene"] = scene
    return described
