"""Scanning labelled scenes, for detections in the labels' own pixels."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np

from aerofield.boxes import front_angles, to_quads
from aerofield.datasets.areas import clip_to_labelled_area
from aerofield.errors import SceneError
from aerofield.labels import LabelledScene
from aerofield.metrics.matching import NO_PREDICTIONS, Predictions
from aerofield.models.modelfile import load_model
from aerofield.scanning.checkpoint import Checkpoint
from aerofield.scanning.execution import execute
from aerofield.scanning.options import ScanOptions
from aerofield.scanning.plan import make_plan


def scan_scenes(
    scenes: Sequence[LabelledScene], options: ScanOptions, stated_gsd: bool = False
) -> list[Predictions]:
    """Each scene's detections, in its own pixels. ``options.each`` must be set."""
    model, settings = load_model(options.model), options.settings()
    spec, readings = model.spec, {}
    for scene in scenes:
        gsd = min(scene.gsd, spec.max_gsd) if stated_gsd and scene.gsd else options.gsd
        readings[str(scene.image.absolute())] = replace(settings.reading, gsd=gsd)
    plan, predictions = make_plan(readings, spec, options), {}
    by_path = {str(scene.image.absolute()): scene for scene in scenes}
    plan = replace(
        plan, canvases=[clip_to_labelled_area(c, by_path[c.sources[0].path]) for c in plan.canvases]
    )
    with closing(Checkpoint(None)) as checkpoint:
        results = None if plan.failures else execute(plan, model, checkpoint, options)
        if plan.failures or not results:
            raise SceneError(next(iter(plan.failures.values())))
        for outcome in results.outcomes():
            canvas, objects = outcome.canvas, outcome.objects
            quads = canvas.to_source(to_quads(objects.boxes), canvas.sources[0])
            headings = np.where(
                spec.layout.has_front[objects.class_ids], front_angles(quads), np.nan
            )
            names = np.array(spec.layout.names)[objects.class_ids]
            predictions[canvas.sources[0].path] = Predictions(
                quads, names, objects.scores, headings, objects.heading_conf
            )
    return [predictions.get(str(scene.image.absolute()), NO_PREDICTIONS) for scene in scenes]
