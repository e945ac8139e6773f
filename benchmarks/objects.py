"""All that follows the network, on made-up cars: ``python objects.py FOLDER COUNT``."""

import math
import sys
from pathlib import Path

import numpy as np
import rasterio
import shapely
from affine import Affine

from aerofield.detection.detector import RegionResult
from aerofield.detection.regions import plan_regions
from aerofield.models.modelfile import load_model
from aerofield.rfa.ellipses import Ellipses
from aerofield.scanning.executor import Task
from aerofield.scanning.options import ScanOptions
from aerofield.scanning.outputs import open_destination
from aerofield.scanning.plan import plan_scan
from aerofield.scanning.results import ScanResult
from aerofield.tiling.grid import PixelBounds

SPACING = 20
PLACE = Affine(0.3, 0, 500_000, 0, -0.3, 5_000_000)


def make_cars(bounds: PixelBounds, class_id: int) -> Ellipses:
    """Make a grid of cars, of which every other one is found twice."""
    rng = np.random.default_rng(bounds)
    firsts = [math.ceil(start / SPACING - 0.5) for start in bounds]
    cols, rows = np.mgrid[firsts[0] : firsts[2], firsts[1] : firsts[3]].reshape(2, -1)
    centres = (np.column_stack([cols, rows]) + 0.5) * SPACING
    sizes = np.tile([15, 6], (len(centres), 1))
    boxes = np.column_stack([centres, sizes, rng.uniform(0, 2 * np.pi, len(centres))])
    boxes = np.concatenate([boxes, boxes[::2] * [1, 1, 1.1, 1, 1]])
    return Ellipses.of_boxes(boxes, np.full(len(boxes), class_id), rng.uniform(0.8, 1, len(boxes)))


def main(folder: Path, count: int) -> None:
    side, scene = math.ceil(math.sqrt(count)) * SPACING, str(folder.resolve() / "blank.vrt")
    with rasterio.open(scene, "w", "VRT", side, side, 3, "EPSG:32631", PLACE, "uint8"):
        pass
    model, options = load_model(), ScanOptions(overwrite=True)
    plan = plan_scan([scene], model.spec, options)
    car = model.spec.layout.names.index("small-vehicle")
    with open_destination(plan, folder / "objects.gpkg", model, options) as destination:
        destination.reserve(plan)
        tasks, checkpoint = [], destination.checkpoint
        for region in plan_regions(plan.canvases[0], model.spec, options.settings()):
            if region.scale.reduction == 1:
                tasks.append(Task(str(len(tasks)), region))
                ground = {scene: shapely.box(*region.owned)}
                found = RegionResult(make_cars(region.owned, car), ground)
                checkpoint.put(tasks[-1].key, found, "none")
        result = ScanResult(plan, model, options, checkpoint, [tasks], {}, ["none"])
        written = destination.write(result.postprocess(), result)
    print(f"{written.counts.sum():,} objects")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
