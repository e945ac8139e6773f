"""Leaving out the labels that cannot be used, and saying how many there were."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from aerofield.boxes import Floats
from aerofield.datasets.images import image_shape
from aerofield.labels import Flag, LabelledScene

LEFT_OUT = {
    "empty": "empty",
    "invalid": "invalid (no area)",
    "off_scene": "off-scene",
    "no_class": "with no class",
}
REPAIRED = "repaired"

log = logging.getLogger(__name__)


def validate_labels(scene: LabelledScene) -> LabelledScene:
    labels, size = scene.labels, image_shape(scene.image)[::-1]
    # Two corners that turn left and two that turn right make a bow tie.
    is_crossed = np.sign(_turns(labels.quads)).sum(axis=1) == 0
    quads = np.where(is_crossed[:, None, None], _round_the_middle(labels.quads), labels.quads)
    labels = replace(labels, quads=quads, has_heading=labels.has_heading & ~is_crossed)
    has_area = np.abs(_turns(quads).sum(axis=1)) > 1e-9
    is_on_scene = ((quads.max(axis=1) > 0) & (quads.min(axis=1) < size)).all(axis=1)
    is_usable = has_area & is_on_scene
    faults = Counter(
        invalid=int(np.sum(~has_area)),
        # One that is flagged as lying outside is no surprise.
        off_scene=int(np.sum(has_area & ~is_on_scene & (labels.flags != Flag.CUT))),
        no_class=int(np.sum(is_usable & (labels.names == ""))),
        repaired=int(np.sum(is_usable & is_crossed)),
    )
    return replace(scene, labels=labels[is_usable & (labels.names != "")], faults=faults)


def _turns(quads: Floats) -> Floats:
    """The cross product of the two sides at each corner. They sum to four times the area."""
    sides = np.roll(quads, -1, axis=1) - quads
    following = np.roll(sides, -1, axis=1)
    return sides[..., 0] * following[..., 1] - sides[..., 1] * following[..., 0]


def _round_the_middle(quads: Floats) -> Floats:
    spokes = quads - quads.mean(axis=1, keepdims=True)
    order = np.argsort(np.arctan2(spokes[..., 1], spokes[..., 0]), axis=1)
    return np.take_along_axis(quads, order[..., None], axis=1)


def count_faults(scenes: Sequence[LabelledScene]) -> dict[str, int]:
    return {cause: sum(scene.faults[cause] for scene in scenes) for cause in (*LEFT_OUT, REPAIRED)}


def report_faults(scenes: Sequence[LabelledScene], source: Path) -> None:
    counts = count_faults(scenes)
    lost = [f"{counts[cause]:,} {words}" for cause, words in LEFT_OUT.items() if counts[cause]]
    parts = [f"left out {', '.join(lost)}"] if lost else []
    if counts[REPAIRED]:
        parts.append(f"repaired {counts[REPAIRED]:,} invalid (self-crossing)")
    if parts:
        log.warning("Labels of %s: %s", source, "; ".join(parts))
