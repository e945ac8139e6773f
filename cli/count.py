"""``aerofield count``."""

import json
from typing import Any

import click

import aerofield
from aerofield.cli import count_options, options


@click.command()
@click.argument("found")
@click.option(
    "-o", "--output", metavar="OUT",
    help="Also write the table: a .gpkg, .csv, .geojson, .parquet, .fgb or .shp.",
)  # fmt: skip
@count_options.by
@count_options.grid
@count_options.classes
@count_options.checks
@options.overwrite
@options.as_json
def count(found: str, as_json: bool, **chosen: Any) -> None:
    """Count a scan's objects, in all and by zone.

    FOUND is a scan's output, corrected by hand or not.
    """
    counts = aerofield.count(found, **chosen)
    click.echo(json.dumps(counts.to_dict(), indent=2) if as_json else counts)
