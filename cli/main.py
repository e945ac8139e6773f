"""The ``aerofield`` command."""

import atexit
import gc
import os
import sys
import warnings
from typing import Any

import click

from aerofield._version import __version__
from aerofield.cli.count import count
from aerofield.cli.demo import demo
from aerofield.cli.eval import evaluate
from aerofield.cli.info import info
from aerofield.cli.interrupt import INTERRUPTED, ending_soon_after_ctrl_c, say_stopped
from aerofield.cli.report import report
from aerofield.cli.scan import scan
from aerofield.cli.tile import tile
from aerofield.cli.train import calibrate, train
from aerofield.errors import AerofieldError, options_as_flags


class Commands(click.Group):
    """Every mistake gets one line, with no traceback and no usage text."""

    def main(self, *args: Any, **kwargs: Any) -> Any:
        """Leave globs to aerofield on Windows too: it passes over masks and browse images."""
        return super().main(*args, **{"windows_expand_args": False, **kwargs})

    def invoke(self, ctx: click.Context) -> Any:
        """Run a command, and turn what stops it into a line and an exit status."""
        try:
            with options_as_flags(), ending_soon_after_ctrl_c():
                return super().invoke(ctx)
        except AerofieldError as error:
            raise click.ClickException(str(error)) from error
        except click.UsageError as error:
            raise click.UsageError(error.format_message()) from error
        except KeyboardInterrupt:
            say_stopped()
            ctx.exit(INTERRUPTED)


def _collect_seldom() -> None:
    """Make garbage collection rare, which saves a sixth of a small scan's time.

    The libraries hold many objects that never die, and every collection would walk them.
    """
    gc.set_threshold(100_000)
    # Torch's extensions print a list of whatever the last collection leaves.
    atexit.register(lambda: None if "torch" in sys.modules else gc.freeze())


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="aerofield")
def main() -> None:
    """Find planes, ships, vehicles and more in aerial scenes of any size."""
    # A scan multiplies no large matrices, and idle BLAS threads spin as NumPy starts.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    _collect_seldom()
    # Scenes say so in our own words. A filter for the moment can be lost between threads.
    warnings.filterwarnings("ignore", "Dataset has no geotransform")
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # a console may lack the letters of a file's name
            stream.reconfigure(errors="backslashreplace")


for command in (scan, count, report, train, calibrate, evaluate, tile, info, demo):
    main.add_command(command)
