"""``aerofield train`` and ``aerofield calibrate``."""

from pathlib import Path
from typing import Any

import click

import aerofield
from aerofield.cli import label_options, options

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
"""Parameters of glibc's ``mallopt``."""

data = click.argument("data", metavar="DATA...", nargs=-1, required=True)
output = click.option(
    "-o", "--output", metavar="MODEL.safetensors", required=True, help="The model to write."
)
aoi = click.option("--aoi", metavar="FILE", help="The ground on which every object is labelled.")


@click.command()
@data
@output
@label_options.labels
@label_options.class_column
@label_options.heading_column
@aoi
@click.option(
    "--base",
    metavar="NAME|FILE",
    help="The model to start from: with --labels, default. imagenet uses no DOTA weights.",
)
@click.option("--recipe", metavar="FILE", help="Settings, as TOML.")
@click.option("--steps", type=click.IntRange(1), metavar="N", help="By default, to suit the data.")
@click.option("--pack-only", is_flag=True, help="Only pack the data, to train on elsewhere.")
@options.bands
@options.stretch
@options.gsd
@options.nodata
@options.device
@options.overwrite
@options.quiet
def train(data: tuple[str, ...], output: str, quiet: bool, **chosen: Any) -> None:
    """Train a model. After an interruption, the same command carries on.

    DATA is data sets' folders, scenes with --labels, or a folder that --pack-only made.
    """
    from aerofield.models.modelfile import load_model
    from aerofield.training.recipe import IMAGENET
    from aerofield.training.run_files import CHARTS, GROUND

    _keep_freed_memory()
    path = aerofield.train(data, output, progress=not quiet, **chosen)
    if not chosen["pack_only"]:
        spec = load_model(path).spec
        _echo_scores(path)
        base = spec.training["base"]
        inherited = "" if base == IMAGENET else f", inherited from the model {base}"
        click.echo(f"Licence{inherited}: {spec.licence}")
        beside = map(path.with_suffix, (CHARTS, GROUND))
        if report := [str(file) for file in beside if file.exists()]:
            click.echo(f"Report: {', '.join(report)}")
    click.echo(f"Wrote {path}")


@click.command()
@click.argument("model")
@data
@output
@label_options.labels
@label_options.class_column
@label_options.heading_column
@aoi
@click.option("--recipe", metavar="FILE", help="TOML with new [scan], [loupe] or [thresholds].")
@options.bands
@options.stretch
@options.gsd
@options.nodata
@options.device
@options.overwrite
@options.quiet
def calibrate(model: str, data: tuple[str, ...], output: str, quiet: bool, **chosen: Any) -> None:
    """Calibrate a model's scores and thresholds on labelled data.

    MODEL is default, accurate or a model file; its weights do not change. DATA is data sets'
    folders, of which the val split is used, or scenes with --labels.
    """
    path = aerofield.calibrate(model, data, output, progress=not quiet, **chosen)
    _echo_scores(path)
    click.echo(f"Wrote {path}")


def _echo_scores(model: Path) -> None:
    """Print how a model did on the data that it was calibrated on."""
    from aerofield.models.modelfile import load_model

    spec = load_model(model).spec
    if held_out := spec.training.get("held_out"):
        if "f1" in held_out:
            overall, by_class = f"F1 {held_out['overall_f1']}", held_out["f1"]
        else:
            overall, by_class = f"mAP50 {held_out['map50']}", held_out["ap50"]
        click.echo(f"Held out: {overall}")
        for name, score in by_class.items():
            labels, threshold = held_out["labels"][name], spec.thresholds[name]
            click.echo(f"{score:>7.1f}  {name} ({labels:,} labels), threshold {threshold:g}")


def _keep_freed_memory() -> None:
    """Stop glibc from handing each step's tensors back to the kernel, to be faulted in again.

    It cannot be undone, so it is for the command's process, not for a Python caller's.
    """
    import ctypes
    import platform

    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, -1)
