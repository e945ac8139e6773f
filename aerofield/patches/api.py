"""``aerofield.tile``: scenes and their labels, cut into patches."""

from collections.abc import Sequence
from pathlib import Path

from aerofield.datasets.images import find_images
from aerofield.datasets.inputs import Data, as_names, label_paths
from aerofield.datasets.read import find_splits, read_labelled_scenes
from aerofield.labels import LabelledScene, Labels
from aerofield.patches.folder import check_folder, replacing_folder
from aerofield.patches.layout import PatchGrid
from aerofield.patches.output import write_patches
from aerofield.tiling.raster.source import ReadOptions


def tile(
    data: Data,
    output: str | Path,
    *,
    labels: str | Path | None = None,
    class_column: str | None = None,
    heading_column: str | None = None,
    tile: int = PatchGrid.size,
    overlap: int = PatchGrid.overlap,
    bands: Sequence[int] | None = None,
    stretch: Sequence[float] | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> dict[str, int]:
    """Write a DOTA folder of patches. Return how many ``scenes``, ``patches`` and ``labels``.

    Args:
        data: Data sets' folders, whose ``train`` and ``val`` splits stay apart; or scenes.
        output: The folder. It appears whole or not at all.
        labels: A vector file of the objects in the scenes.
        class_column: The column of ``labels`` with the class, if it has no usual name.
        heading_column: Its column of degrees clockwise from true north.
        tile: A patch's side in pixels.
        overlap: The least that two neighbours share.
        bands: As for :func:`aerofield.scan`.
        stretch: As for :func:`aerofield.scan`.
        overwrite: Replace patches that were written there before.
        progress: Show a progress bar.
    """
    grid, names = PatchGrid(tile, overlap), as_names(data)
    reading = ReadOptions.of(bands, stretch, None)
    check_folder(Path(output), overwrite, [*names, *label_paths(labels)])
    splits = {name: [] if labels else find_splits(Path(name)) for name in names}
    if any(splits.values()):
        parts = _read_splits(splits, class_column, heading_column)
    elif labels or class_column or heading_column:
        parts = {
            "train": read_labelled_scenes(names, "train", labels, class_column, heading_column)
        }
    else:
        nothing = Labels.without_heading([], [], [])
        parts = {"train": [LabelledScene(image, nothing) for image in find_images(names)]}
    images = [scene.image for scenes in parts.values() for scene in scenes]
    check_folder(Path(output), overwrite, images)

    counts = {"scenes": len(images), "patches": 0, "labels": 0}
    with replacing_folder(Path(output)) as draft:
        for split, scenes in parts.items():
            folder = draft / split if len(parts) > 1 else draft
            for objects in write_patches(scenes, folder, grid, reading, progress):
                counts["patches"] += 1
                counts["labels"] += objects
    return counts


def _read_splits(
    splits: dict[str, list[str]], class_column: str | None, heading_column: str | None
) -> dict[str, list[LabelledScene]]:
    folders: dict[str, list[str]] = {}
    for name, own in splits.items():
        for split in own or ["train"]:
            folders.setdefault(split, []).append(name)
    return {
        split: read_labelled_scenes(names, split, None, class_column, heading_column)
        for split, names in folders.items()
    }
