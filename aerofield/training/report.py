"""A run's report: a chart of its losses and scores, and a layer of the ground that it used."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import shapely
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from aerofield.datasets.images import read_header
from aerofield.export.geopackage import SceneRows, write_scene_layers
from aerofield.export.style import GROUND_USES, ground_style
from aerofield.files import Outputs
from aerofield.labels import LabelledScene
from aerofield.tiling.canvas import plan_canvas
from aerofield.tiling.grid import PixelBounds
from aerofield.tiling.reader import BLOCK, Reader
from aerofield.training.calibration import PrecisionRecall
from aerofield.training.data.plan import DataSplit
from aerofield.training.run_files import CHARTS, GROUND
from aerofield.training.trainer import Curves

GROUND_LAYERS = ("ground", "ground_in_pixels")
OVERVIEW_PIXELS = 1200
MAX_IN_LEGEND = 20
COLOURS = {use: f"#{bytes(colour).hex()}" for use, colour in GROUND_USES.items()}


def reserve_report(outputs: Outputs, model: Path, has_ground: bool, overwrite: bool) -> None:
    """Reserve the files beside a model. Only a run on vector labels has a layer of its ground."""
    outputs.reserve(model.with_suffix(CHARTS), overwrite)
    if has_ground:
        outputs.reserve(model.with_suffix(GROUND), overwrite, layers=GROUND_LAYERS)


def write_report(
    outputs: Outputs, model: Path, split: DataSplit, losses: Curves, held_out: PrecisionRecall
) -> None:
    """Write the files that :func:`reserve_report` reserved."""
    figure = _draw_charts(losses, held_out, split)
    with outputs.write(model.with_suffix(CHARTS)) as draft:
        figure.savefig(draft, dpi=110)
    if split.is_spatial:
        with outputs.write(model.with_suffix(GROUND)) as draft:
            write_scene_layers(draft, _ground_rows(split), GROUND_LAYERS, ground_style())


def _ground_rows(split: DataSplit) -> list[SceneRows]:
    rows = []
    for use, scenes in zip(GROUND_USES, (split.train, split.val), strict=True):
        for scene in scenes:
            parts = shapely.get_parts(scene.area)
            columns = {"use": use, "scene": scene.image.name}
            filled = {name: np.full(len(parts), value, object) for name, value in columns.items()}
            rows.append(SceneRows(read_header(scene.image).georeference, parts, filled))
    return rows


def _draw_charts(losses: Curves, held_out: PrecisionRecall, split: DataSplit) -> Figure:
    has_map = split.train[0].area is not None
    count = 1 + bool(held_out) + has_map
    figure = Figure((6 * count, 5.5), layout="constrained")
    panels = list(figure.subplots(1, count, squeeze=False)[0])
    _draw_losses(panels[0], losses)
    if held_out:
        draw_precision_recall(panels[1], held_out)
    if has_map:
        _draw_ground(panels[-1], split)
    return figure


def _draw_losses(panel: Axes, losses: Curves) -> None:
    for name, values in losses.items():
        if name != "step" and any(values):
            panel.semilogy(losses["step"], values, label=name)
    panel.set(title="Losses", xlabel="Step")
    panel.legend()


def draw_precision_recall(panel: Axes, curves: PrecisionRecall) -> None:
    """Draw each class's interpolated precision against its recall."""
    colours = colormaps["tab20"]([*range(0, 20, 2), *range(1, 20, 2)])
    for number, (precisions, recalls) in enumerate(curves.values()):
        envelope = np.maximum.accumulate(precisions[::-1])[::-1]
        panel.plot([0, *recalls], [*envelope[:1], *envelope] or [0], color=colours[number % 20])
    panel.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02), title="Held out")
    lines = panel.lines[:MAX_IN_LEGEND]
    legend = panel.legend(lines, [""] * len(lines), loc="lower left", fontsize="small")
    for text, name in zip(legend.texts, curves, strict=False):
        text.set(text=name, parse_math=False)  # a class's name stays text


def _draw_ground(panel: Axes, split: DataSplit) -> None:
    """Draw the scene with the most labels, with the ground that was used of it."""
    pairs = zip(split.train, split.sources, strict=True)
    busiest, source = max(pairs, key=lambda pair: len(pair[0].labels))
    canvas = plan_canvas([source])
    uses = dict(zip(COLOURS, (split.train, split.val), strict=True))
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
