"""Results made without a network, and written as a scan writes them."""

import numpy as np
import shapely

from aerofield.boxes import Detections
from aerofield.export.formats import DetectionWriter, reserve_detections
from aerofield.export.record import CoverageRow, ScanRecord
from aerofield.export.table import place_footprint
from aerofield.files import Outputs
from aerofield.results import CanvasDetections
from aerofield.tiling.canvas import plan_canvas
from aerofield.tiling.raster.source import ReadOptions, describe
from tests.helpers import noise, write_raster
from tests.perfect import LAYOUT

RECORD = ScanRecord("m", "0" * 64, "MIT", {"bands": [3, 2, 1], "each": False}, ["Dark."])


def made_up(scene, count, seed=0, **profile):
    """Write a small scene, and scatter planes over it."""
    write_raster(scene, noise(64, 64), **profile)
    canvas, rng = plan_canvas([describe(str(scene), ReadOptions())]), np.random.default_rng(seed)
    boxes = rng.uniform([0, 0, 8, 2, 0], [64, 64, 16, 7, 2 * np.pi], (count, 5))
    zeros = np.zeros(count, int)
    objects = Detections(boxes, zeros, rng.random(count), rng.random(count))
    return CanvasDetections(canvas, objects, zeros, zeros > 0, [shapely.box(0, 0, 64, 64)])


def write(path, canvases, names=None, failed=(), overwrite=True):
    paths = [found.canvas.sources[0].path for found in canvases]
    names = dict(zip(paths, names or [f"{n}.tif" for n in range(len(paths))], strict=True))
    crs = canvases[0].canvas.crs
    footprints = [place_footprint(found.footprints[0], found.canvas, crs) for found in canvases]
    coverage = [
        CoverageRow(names[scene], scene, footprint, 0.25, ["plane", "båt"])
        for scene, footprint in zip(paths, footprints, strict=True)
    ]
    with Outputs(overwrite) as outputs:
        reserve_detections(outputs, path)
        with DetectionWriter(outputs, path, LAYOUT, names, crs) as writer:
            for found in canvases:
                writer.add(found)
            writer.finish([*coverage, *failed], RECORD)
    return outputs
