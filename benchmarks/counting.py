"""``count`` and ``report`` on a million objects and 100,000 parcels.

    python benchmarks/counting.py FOLDER

The result is made up, over a 20,480 px scene of noise, which is the hardest thing to compress.
It is counted twice: as scanned whole, and as scanned only inside the parcels.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import rasterio
import shapely
from affine import Affine
from geopandas import GeoDataFrame
from tables import row

from aerofield.boxes import to_quads

OBJECTS, PARCELS, SIDE, GSD = 1_000_000, 100_000, 20_480, 0.5
CRS, CORNER = "EPSG:32631", np.array([520_000, 5_950_000])
CLASSES = ["small-vehicle", "large-vehicle", "swimming-pool"]
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss // 1024)
"""


def make(folder: Path) -> None:
    """Write the scene, the parcels (in WGS 84, with streets between them) and two results."""
    random, metres = np.random.default_rng(0), SIDE * GSD
    transform = Affine(GSD, 0, CORNER[0], 0, -GSD, CORNER[1] + metres)
    with rasterio.open(
        folder / "scene.tif", "w", "GTiff", SIDE, SIDE, 3, CRS, transform, "uint8",
        tiled=True, compress="jpeg", photometric="ycbcr",
    ) as scene:  # fmt: skip
        for _, window in scene.block_windows():
            scene.write(random.integers(0, 256, (3, 256, 256), np.uint8), window=window)

    whole = shapely.box(*CORNER, *(CORNER + metres))
    seeds = shapely.multipoints(CORNER + metres * random.random((PARCELS, 2)))
    cells = shapely.intersection(shapely.get_parts(shapely.voronoi_polygons(seeds)), whole)
    parcels = shapely.buffer(cells, -1, join_style="mitre")
    zones = GeoDataFrame({"parcel": np.arange(PARCELS)}, geometry=parcels, crs=CRS)
    zones.to_crs(4326).to_file(folder / "parcels.gpkg")

    centres, angles = CORNER + metres * random.random((OBJECTS, 2)), random.random(OBJECTS) * 360
    lengths = random.normal(4.6, 0.4, OBJECTS)
    quads = to_quads(np.column_stack([centres, lengths, lengths / 2.4, np.radians(angles)]))
    columns = {
        "label": random.choice(CLASSES, OBJECTS, p=[0.9, 0.09, 0.01]),
        "score": random.uniform(0.4, 1, OBJECTS).round(4),
        "heading_deg": (90 - angles) % 360,
        "length_m": lengths,
        "width_m": lengths / 2.4,
        "scene": "scene.tif",
    }
    objects = GeoDataFrame(columns, geometry=shapely.polygons(quads), crs=CRS)
    inside = shapely.multipolygons(parcels[~shapely.is_empty(parcels)])
    settings = {"settings": json.dumps({"thresholds": dict.fromkeys(CLASSES, 0.4)})}
    for name, footprint in (("whole", whole), ("inside", inside)):
        objects.to_file(folder / f"{name}.gpkg", layer="detections", layer_metadata=settings)
        coverage = {"scene": ["scene.tif"], "status": "scanned", "pixel_size_m": GSD, "error": None}
        GeoDataFrame(coverage, geometry=[footprint], crs=CRS).to_file(
            folder / f"{name}.gpkg", layer="coverage"
        )


def main(folder: Path) -> None:
    """Print the processor time and peak memory of each command, as a whole process."""
    if not (folder / "inside.gpkg").exists():
        folder.mkdir(parents=True, exist_ok=True)
        make(folder)
    row("Command", "Scanned", "CPU seconds", "Peak MB", "Output MB")
    for name in ("whole", "inside"):
        for verb, output in (
            ("count", folder / "counts.gpkg"),
            ("report", folder / f"{name}.html"),
        ):
            command = [sys.executable, "-m", "aerofield", verb, folder / f"{name}.gpkg"]
            command += ["--by", folder / "parcels.gpkg", "-o", output, "--overwrite"]
            printed = subprocess.check_output([sys.executable, "-c", MEASURE, *command], text=True)
            seconds, peak = printed.split()
            row(verb, name, float(seconds), peak, output.stat().st_size / 1e6)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
