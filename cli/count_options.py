"""Options that ``count`` and ``report`` share."""

import click

by = click.option("--by", metavar="ZONES", help="Count in each polygon of this vector file.")
grid = click.option("--grid", type=float, metavar="METRES", help="Count in squares of this side.")
classes = click.option("--classes", metavar="A,B", help="Only these classes.")
checks = click.option(
    "--checks", metavar="FILE", help="Correct the totals by the checked plots saved from a report."
)
