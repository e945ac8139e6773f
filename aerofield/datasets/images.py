"""The images that labels lie on."""

from collections.abc import Sequence
from pathlib import Path

from aerofield.errors import DatasetError
from aerofield.tiling.raster.gdal import is_remote, open_raster, reading
from aerofield.tiling.raster.inputs import find_scenes
from aerofield.tiling.raster.source import ReadOptions, Source, describe


def find_images(scenes: Sequence[str | Path]) -> list[Path]:
    """Expand files, folders, globs and list files to images, as a scan does."""
    if any(map(is_remote, found := find_scenes(map(str, scenes)))):
        raise DatasetError("This command takes scenes as files, not addresses: download them first")
    return list(map(Path, found))


def read_header(image: Path) -> Source:
    """Read a scene's size and georeference, even if it does not say which bands are its colours."""
    return describe(str(image), ReadOptions(bands=(1,)))


def image_shape(image: Path) -> tuple[int, int]:
    """Read an image's rows and columns, as stored."""
    with reading(str(image)), open_raster(str(image)) as dataset:
        return dataset.height, dataset.width
