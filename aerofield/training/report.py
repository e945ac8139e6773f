"""One picture of a run: its losses, its precision against recall, and the ground it used."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from matplotlib import colormaps
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from aerofield.export.style import GROUND_USES
from aerofield.files import atomic_write
from aerofield.labels import LabelledScene
from aerofield.tiling.canvas import plan_canvas
from aerofield.tiling.grid import PixelBounds
from aerofield.tiling.reader import BLOCK, Reader
from aerofield.training.data.plan import DataSplit
from aerofield.training.loop import Curves

PrecisionRecall = Mapping[str, tuple[np.ndarray, np.ndarray]]
OVERVIEW_PIXELS = 1200
MOST_IN_A_LEGEND = 20
COLOURS = {use: f"#{bytes(colour).hex()}" for use, colour in GROUND_USES.items()}


def write_charts(path: Path, losses: Curves, held_out: PrecisionRecall, lessons: DataSplit) -> None:
    has_map = lessons.train[0].area is not None
    count = 1 + bool(held_out) + has_map
    figure = Figure((6 * count, 5.5), layout="constrained")
    panels = list(figure.subplots(1, count, squeeze=False)[0])
    _losses(panels[0], losses)
    if held_out:
        draw_precision_recall(panels[1], held_out)
    if has_map:
        _ground(panels[-1], lessons)
    with atomic_write(path) as draft:
        figure.savefig(draft, dpi=110)


def _losses(panel: Any, losses: Curves) -> None:
    for name, values in losses.items():
        if name != "step" and any(values):
            panel.semilogy(losses["step"], values, label=name)
    panel.set(title="Losses", xlabel="Step")
    panel.legend()


def draw_precision_recall(panel: Any, curves: PrecisionRecall) -> None:
    colours = colormaps["tab20"]([*range(0, 20, 2), *range(1, 20, 2)])
    for number, (precisions, recalls) in enumerate(curves.values()):
        envelope = np.maximum.accumulate(precisions[::-1])[::-1]
        panel.plot([0, *recalls], [*envelope[:1], *envelope] or [0], color=colours[number % 20])
    panel.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02), title="Held out")
    legend = panel.legend(panel.lines[:MOST_IN_A_LEGEND], [""] * min(len(curves), MOST_IN_A_LEGEND),
                          loc="lower left", fontsize="small")  # fmt: skip
    for text, name in zip(legend.texts, curves, strict=False):
        text.set(text=name, parse_math=False)  # a class's name stays text


def _ground(panel: Any, lessons: DataSplit) -> None:
    """The scene with the most labels."""
    pairs = zip(lessons.train, lessons.sources, strict=True)
    busiest, source = max(pairs, key=lambda pair: len(pair[0].labels))
    canvas = plan_canvas([source])
    uses = dict(zip(COLOURS, (lessons.train, lessons.held_out), strict=True))
    rings = {use: _rings(scenes, busiest.image) for use, scenes in uses.items()}
    points = np.concatenate([ring for own in rings.values() for ring in own])
    span = PixelBounds.around(canvas.from_source(points, source))
    span = span.padded(max(span.shape) // 2).clipped(PixelBounds.of(canvas.shape))
    reduction = int(np.clip(2 ** np.ceil(np.log2(max(span.shape) / OVERVIEW_PIXELS)), 1, BLOCK))
    reduced = PixelBounds.around(span.outline() / reduction)
    left, top, right, bottom = reduced.scaled(reduction)
    with closing(Reader()) as reader:
        panel.imshow(reader.read(canvas, reduced, reduction), extent=(left, right, bottom, top))
    boxes = canvas.from_source(busiest.labels.quads[:, [0, 1, 2, 3, 0]], source)
    panel.add_collection(LineCollection(list(boxes), colors="white", linewidths=0.5))
    for use, own in rings.items():
        lines = [canvas.from_source(ring, source) for ring in own]
        panel.add_collection(LineCollection(lines, colors=COLOURS[use], linewidths=2, label=use))
    panel.set_title(busiest.image.name, parse_math=False)
    panel.set_axis_off()
    panel.legend(loc="lower right")


def _rings(scenes: Sequence[LabelledScene], image: Path) -> list[np.ndarray]:
    areas = [scene.area for scene in scenes if scene.image == image and scene.area is not None]
    return list(map(shapely.get_coordinates, shapely.get_rings(shapely.get_parts(areas))))
