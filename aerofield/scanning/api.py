"""``aerofield.scan``."""

import tempfile
from pathlib import Path
from typing import Any

import pandas
from affine import Affine
from geopandas import GeoDataFrame

from aerofield.errors import IncompleteScanError
from aerofield.scanning.options import ScanOptions
from aerofield.scanning.run import Job
from aerofield.tiling.raster.in_memory import as_path


def scan(
    scenes: Any,
    output: str | Path | None = None,
    *,
    transform: Affine | None = None,
    crs: Any = None,
    **options: Any,
) -> GeoDataFrame:
    """Find the objects in one scene or several, and return a row for each.

    Args:
        scenes: A file, folder, glob, list file or URL; an open rasterio dataset; an array; or a
            list of these.
        output: Also write the result here, and keep progress beside it so that the call can resume.
        transform: An array's place: from (column, row) to map coordinates.
        crs: An array's CRS.
        **options: The fields of :class:`~aerofield.scanning.options.ScanOptions`, which are the
            options of ``aerofield scan``: ``min_score=0.5``, ``classes=["ship"]``, ``workers=4``.

    Raises:
        IncompleteScanError: Some scenes failed. Its ``detections`` are those of the others.
        AerofieldError: Nothing could be done.
    """
    chosen = ScanOptions(**options)
    listed = scenes if isinstance(scenes, list | tuple) else [scenes]
    with tempfile.TemporaryDirectory(prefix="aerofield-") as folder:
        paths = [as_path(s, Path(folder, str(n)), transform, crs) for n, s in enumerate(listed)]
        with Job(paths, output, chosen) as job:
            common_crs = job.prepare().common_crs()
            report = job.run(keep=True)
            detections = pandas.concat(job.frames(common_crs), ignore_index=True)
    if trouble := report.errors():
        raise IncompleteScanError("\n".join(trouble), detections, report.failed)
    return detections
