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
@click.option(
    "--match", metavar="iou|centre",
    help="iou gives AP. centre gives F1 and the count's error, of just what a scan reports.",
)  # fmt: skip
@click.option(
    "--match-distance", type=float, metavar="M",
    help="Match centres within this distance. For points, the default is half their spacing.",
)  # fmt: skip
@click.option(
    "--errors", metavar="OUT.gpkg", help="Also write true and false positives and misses."
)
@options.min_score
@click.option("--classes", metavar="A,B", help="Score only these classes.")
@click.option("--stated-gsd", is_flag=True, help="Use the pixel sizes in the label files.")
@options.bands
@options.stretch
@options.gsd
@options.crs
@options.nodata
@options.resolution
@options.rfa
@options.device
@options.precision
@options.overwrite
@options.as_json
@options.quiet
def evaluate(data: tuple[str, ...], as_json: bool, quiet: bool, **chosen: Any) -> None:
    """Score a model or saved detections against labels.

    DATA is a data set's folder, or scenes with --labels. Boxes are matched by IoU, under the data
    set's own metric, and points by distance.
    """
    from aerofield.evaluation.report import as_table

    given = {name: value for name, value in chosen.items() if value is not None}
    scores = aerofield.evaluate(data, progress=not quiet, **given)
    click.echo(json.dumps(scores, indent=2) if as_json else as_table(scores))
