"""``aerofield eval``."""

import json
from typing import Any

import click

import aerofield
from aerofield.cli import label_options, options


@click.command("eval")
@click.argument("data", metavar="DATA...", nargs=-1, required=True)
@label_options.labels
@label_options.class_column
@label_options.heading_column
@click.option("--aoi", metavar="FILE", help="Score only inside the polygons of this vector file.")
@click.option("--model", metavar="NAME|FILE", help="The model to score, if not the default one.")
@click.option("--detections", metavar="FILE", help="Score a scan's output, or DOTA Task 1 files.")
@click.option("--errors", metavar="OUT.gpkg", help="Also write the hits, misses and false objects.")
@click.option("--stated-gsd", is_flag=True, help="Use the pixel sizes in the label files.")
@options.bands
@options.stretch
@options.gsd
@options.rfa
@options.device
@options.precision
@options.overwrite
@options.as_json
@options.quiet
def evaluate(data: tuple[str, ...], as_json: bool, quiet: bool, **chosen: Any) -> None:
    """Score a model or saved detections against labels.

    DATA is a DOTA, YOLO, PASCAL VOC or COCO folder, or scenes with --labels.
    VOC and COCO are scored by their own metrics, and the rest by DOTA's.
    """
    from aerofield.evaluation.report import as_table

    scores = aerofield.evaluate(data, progress=not quiet, **chosen)
    click.echo(json.dumps(scores, indent=2) if as_json else as_table(scores))
