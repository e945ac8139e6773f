"""``aerofield demo``."""

from contextlib import suppress
from pathlib import Path

from aerofield.demo.scene import write_scene
from aerofield.files import atomic_write, check_output
from aerofield.reporting.api import report as write_report
from aerofield.scanning.options import ScanOptions
from aerofield.scanning.run import Job

FILES = ("drawn-scene.tif", "detections.gpkg", "preview.png", "report.html")


def run_demo(folder: Path, overwrite: bool, progress: bool) -> str:
    """Draw the scene, scan it, report on it, and return what to tell the user."""
    scene, output, preview, page = paths = [folder / name for name in FILES]
    with suppress(OSError):  # the check below says why
        folder.mkdir(parents=True)
    for path in paths:
        check_output(path, overwrite)
    with atomic_write(scene) as draft:
        write_scene(draft)
    with Job(
        [str(scene)], output, ScanOptions(preview=preview, overwrite=overwrite, progress=progress)
    ) as job:
        job.prepare()
        report = job.run()
    write_report(output, page, title="A drawn airfield and harbour", overwrite=overwrite)
    return "\n".join(
        [
            f"Drew {scene}. The scene is drawn, not photographed; the model that scans it is real.",
            str(report),
            *report.errors(),
            f"Open {page} in a browser, or the scene and {output} in QGIS.",
        ]
    )
