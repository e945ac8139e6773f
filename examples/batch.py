"""Scan a folder of imagery into one GeoPackage. Run it again to resume, or to retry failures.

python examples/batch.py IMAGERY_FOLDER OUT.gpkg [WORKERS]
"""

import sys

import aerofield


def main(folder: str, output: str, workers: str = "2") -> int:
    """Scan the folder, print the summary, and return the exit status."""
    options = aerofield.ScanOptions(workers=int(workers), progress=True)
    try:
        print(aerofield.scan_to_file(folder, output, options))
    except aerofield.IncompleteScanError as error:
        print(f"{error.summary.objects} objects written, but:\n{error}", file=sys.stderr)
        return 1
    return 0


# Workers are new processes that import this file, so the guard is needed.
if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
