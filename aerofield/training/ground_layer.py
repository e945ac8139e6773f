"""The ground that a run learnt from and held out, as a styled layer."""

from functools import partial
from pathlib import Path

import numpy as np
import shapely

from aerofield.datasets.images import read_header
from aerofield.export import formats
from aerofield.export.scene_layers import SceneRows, write_scene_layers
from aerofield.export.style import GROUND_USES, ground_style
from aerofield.training.data.plan import DataSplit

LAYERS = ("ground", "ground_in_pixels")


def write_ground(path: Path, lessons: DataSplit) -> None:
    rows = []
    for use, scenes in zip(GROUND_USES, (lessons.train, lessons.held_out), strict=True):
        for scene in scenes:
            parts = shapely.get_parts(scene.area)
            columns = {"use": use, "scene": scene.image.name}
            filled = {name: np.full(len(parts), value, object) for name, value in columns.items()}
            rows.append(SceneRows(read_header(scene.image).georeference, parts, filled))
    writer = partial(write_scene_layers, scenes=rows, names=LAYERS, style=ground_style())
    formats.put_in_place(path, writer, LAYERS)
