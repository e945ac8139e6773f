"""All that follows the network, on made-up cars: ``python objects.py FOLDER COUNT``."""

import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import shapely
from scenes import create

from aerofield.detection.detector import RegionResult
from aerofield.export import formats
from aerofield.fields.layout import encode_votes
from aerofield.models.modelfile import load_model
from aerofield.rfa.ellipses import Ellipses
from aerofield.scanning.checkpoint import Checkpoint
from aerofield.scanning.options import ScanOptions
from aerofield.scanning.plan import make_plan
from aerofield.scanning.publishing import Publisher
from aerofield.scanning.results import ScanResult
from aerofield.tiling.grid import PixelBounds

SPACING = 20


def main(folder: Path, count: int) -> None:
    across = int(np.ceil(np.sqrt(count)))
    side, scene, rng = (
        across * SPACING,
        str(folder.resolve() / "blank.tif"),
        np.random.default_rng(0),
    )
    create(Path(scene), side, side, tiled=True, sparse_ok=True).close()
    model, options = load_model(), ScanOptions()
    plan = make_plan({scene: options.settings().reading}, model.spec, options)

    centres = (np.column_stack(np.divmod(np.arange(count), across)) + 0.5) * SPACING
    boxes = np.column_stack([centres, np.tile([15, 6], (count, 1)), rng.uniform(0, 6, count)])
    boxes = np.concatenate([boxes, boxes[::2] * [1, 1, 1.1, 1, 1]])  # half have a twin
    votes = encode_votes(boxes, boxes[:, 0], boxes[:, 1], stride=1)
    votes[:, :2] = boxes[:, :2]
    cars = np.full(len(boxes), model.spec.layout.names.index("small-vehicle"))
    found = Ellipses(votes, cars, rng.uniform(0.8, 1, len(boxes)))
    with closing(Checkpoint(None)) as checkpoint:
        checkpoint.put("all", RegionResult(found, {scene: shapely.box(0, 0, side, side)}))
        entries = [[("all", PixelBounds(0, 0, side, side))]]
        results = ScanResult(plan, model.spec, options.settings(), "none", checkpoint, entries)
        layers = Publisher(results, model, options).layers(results.outcomes(), plan.common_crs())
        formats.write(folder / "objects.gpkg", layers)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
