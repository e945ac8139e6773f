"""Checking labels: which can be used, and what their shapes say of how they were drawn."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from aerofield.boxes import LENGTH, WIDTH, Floats, from_quads, front_angles
from aerofield.classes import DOTA_CLASSES
from aerofield.labels import Flag, LabelledScene, Labels

LEFT_OUT = {
    "empty": "empty",
    "invalid": "invalid (no area)",
    "off_scene": "off-scene",
    "no_class": "with no class",
}
REPAIRED = "repaired"

MAX_SKEW, SKEW_TOLERANCE = np.radians(4), 0.005
"""A map in another CRS turns upright rectangles by a few degrees, and all alike."""
FRONTLESS = [kind.name for kind in DOTA_CLASSES if not kind.has_front]
LONGER_THAN_WIDE = ("ship", "small-vehicle", "large-vehicle")
MIN_ASPECT, MAX_SIDEWAYS, MIN_SIDEWAYS_COUNT = 1.3, 0.25, 3
"""In DOTA, under 2% of those classes have a front that is this much longer than their side."""
NEARLY_ALL = 0.98
MIN_LABELS, MIN_ROWS = 8, 3
"""So many labels, or rows of them, that all start at their top left do so by rule."""
ROW_DEGREES = 15
"""A scene's objects whose axes are this close may be parked in one row, and face alike."""
SIGNIFICANCE = 0.02

log = logging.getLogger(__name__)


def validate_labels(scene: LabelledScene, shape: tuple[int, int]) -> LabelledScene:
    """Repair self-crossing quads, and leave out and count the labels that cannot be used."""
    labels, size = scene.labels, shape[::-1]
    # Two corners that turn left and two that turn right make a bow tie.
    is_crossed = (np.sign(_turns(labels.quads)).sum(axis=1) == 0) & (not scene.points)
    quads = np.where(is_crossed[:, None, None], _sort_corners(labels.quads), labels.quads)
    labels = replace(labels, quads=quads, has_heading=labels.has_heading & ~is_crossed)
    if scene.points:
        is_valid = np.ones(len(labels), bool)
        is_on_scene = ((labels.centres >= 0) & (labels.centres <= size)).all(axis=1)
    else:
        is_valid = np.abs(_turns(quads).sum(axis=1)) > 1e-9
        is_on_scene = ((quads.max(axis=1) > 0) & (quads.min(axis=1) < size)).all(axis=1)
    is_usable = is_valid & is_on_scene
    faults = scene.faults + Counter(
        invalid=int(np.sum(~is_valid)),
        # One that is flagged as lying outside is no surprise.
        off_scene=int(np.sum(is_valid & ~is_on_scene & (labels.flags != Flag.CUT))),
        no_class=int(np.sum(is_usable & (labels.names == ""))),
        repaired=int(np.sum(is_usable & is_crossed)),
    )
    return replace(scene, labels=labels[is_usable & (labels.names != "")], faults=faults)


def _turns(quads: Floats) -> Floats:
    """The cross product of the two sides at each corner. They sum to four times the area."""
    sides = np.roll(quads, -1, axis=1) - quads
    following = np.roll(sides, -1, axis=1)
    return sides[..., 0] * following[..., 1] - sides[..., 1] * following[..., 0]


def _sort_corners(quads: Floats) -> Floats:
    spokes = quads - quads.mean(axis=1, keepdims=True)
    order = np.argsort(np.arctan2(spokes[..., 1], spokes[..., 0]), axis=1)
    return np.take_along_axis(quads, order[..., None], axis=1)


def count_faults(scenes: Sequence[LabelledScene]) -> dict[str, int]:
    """Count the labels that were left out or repaired, by cause."""
    return {cause: sum(scene.faults[cause] for scene in scenes) for cause in (*LEFT_OUT, REPAIRED)}


def report_faults(scenes: Sequence[LabelledScene], source: object, notes: Sequence[str]) -> None:
    """Log in one line the choices that were made in reading ``source``, and its faults."""
    counts = count_faults(scenes)
    lost = [f"{counts[cause]:,} {words}" for cause, words in LEFT_OUT.items() if counts[cause]]
    parts = [*notes, f"left out {', '.join(lost)}"] if lost else [*notes]
    if counts[REPAIRED]:
        parts.append(f"repaired {counts[REPAIRED]:,} invalid (self-crossing)")
    if parts:
        log.warning("Labels of %s: %s", source, "; ".join(parts))


def are_upright(scenes: Sequence[LabelledScene], on_map: bool) -> bool:
    """Say whether the boxes were dragged along the axes, and so say nothing of an object's angle.

    Of boxes that were drawn ``on_map``, a few may have been edited since.
    """
    labels = Labels.concat([scene.labels for scene in scenes])
    if not len(labels) or labels.has_heading.any() or scenes[0].points:
        return False
    sides = labels.quads[:, 1] - labels.quads[:, 0]
    skews = np.angle((sides[:, 0] + 1j * sides[:, 1]) ** 4) / 4
    if not on_map:
        return bool(np.all(abs(skews) < SKEW_TOLERANCE))
    usual = np.median(skews)
    return bool(abs(usual) < MAX_SKEW and np.mean(abs(skews - usual) < SKEW_TOLERANCE) > 0.95)


def is_corner_order_arbitrary(scenes: Sequence[LabelledScene]) -> bool:
    """Say whether the quads' first sides are a tool's choice, and not the objects' fronts.

    Tools start at the top left, or at some corner that keeps the angle within a quarter or half a
    turn. Or they start anywhere, which gives vehicles and ships a long side for a front.
    """
    by_scene = [
        s.labels[s.labels.has_heading & ~np.isin(s.labels.names, FRONTLESS)] for s in scenes
    ]
    if not len(labels := Labels.concat(by_scene)):
        return False
    boxes = from_quads(labels.quads[np.isin(labels.names, LONGER_THAN_WIDE)])
    sideways = np.sum(boxes[:, WIDTH] > MIN_ASPECT * boxes[:, LENGTH])
    if sideways >= max(MIN_SIDEWAYS_COUNT, MAX_SIDEWAYS * len(boxes)):
        return True

    rows = sum(_count_rows(own.quads) for own in by_scene)
    from_top_left = np.mean(labels.quads.sum(axis=2).argmin(axis=1) == 0)
    if from_top_left >= NEARLY_ALL and (len(labels) >= MIN_LABELS or rows >= MIN_ROWS):
        return True

    # The chance that so many rows, each facing anywhere, all face into an arc of this length.
    turns = np.sort(front_angles(labels.quads)) / (2 * np.pi)
    held = int(np.ceil(NEARLY_ALL * len(turns)))
    arcs = np.append(turns, turns + 1)[held - 1 :][: len(turns)] - turns
    arc = max(float(arcs.min()), 1 / 4)
    return arc < 0.51 and rows * arc ** (rows - 1) < SIGNIFICANCE


def _count_rows(quads: Floats) -> int:
    return len(np.unique(np.degrees(front_angles(quads)) % 180 // ROW_DEGREES))
