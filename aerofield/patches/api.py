"""``aerofield.tile``: scenes and their labels, cut into patches."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NotRequired, TypedDict

from aerofield.datasets.images import find_images
from aerofield.datasets.inputs import Data, LabelSource, as_names, label_paths
from aerofield.datasets.read import find_splits, read_labelled_scenes
from aerofield.errors import OutputError, checks_keywords
from aerofield.files import Outputs
from aerofield.labels import LabelledScene, Labels
from aerofield.patches.layout import PatchGrid
from aerofield.patches.output import check_folder, own_files, write_patches
from aerofield.tiling.raster.dependencies import local_files
from aerofield.tiling.raster.source import ReadOptions

log = logging.getLogger(__name__)


class TileSummary(TypedDict):
    """What :func:`tile` wrote. ``kept`` says where edited files of an earlier run went, if any."""

    scenes: int
    patches: int
    labels: int
    kept: NotRequired[dict[str, str]]


@checks_keywords
def tile(
    data: Data,
    output: str | Path,
    *,
    labels: "LabelSource | None" = None,
    class_column: str | None = None,
    heading_column: str | None = None,
    tile: int = PatchGrid.size,
    overlap: int = PatchGrid.overlap,
    bands: Sequence[int] | None = None,
    stretch: Sequence[float] | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> TileSummary:
    """Cut scenes and their labels into square patches, and write them as a DOTA folder.

    Args:
        data: Data sets' folders, whose ``train`` and ``val`` splits stay apart; or scenes.
        output: The folder. It appears whole or not at all.
        labels: The objects in the scenes: label files, a folder of them, or a GeoDataFrame.
        class_column: The column of ``labels`` with the class, if it has no usual name.
        heading_column: Its column of degrees clockwise from true north.
        tile: A patch's side in pixels.
        overlap: The least that two neighbours share.
        bands: As for :func:`aerofield.scan`.
        stretch: As for :func:`aerofield.scan`.
        overwrite: Replace patches that were written there before. Added and edited files are kept.
        progress: Show a progress bar.

    Returns:
        The numbers of ``scenes``, ``patches`` and ``labels``.
    """
    grid, names, folder = PatchGrid(tile, overlap), as_names(data), Path(output)
    reading = ReadOptions.of(bands, stretch, None)
    with Outputs(overwrite, [*names, *label_paths(labels)]) as outputs:
        outputs.reserve_whole_folder(folder)
        check_folder(folder)
        splits = _read(names, labels, class_column, heading_column)
        images = [scene.image for scenes in splits.values() for scene in scenes]
        outputs.protect(file for image in images for file in local_files(str(image)))
        counts: list[int] = []
        with outputs.write_folder(folder, own_files) as draft:
            for split, scenes in splits.items():
                place = draft / split if len(splits) > 1 else draft
                counts += write_patches(scenes, place, grid, reading, progress)
    if errors := outputs.errors():
        raise OutputError(errors[0])
    summary = TileSummary(scenes=len(images), patches=len(counts), labels=sum(counts))
    for note in outputs.notes():
        log.warning(note)
    if outputs.kept:
        summary["kept"] = {str(path): str(kept) for path, kept in outputs.kept.items()}
    return summary


def _read(
    names: list[str],
    labels: "LabelSource | None",
    class_column: str | None,
    heading_column: str | None,
) -> dict[str, list[LabelledScene]]:
    """Read the scenes of each split. Those of no split count as ``train``."""
    splits = {name: find_splits(Path(name)) if labels is None else [] for name in names}
    if not (any(splits.values()) or labels is not None or class_column or heading_column):
        nothing = Labels.without_heading([], [], [])
        return {"train": [LabelledScene(image, nothing) for image in find_images(names)]}
    members: dict[str, list[str]] = {}
    for name, own in splits.items():
        for split in own or ["train"]:
            members.setdefault(split, []).append(name)
    return {
        split: read_labelled_scenes(data, split, labels, class_column, heading_column)
        for split, data in members.items()
    }
