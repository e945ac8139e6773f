"""``aerofield scan``."""

import json
import sys
from typing import Any

import click

from aerofield.cli import options


@click.command()
@click.argument("scenes", metavar="SCENE...", nargs=-1, required=True)
@click.option(
    "-o", "--output", metavar="OUT", required=True,
    help="A .gpkg, .geojson, .parquet, .fgb, .shp, .csv or .zip (DOTA Task 1); or FOLDER/.",
)  # fmt: skip
@options.model
@options.min_score
@click.option("--classes", metavar="A,B", help="Look only for these classes.")
@options.bands
@options.gsd
@options.resolution
@options.crs
@options.nodata
@click.option("--aoi", metavar="FILE", help="Scan only inside the polygons of this vector file.")
@options.stretch
@click.option("--fields", metavar="MOSAIC.tif", help="Also write the fields, as a COG.")
@click.option("--preview", metavar="OUT.png", help="Also draw the result.")
@click.option("--tile", type=int, metavar="PX", help="A tile's side.  [default: 416]")
@click.option("--overlap", type=int, metavar="PX", help="Shared by two tiles.  [default: 16]")
@options.rfa
@options.device
@options.precision
@click.option("--each", is_flag=True, help="Scan every file on its own, even where files overlap.")
@click.option("--mosaic", is_flag=True, help="Count ground once, even where files repeat it.")
@click.option("--workers", type=int, metavar="N", help="Start a local dask cluster.")
@click.option("--scheduler", metavar="ADDRESS", help="Join a running dask cluster.")
@options.overwrite
@options.as_json
@options.quiet
def scan(scenes: tuple[str, ...], output: str, as_json: bool, quiet: bool, **chosen: Any) -> None:
    """Find the objects in scenes: files, folders, globs, list files or URLs."""
    from aerofield.scanning.options import ScanOptions
    from aerofield.scanning.run import run_scan

    given = {name: value for name, value in chosen.items() if value is not None}
    summary = run_scan(scenes, output, ScanOptions(progress=not quiet, **given)).summary
    click.echo(json.dumps(summary.to_dict(), indent=2) if as_json else summary)
    if summary.errors:
        click.echo("\n".join(f"Error: {line}" for line in summary.errors), err=True)
        sys.exit(1)
