"""An evaluation's hits, misses and false objects, as a styled GeoPackage."""

from functools import partial
from pathlib import Path

from aerofield.errors import OutputError
from aerofield.export import formats
from aerofield.export.scene_layers import SceneRows, write_scene_layers
from aerofield.export.style import errors_style
from aerofield.files import Outputs

LAYER = "errors"
LAYERS = (LAYER, f"{LAYER}_in_pixels")


def check_errors_path(path: Path, overwrite: bool, inputs: list[Path]) -> None:
    if path.suffix.lower() != ".gpkg":
        raise OutputError(f"--errors {path} must end in .gpkg")
    with Outputs(overwrite, inputs) as outputs:
        outputs.reserve(path, layers=LAYERS)


def write_errors(path: Path, scenes: list[SceneRows]) -> Path:
    """Return where it went, as :func:`aerofield.export.formats.write` does."""
    writer = partial(write_scene_layers, scenes=scenes, names=LAYERS, style=errors_style())
    return formats.put_in_place(path, writer, LAYERS)
