"""Options that several commands share."""

from collections.abc import Callable
from typing import Any

import click


class Numbers(click.ParamType):
    """Numbers with commas between them."""

    name = "numbers"

    def __init__(self, kind: Callable[[str], float]) -> None:
        self.kind = kind

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        """Parse the text into a tuple."""
        try:
            return tuple(self.kind(word) for word in value.split(","))
        except ValueError:
            self.fail(f"{value!r} is not of the form {param and param.metavar}", param, ctx)


model = click.option(
    "--model", metavar="NAME|FILE", default="default", help="default, accurate, or a model file."
)
bands = click.option(
    "--bands",
    type=Numbers(int),
    metavar="3,2,1",
    help="The red, green and blue bands, or one grey.",
)
stretch = click.option(
    "--stretch", type=Numbers(float), metavar="LO,HI", help="The values of black and white."
)
gsd = click.option("--gsd", type=float, metavar="M", help="Pixel size, for an image that has none.")
resolution = click.option(
    "--resolution",
    type=float,
    metavar="M",
    help="Scan at this pixel size. Finer finds more small objects, and takes longer.",
)
min_score = click.option(
    "--min-score",
    metavar="F|CLASS=F,...",
    help="The least score to report, in place of the model's thresholds.",
)
crs = click.option(
    "--crs",
    metavar="CRS",
    help="The CRS of imagery that has coordinates but names none, such as EPSG:25833.",
)
nodata = click.option(
    "--nodata",
    type=float,
    metavar="VALUE",
    help="The pixel value that means no data, in place of the file's own.",
)
rfa = click.option(
    "--rfa",
    metavar="FITTER,SWITCH",
    help="Replaces the model's box fitter: votes, ellipse or min-area; "
    "then any of ransac, resize, restraint and best-class.",
)
device = click.option(
    "--device", metavar="D", default="auto", help="auto, cpu, torch-cpu, cuda, cuda:N or mps."
)
precision = click.option(
    "--precision",
    type=click.Choice(["int8", "bf16", "fp16", "fp32"]),
    help="By default the device's fastest.",
)
overwrite = click.option("--overwrite", is_flag=True, help="Replace an output that exists.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
quiet = click.option("-q", "--quiet", is_flag=True, help="Show no progress bar.")
