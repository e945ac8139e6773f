"""The options of every command that takes labels."""

import click

labels = click.option(
    "--labels",
    metavar="FILE|FOLDER",
    multiple=True,
    callback=lambda context, parameter, paths: paths or None,
    help="The scenes' objects: a vector file, a CSV or a labelling tool's files. May be repeated.",
)
class_column = click.option(
    "--class-column", metavar="NAME", help="The labels' class column, if it has no usual name."
)
heading_column = click.option(
    "--heading-column", metavar="NAME", help="The labels' column of degrees clockwise from north."
)
