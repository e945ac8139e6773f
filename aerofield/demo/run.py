"""``aerofield demo``."""

from contextlib import suppress
from pathlib import Path

from aerofield.demo.scene import write_scene
from aerofield.export.fields_raster import verify_raster
from aerofield.files import Outputs
from aerofield.reporting.api import report as write_report
from aerofield.scanning.options import ScanOptions
from aerofield.scanning.run import run_scan

FILES = ("drawn-scene.tif", "detections.gpkg", "preview.png", "report.html")


def run_demo(folder: Path, overwrite: bool, progress: bool) -> str:
    """Draw the scene, scan it, report on it, and return what to tell the user."""
    scene, output, preview, page = paths = [folder / name for name in FILES]
    with suppress(OSError):  # reserving says why
        folder.mkdir(parents=True)
    with Outputs(overwrite) as outputs:
        for path in paths:
            outputs.reserve(path)
        with outputs.write(scene) as draft:
            write_scene(draft)
            verify_raster(draft)
    options = ScanOptions(preview=preview, overwrite=overwrite, progress=progress)
    summary = run_scan([str(outputs.written[0])], output, options).summary
    report = write_report(output, page, title="A drawn airfield and harbour", overwrite=overwrite)
    return "\n".join(
        [
            f"Drew {scene}. The scene is drawn, not photographed; the model that scans it is real.",
            *outputs.notes(),
            str(summary),
            *report.notes,
            *summary.errors,
            *report.notes,
            f"Open {page} in a browser, or the scene and {output} in QGIS.",
        ]
    )
