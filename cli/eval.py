"""``aerofield eval``."""

import json
from typing import Any

import click

import aerofield
from aerofield.cli import options


@click.command("eval")
@click.argument("data")
@click.option("--model", metavar="NAME|FILE", help="The model to score, if not the default one.")
@click.option("--detections", metavar="FILE", help="Score a scan's output, or DOTA Task 1 files.")
@click.option("--stated-gsd", is_flag=True, help="Use the pixel sizes in the label files.")
@options.device
@options.precision
@options.as_json
@options.quiet
def evaluate(data: str, as_json: bool, quiet: bool, **chosen: Any) -> None:
    """Score a model or saved detections against a DOTA folder."""
    from aerofield.metrics.table import as_table

    scores = aerofield.evaluate(data, progress=not quiet, **chosen)
    click.echo(json.dumps(scores, indent=2) if as_json else as_table(scores))
