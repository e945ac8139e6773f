"""Scenes of which only a part is labelled."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import shapely

from aerofield.datasets.images import read_header
from aerofield.errors import OptionError, option
from aerofield.labels import Flag, LabelledScene
from aerofield.tiling.aoi import AoiLike, read_aoi
from aerofield.tiling.canvas import Canvas, plan_canvas


def within(scene: LabelledScene, area: shapely.Geometry) -> LabelledScene:
    """Limit a scene to polygons in its pixels.

    A label outside is flagged, not dropped: the detection of it may lie just inside.
    """
    scene = replace(scene, area=area)
    flags = np.where(scene.covers(scene.labels.quads), scene.labels.flags, Flag.CUT)
    return replace(scene, labels=replace(scene.labels, flags=flags))


def within_aoi(scenes: Sequence[LabelledScene], aoi: "AoiLike") -> list[LabelledScene]:
    """Return the scenes that an area of interest touches, each limited to it."""
    whole, kept = read_aoi(aoi), []
    for scene in scenes:
        canvas = plan_canvas([source := read_header(scene.image)])
        if (area := whole.on(canvas) & canvas.area).area:
            to_scene = partial(canvas.to_source, source=source)
            kept.append(within(scene, shapely.transform(area.buffer(0), to_scene)))
    if not kept:
        raise OptionError(f"{option('aoi')} lies outside the imagery: check its place and its CRS")
    return kept


def clip_to_labelled_area(canvas: Canvas, scene: LabelledScene) -> Canvas:
    """Return the scene's canvas, to be read only around the labelled part."""
    if scene.area is None:
        return canvas
    to_canvas = partial(canvas.from_source, source=canvas.sources[0])
    return canvas.within(shapely.transform(scene.area, to_canvas).buffer(0))
