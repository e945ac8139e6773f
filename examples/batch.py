"""Scan a folder of imagery into one GeoPackage. Run it again to resume, or to retry failures.

python examples/batch.py IMAGERY_FOLDER OUT.gpkg [WORKERS]
"""

import sys

import aerofield
from aerofield.errors import IncompleteScanError


def main(folder: str, output: str, workers: str = "2") -> int:
    try:
        detections = aerofield.scan(folder, output, workers=int(workers), progress=True)
    except IncompleteScanError as error:
        print(f"{len(error.detections)} objects written, but:\n{error}", file=sys.stderr)
        return 1
    print(detections.groupby(["scene", "label"]).size().to_string())
    return 0


# Workers are new processes that import this file, so the guard is needed.
if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
