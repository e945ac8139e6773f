"""Count the cars on each parcel, and give their total an interval once plots have been checked.

python examples/cars_per_parcel.py SCENE PARCELS FOLDER

Run it, check plots in FOLDER/report.html, save the checks as FOLDER/checks.json, and run it again.
"""

import sys
from pathlib import Path

import aerofield


def main(scene: str, parcels: str, folder: str) -> None:
    """Scan the parcels unless that is done, then write the table and the report."""
    cars, checks = Path(folder, "cars.gpkg"), Path(folder, "checks.json")
    if not cars.exists():
        cars.parent.mkdir(parents=True, exist_ok=True)
        aerofield.scan(scene, cars, aoi=parcels, classes=["small-vehicle"])
    checked = checks if checks.exists() else None
    table, page = Path(folder, "parcels.gpkg"), Path(folder, "report.html")
    print(aerofield.count(cars, table, by=parcels, checks=checked, overwrite=True))
    print(
        aerofield.report(
            cars, page, by=parcels, checks=checked, title="Cars per parcel", overwrite=True
        )
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
