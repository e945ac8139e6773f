"""Score a model on the field sets: ``python benchmarks/field.py FIELD [--model M] [--shift]``.

FIELD is what ``recipes/field_sets.py`` built. Each set is scanned with the default settings, and
scored by ``aerofield eval --match centre``.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import rasterio
import shapely
from affine import Affine
from tables import row

import aerofield

CAR = "small-vehicle"
SCORED_CLASS = dict.fromkeys(("estonia-20", "estonia-30", "estonia-40", "estonia-60"), CAR) | {
    "kompsat": CAR,
    "cannes": "swimming-pool",
    "ships": "ship",
    "masati": "ship",
}
SAME_CAR_M = 1.0


def score_sets(field: Path, model: str) -> None:
    row("Set", "Class", "Labels", "Precision", "Recall", "F1", "Count error")
    for name, kind in SCORED_CLASS.items():
        scores = aerofield.evaluate(
            field / name, model, labels=field / f"{name}.gpkg", match="centre"
        )["classes"][kind]
        keys = ("labels", "precision", "recall", "f1", "count_error")
        row(name, kind, *(scores[key] for key in keys))


def count_on_empty_land(field: Path, model: str) -> None:
    found = aerofield.scan(field / "countryside", model=model)
    row("countryside", f"{found.summary.area_km2:.1f} km²", str(found.summary.counts))


def survive_a_shift(folder: Path, model: str) -> None:
    """Print the percentage of cars that are found again when a row and a column are cut off."""
    with tempfile.TemporaryDirectory() as shifted:
        for path in folder.glob("*.tif"):
            with rasterio.open(path) as scene:
                profile = scene.profile | {"height": scene.height - 1, "width": scene.width - 1}
                profile["transform"] *= Affine.translation(1, 1)
                with rasterio.open(Path(shifted, path.name), "w", **profile) as copy:
                    copy.write(scene.read()[:, 1:, 1:])
        scans = (aerofield.scan(scenes, model=model) for scenes in (folder, shifted))
        before, after = (found[found.label == CAR].centroid.values for found in scans)
    kept = shapely.STRtree(after).query(before, "dwithin", SAME_CAR_M)[0]
    row(f"Cars of {folder.name} that survive a shift", 100 * len(set(kept)) / len(before))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("field", type=Path)
    parser.add_argument("--model", default="default")
    parser.add_argument("--shift", action="store_true", help="also shift estonia-40 by a pixel")
    asked = parser.parse_args()
    warnings.simplefilter("ignore", aerofield.AerofieldWarning)
    score_sets(asked.field, asked.model)
    count_on_empty_land(asked.field, asked.model)
    if asked.shift:
        survive_a_shift(asked.field / "estonia-40", asked.model)
