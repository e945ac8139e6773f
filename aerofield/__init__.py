"""Oriented, georeferenced objects from aerial scenes of any size."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from aerofield._version import __version__ as __version__
from aerofield.errors import AerofieldError

if TYPE_CHECKING:
    from aerofield.counting.api import count
    from aerofield.evaluation.api import evaluate
    from aerofield.patches.api import tile
    from aerofield.reporting.api import report
    from aerofield.reporting.notebook import show
    from aerofield.scanning.api import scan
    from aerofield.training.api import train

__all__ = ["AerofieldError", "count", "evaluate", "report", "scan", "show", "tile", "train"]

# Imported on first use: `--help` must not wait for GDAL, nor a scan for Torch.
_HOMES = {
    "scan": "scanning.api",
    "train": "training.api",
    "evaluate": "evaluation.api",
    "count": "counting.api",
    "report": "reporting.api",
    "show": "reporting.notebook",
    "tile": "patches.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'aerofield' has no attribute {name!r}")
    return getattr(import_module(f"aerofield.{_HOMES[name]}"), name)
