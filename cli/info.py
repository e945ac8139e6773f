"""``aerofield info``."""

import json
from typing import Any

import click

from aerofield.cli import options


@click.command()
@click.argument("subject", metavar="SCENE|FOLDER|MODEL")
@options.model
@options.bands
@options.gsd
@options.resolution
@options.crs
@options.nodata
@options.stretch
@options.as_json
def info(subject: str, as_json: bool, **chosen: Any) -> None:
    """Say how a scene will be read, what a folder holds, or what a model knows."""
    from aerofield.scanning.info import as_text, explain
    from aerofield.scanning.options import ScanOptions

    facts = explain(subject, ScanOptions(**chosen))
    click.echo(json.dumps(facts, indent=2) if as_json else as_text(facts))
