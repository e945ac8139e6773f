"""Oriented, georeferenced objects from aerial scenes of any size.

Start with :func:`scan`, which returns a GeoDataFrame:

    import aerofield
    detections = aerofield.scan("scene.tif", "out.gpkg")

Every error that aerofield raises on purpose is an :class:`AerofieldError`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from aerofield._version import __version__ as __version__
from aerofield.errors import (
    AerofieldError,
    AerofieldWarning,
    DatasetError,
    IncompleteScanError,
    ModelError,
    OptionError,
    OutputError,
    SceneError,
)

if TYPE_CHECKING:
    from aerofield.counting.api import count
    from aerofield.counting.summary import Counts
    from aerofield.evaluation.api import evaluate
    from aerofield.models.modelfile import Model, load_model
    from aerofield.patches.api import tile
    from aerofield.reporting.api import Report, report
    from aerofield.reporting.notebook import show
    from aerofield.scanning.api import scan, scan_to_file
    from aerofield.scanning.options import ScanOptions
    from aerofield.scanning.summary import ScanSummary
    from aerofield.training.api import calibrate, train
    from aerofield.training.recipe import Recipe

__all__ = [
    "AerofieldError",
    "AerofieldWarning",
    "Counts",
    "DatasetError",
    "IncompleteScanError",
    "Model",
    "ModelError",
    "OptionError",
    "OutputError",
    "Recipe",
    "Report",
    "ScanOptions",
    "ScanSummary",
    "SceneError",
    "calibrate",
    "count",
    "evaluate",
    "load_model",
    "report",
    "scan",
    "scan_to_file",
    "show",
    "tile",
    "train",
]

# Imported on first use: `--help` must not wait for GDAL, nor a scan for Torch.
# The Python reference lists them in this order.
_HOMES = {
    "scan": "scanning.api",
    "scan_to_file": "scanning.api",
    "ScanOptions": "scanning.options",
    "ScanSummary": "scanning.summary",
    "count": "counting.api",
    "Counts": "counting.summary",
    "report": "reporting.api",
    "Report": "reporting.api",
    "show": "reporting.notebook",
    "train": "training.api",
    "calibrate": "training.api",
    "Recipe": "training.recipe",
    "evaluate": "evaluation.api",
    "tile": "patches.api",
    "load_model": "models.modelfile",
    "Model": "models.modelfile",
}


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


if not TYPE_CHECKING:  # so that a type checker reports a misspelt name

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'aerofield' has no attribute {name!r}")
        return getattr(import_module(f"aerofield.{_HOMES[name]}"), name)
