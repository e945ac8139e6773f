"""``aerofield demo``."""

from pathlib import Path

import click

from aerofield.cli import options


@click.command()
@click.option("-o", "--output", metavar="FOLDER", default="aerofield-demo", show_default=True)
@options.overwrite
@options.quiet
def demo(output: str, overwrite: bool, quiet: bool) -> None:
    """Draw a scene, scan it with the real model, and leave a GeoPackage and a report."""
    from aerofield.demo.run import run_demo

    click.echo(run_demo(Path(output), overwrite, progress=not quiet))
