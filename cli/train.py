"""``aerofield train``."""

from typing import Any

import click

import aerofield
from aerofield.cli import options


@click.command()
@click.argument("data", metavar="DATA...", nargs=-1, required=True)
@click.option("-o", "--output", metavar="MODEL.safetensors", required=True, help="The model.")
@click.option("--recipe", metavar="FILE", help="Settings, as TOML.")
@click.option("--steps", type=click.IntRange(1), metavar="N", help="By default, to suit the data.")
@click.option("--pack-only", is_flag=True, help="Only pack the data, to train on elsewhere.")
@options.device
@options.overwrite
@options.quiet
def train(data: tuple[str, ...], output: str, quiet: bool, **chosen: Any) -> None:
    """Train a model on DOTA folders. After an interruption, the same command carries on."""
    click.echo(f"Wrote {aerofield.train(data, output, progress=not quiet, **chosen)}")
