"""All that follows the network, on made-up cars: ``python objects.py FOLDER COUNT``."""

import math
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import rasterio
import shapely
from affine import Affine

import aerofield
from aerofield.detection.detector import Detector, RegionResult
from aerofield.detection.regions import Region
from aerofield.rfa.ellipses import Ellipses

SPACING = 20
PLACE = Affine(0.3, 0, 500_000, 0, -0.3, 5_000_000)


def find_cars(detector: Detector, region: Region) -> RegionResult:
    """Stand in for the network: a grid of cars, of which every other one is found twice."""
    if region.scale.reduction > 1:
        return RegionResult()
    rng = np.random.default_rng(region.owned)
    left, top, right, bottom = (math.ceil(edge / SPACING - 0.5) for edge in region.owned)
    centres = (np.mgrid[left:right, top:bottom].reshape(2, -1).T + 0.5) * SPACING
    sizes = np.tile([15, 6], (len(centres), 1))
    boxes = np.column_stack([centres, sizes, rng.uniform(0, 2 * np.pi, len(centres))])
    boxes = np.concatenate([boxes, boxes[::2] * [1, 1, 1.1, 1, 1]])
    cars = np.full(len(boxes), detector.spec.layout.names.index("small-vehicle"))
    ground = {region.canvas.sources[0].path: shapely.box(*region.owned)}
    return RegionResult(Ellipses.of_boxes(boxes, cars, rng.uniform(0.8, 1, len(boxes))), ground)


def main(folder: Path, count: int) -> None:
    side, scene = math.ceil(math.sqrt(count)) * SPACING, folder / "blank.vrt"
    rasterio.open(scene, "w", "VRT", side, side, 3, "EPSG:32631", PLACE, "uint8").close()
    options = aerofield.ScanOptions(overwrite=True, region_tiles=6)
    with patch.object(Detector, "scan", find_cars):
        print(aerofield.scan_to_file(scene, folder / "objects.gpkg", options))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
