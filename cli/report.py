"""``aerofield report``."""

import json
from typing import Any

import click

import aerofield
from aerofield.cli import count_options, options


@click.command()
@click.argument("found")
@click.option("-o", "--output", metavar="REPORT.html", required=True, help="The page to write.")
@count_options.by
@count_options.grid
@count_options.classes
@click.option(
    "--imagery", metavar="SCENE", multiple=True,
    help="A scene or folder of scenes, if not where the result says. May be repeated.",
)  # fmt: skip
@count_options.checks
@click.option("--title", metavar="TEXT", help="The page's heading.")
@click.option(
    "--plots", metavar="N", default=100, show_default=True, help="Plots to offer for checking."
)
@click.option("--seed", metavar="N", default=0, show_default=True, help="Chooses those plots.")
@options.overwrite
@options.as_json
@options.quiet
def report(found: str, as_json: bool, quiet: bool, **chosen: Any) -> None:
    """Make one web page of a scan, for someone with no GIS.

    FOUND is a scan's output, corrected by hand or not.
    """
    made = aerofield.report(found, progress=not quiet, **chosen)
    click.echo(json.dumps(made.to_dict(), indent=2) if as_json else made)
