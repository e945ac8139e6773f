"""Scanning from Python: :func:`scan` and :func:`scan_to_file`."""

import dataclasses
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from affine import Affine
from geopandas import GeoDataFrame
from rasterio.io import DatasetReader

from aerofield.detection.selection import MinScore
from aerofield.detection.settings import Settings
from aerofield.errors import (
    AerofieldWarning,
    IncompleteScanError,
    OptionError,
    checks_keywords,
)
from aerofield.export.record import coverage_frame
from aerofield.export.table import detections_frame
from aerofield.models.modelfile import Model
from aerofield.scanning.options import ScanOptions
from aerofield.scanning.plan import Plan, plan_scan
from aerofield.scanning.results import coverage_rows
from aerofield.scanning.run import FinishedScan, run_scan
from aerofield.scanning.summary import ScanSummary
from aerofield.tiling.aoi import AoiLike
from aerofield.tiling.raster.in_memory import as_path

if TYPE_CHECKING:
    from distributed import Client
    from pyproj import CRS

Scene: TypeAlias = str | Path | DatasetReader | np.ndarray


@checks_keywords
def scan(
    scenes: Scene | Sequence[Scene],
    output: str | Path | None = None,
    *,
    model: str | Path | Model = "default",
    min_score: MinScore | None = None,
    classes: str | Sequence[str] | None = None,
    bands: str | Sequence[int] | None = None,
    stretch: str | Sequence[float] | None = None,
    gsd: float | None = None,
    resolution: float | None = None,
    transform: Affine | None = None,
    crs: "str | int | CRS | None" = None,
    nodata: float | None = None,
    aoi: "AoiLike | None" = None,
    fields: str | Path | None = None,
    preview: str | Path | None = None,
    tile: int = Settings.tile,
    overlap: int = Settings.overlap,
    region_tiles: int = Settings.region_tiles,
    rfa: str | None = None,
    device: str = "auto",
    precision: str | None = None,
    each: bool = False,
    mosaic: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    client: "Client | None" = None,
    overwrite: bool = False,
    progress: bool = False,
) -> GeoDataFrame:
    """Find the objects in one scene or several, and return a row for each.

    To write a large result without holding it in memory, use :func:`scan_to_file`.

    Args:
        scenes: A file, folder, glob, list file or URL; an open rasterio dataset; an array, with its
            bands first or last, which may be masked; or a list of these.
        output: Also write the result to this file, or a GeoPackage a scene into this `folder/`.
            Progress is kept beside it, so that the same call resumes.
        model: "default", "accurate", a model file, or what :func:`load_model` returned.
        min_score: The least score to report, from 0 to 1, in place of the model's thresholds;
            or a score for some classes, such as `{"ship": 0.4}`.
        classes: Look only for these classes. The others then take no object from them.
        bands: The red, green and blue bands, or one grey band, counted from 1.
        stretch: The pixel values of black and white.
        gsd: The pixel size in metres, for an image that has none.
        resolution: Resample to this pixel size in metres, and not to one that the model chooses.
            Finer finds more small objects, and takes longer.
        transform: An array's place: from (column, row) to map coordinates.
        crs: The CRS of an array, or of imagery that has coordinates but names none.
        nodata: The pixel value that means no data, in place of the file's own.
        aoi: Scan only inside these polygons: a vector file, a GeoDataFrame or a GeoSeries; or, in
            the scene's CRS, a shapely geometry or bounds (xmin, ymin, xmax, ymax).
        fields: Also write the network's fields to this Cloud Optimized GeoTIFF.
        preview: Also draw the result in this PNG or JPEG.
        tile: A tile's side in pixels, a multiple of 32.
        overlap: The pixels that two tiles share.
        region_tiles: The side, in tiles, of a region: the unit of work, of resuming and of dask.
            It never changes the result.
        rfa: A box fitter and its switches, such as "ellipse,ransac", in place of the model's.
        device: "auto", "cpu", "torch-cpu", "cuda", "cuda:N" or "mps".
        precision: "int8", "bf16", "fp16" or "fp32". By default the device's fastest.
        each: Scan every file on its own, even where files overlap.
        mosaic: Count ground once, even where files repeat it.
        workers: Start a local dask cluster of this many processes.
        scheduler: Join the dask cluster at this address.
        client: Use this dask client.
        overwrite: Replace outputs that exist.
        progress: Show a progress bar.

    Returns:
        A GeoDataFrame with the columns of the output's `detections` layer, in the scenes' CRS, or
        in WGS 84 if they have several. It has three more attributes, which frames made from it do
        not inherit: `summary`, a :class:`ScanSummary`; `coverage`, a GeoDataFrame of the ground
        that was scanned, with a row a scene; and `record`, by which :func:`show` finds the imagery.

    Raises:
        IncompleteScanError: Some scenes failed. Its `detections` are those of the others.
        AerofieldError: Nothing could be done.

    Warns:
        AerofieldWarning: For each of the summary's `warnings`, such as a class that was left out.

    Example:
        ships = aerofield.scan("scene.tif", "ships.gpkg", classes=["ship"], min_score=0.5)
        print(len(ships), "ships in", ships.summary.area_km2, "km2")
    """
    given, names = locals(), [field.name for field in dataclasses.fields(ScanOptions)]
    options = ScanOptions(**{name: given[name] for name in names})
    with as_paths(scenes, transform, crs) as paths:
        to_scan: list[str] | Plan = paths
        if output is None:  # refuse before the work what one frame cannot hold
            options = dataclasses.replace(options, model=options.load_model())
            to_scan = plan_scan(paths, options.load_model().spec, options)
            to_scan.common_crs()
        finished = run_scan(to_scan, output, options, keep=True)
    detections = _as_frame(finished)
    _warn_and_raise(finished.summary, detections)
    return detections


@checks_keywords
def scan_to_file(
    scenes: Scene | Sequence[Scene], output: str | Path, options: ScanOptions | None = None
) -> ScanSummary:
    """Scan as :func:`scan` does, but only write the objects: they are not held in memory.

    Args:
        scenes: As for :func:`scan`.
        output: A file, or a `folder/` for a GeoPackage a scene.
        options: The keywords of :func:`scan`, as a :class:`ScanOptions`.

    Returns:
        The counts, the area scanned, the files written and any warnings.

    Raises:
        IncompleteScanError: Some scenes failed. The others are written.
        AerofieldError: Nothing could be done.

    Example:
        options = aerofield.ScanOptions(client=client, progress=True)
        summary = aerofield.scan_to_file("county/", "county.gpkg", options)
    """
    if not isinstance(options, ScanOptions | None):
        raise OptionError(f"options takes an aerofield.ScanOptions, not {options!r}")
    with as_paths(scenes) as paths:
        summary = run_scan(paths, output, options or ScanOptions()).summary
    _warn_and_raise(summary, None)
    return summary


@contextmanager
def as_paths(
    scenes: Scene | Sequence[Scene], transform: Affine | None = None, crs: object = None
) -> Iterator[list[str]]:
    """Yield a path for each scene. Arrays are written to temporary files."""
    listed = scenes if isinstance(scenes, list | tuple | Iterator) else [scenes]
    with tempfile.TemporaryDirectory(prefix="aerofield-") as folder:
        yield [
            as_path(scene, Path(folder, str(number)), transform, crs)
            for number, scene in enumerate(listed)
        ]


def _as_frame(finished: FinishedScan) -> GeoDataFrame:
    plan, spec = finished.plan, finished.model.spec
    try:
        crs = plan.common_crs()
    except OptionError:  # the output is a folder, where each scene has a file of its own
        crs = None
        finished.summary.warnings.append(
            "Some scenes have no place on the map, so the frame has no CRS, "
            "and each row is in its own scene's coordinates"
        )
    detections = detections_frame(finished.canvases, spec.layout, plan.names, crs)
    rows = coverage_rows(finished.canvases, plan, finished.failures, spec, crs)
    # Not in `attrs`, which pandas copies at every step and must be able to save as JSON.
    imagery = {row.scene: [row.path] for row in rows if row.path}
    record = dataclasses.replace(finished.record, imagery=imagery)
    coverage = coverage_frame(rows, crs)
    vars(detections).update(summary=finished.summary, coverage=coverage, record=record)
    return detections


def _warn_and_raise(summary: ScanSummary, detections: GeoDataFrame | None) -> None:
    for line in summary.warnings:
        warnings.warn(line, AerofieldWarning, stacklevel=4)
    if summary.errors:
        raise IncompleteScanError("\n".join(summary.errors), detections, summary.failed, summary)
