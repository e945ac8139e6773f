"""List the aircraft in a scene, as a spreadsheet and a report whose close-ups have the same ids.

python examples/aircraft_inventory.py SCENE FOLDER
"""

import sys
from pathlib import Path

import aerofield

COLUMNS = ["id", "label", "length_m", "width_m", "heading_deg", "lon", "lat", "cut", "score"]


def main(scene: str, folder: str) -> None:
    """Scan, then write the list, longest aircraft first, and the report."""
    found = Path(folder, "aircraft.gpkg")
    found.parent.mkdir(parents=True, exist_ok=True)
    aircraft = aerofield.scan(scene, found, classes=["plane", "helicopter"])
    inventory = aircraft[COLUMNS].sort_values("length_m", ascending=False)
    inventory.rename(columns={"width_m": "span_m"}).to_csv(
        Path(folder, "inventory.csv"), index=False
    )
    print(aerofield.report(found, Path(folder, "report.html"), title="Aircraft inventory"))


if __name__ == "__main__":
    main(*sys.argv[1:])
