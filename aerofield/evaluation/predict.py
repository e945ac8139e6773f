"""Scanning labelled scenes, for detections in the labels' own pixels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from aerofield.boxes import front_angles, to_quads
from aerofield.datasets.areas import clip_to_labelled_area
from aerofield.errors import SceneError
from aerofield.labels import LabelledScene
from aerofield.metrics.matching import NO_PREDICTIONS, Predictions
from aerofield.scanning.options import ScanOptions
from aerofield.scanning.plan import make_plan
from aerofield.scanning.run import run_scan


def scan_scenes(
    scenes: Sequence[LabelledScene], options: ScanOptions, stated_gsd: bool = False
) -> list[Predictions]:
    """Scan the scenes, and return each one's predictions in its own pixels.

    ``options.each`` must be set. ``stated_gsd`` takes the pixel sizes that the labels state.
    """
    model, settings = options.load_model(), options.settings()
    spec, readings = model.spec, {}
    for scene in scenes:
        gsd = min(scene.gsd, spec.max_gsd) if stated_gsd and scene.gsd else options.gsd
        readings[str(scene.image.absolute())] = replace(settings.reading, gsd=gsd)
    plan, predictions = make_plan(readings, spec, options), {}
    by_path = {str(scene.image.absolute()): scene for scene in scenes}
    plan = replace(
        plan, canvases=[clip_to_labelled_area(c, by_path[c.sources[0].path]) for c in plan.canvases]
    )
    if failures := plan.failures:
        raise SceneError(next(iter(failures.values())))
    finished = run_scan(plan, None, replace(options, model=model), keep=True)
    if failures := finished.failures:
        raise SceneError(next(iter(failures.values())))
    for found in finished.canvases:
        canvas, objects = found.canvas, found.objects
        quads = canvas.to_source(to_quads(objects.boxes), canvas.sources[0])
        is_point = spec.layout.is_point[objects.class_ids]
        quads[is_point] = quads[is_point].mean(axis=1, keepdims=True)
        headings = np.where(spec.layout.has_front[objects.class_ids], front_angles(quads), np.nan)
        names = np.array(spec.layout.names)[objects.class_ids]
        predictions[canvas.sources[0].path] = Predictions(
            quads, names, objects.scores, headings, objects.heading_conf
        )
    return [predictions.get(str(scene.image.absolute()), NO_PREDICTIONS) for scene in scenes]
