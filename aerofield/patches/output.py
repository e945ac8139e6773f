"""A DOTA folder of patches: writing one on all cores, and knowing one that was written."""

import sqlite3
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from tqdm import tqdm

from aerofield.datasets.formats import dota
from aerofield.errors import OutputError, SceneError
from aerofield.export.geopackage import SceneRows, write_scene_layers
from aerofield.export.style import patches_style
from aerofield.files import unique_stems
from aerofield.labels import Flag, LabelledScene
from aerofield.parallel import map_ahead, usable_cores
from aerofield.patches.layout import LabelCutter, PatchGrid
from aerofield.patches.pixels import PixelCutter
from aerofield.tiling.cache import LRUCache
from aerofield.tiling.grid import PixelBounds
from aerofield.tiling.raster.gdal import block_cache
from aerofield.tiling.raster.inputs import short_names
from aerofield.tiling.raster.source import ReadOptions, Source, describe

INDEX_FILE = "index.gpkg"
INDEX_LAYERS = ("patches", "patches_in_pixels")
SPLIT_FOLDERS = ("", "train", "val")


class _Scene(NamedTuple):
    labelled: LabelledScene
    source: Source
    name: str
    stem: str


def check_folder(folder: Path) -> None:
    """Refuse a folder that holds something, but no patches: it is someone's data."""
    has_patches = any((folder / split / dota.PATCHES_FILE).exists() for split in SPLIT_FOLDERS)
    if not has_patches and (stranger := next(folder.glob("[!.]*"), None)):
        raise OutputError(
            f"{stranger} was not written by `aerofield tile`: move it, or give another folder"
        )


def own_files(folder: Path) -> list[Path]:
    """List the files that an earlier run wrote in a folder, going by its indexes."""
    files = []
    for place in (folder / split for split in SPLIT_FOLDERS):
        if (place / dota.PATCHES_FILE).exists():
            names = (INDEX_FILE, dota.PATCHES_FILE, dota.LABELLED_CLASSES_FILE)
            files += [place / name for name in names]
            for stem in _indexed_stems(place / INDEX_FILE):
                files += [place / "images" / f"{stem}.tif", place / "labelTxt" / f"{stem}.txt"]
    return files


def _indexed_stems(index: Path) -> Iterator[str]:
    for layer in INDEX_LAYERS if index.is_file() else ():
        # What a missing or damaged layer would have listed counts as added, and stays.
        with suppress(sqlite3.Error), closing(sqlite3.connect(index)) as db:
            yield from (Path(str(file)).stem for (file,) in db.execute(f"SELECT file FROM {layer}"))


def write_patches(
    labelled: Sequence[LabelledScene],
    folder: Path,
    grid: PatchGrid,
    reading: ReadOptions,
    progress: bool,
) -> list[int]:
    """Fill a new folder with patches, labels and an index. Return each patch's number of labels."""
    names = short_names([str(scene.image) for scene in labelled])
    stems = unique_stems(names)
    scenes = [
        _Scene(scene, describe(path := str(scene.image), reading), names[path], stems[path])
        for scene in dota.start_folder(folder, labelled)
    ]
    cores = usable_cores()
    sheets = ((scene, sheet) for scene in scenes for sheet in grid.sheets(scene.source.shape))
    total = sum(np.prod([len(grid.starts(side)) for side in s.source.shape]) for s in scenes)
    bar = tqdm(desc="Cutting", total=int(total), unit="patch", leave=False, disable=not progress)
    index = []
    with bar, block_cache(), ThreadPoolExecutor(cores) as pool:
        work = partial(_write_sheet, folder, LRUCache(cores + 1))
        for rows, tried in map_ahead(pool, work, sheets, 4 * cores):
            index.append(rows)
            bar.update(tried)
    if not (counts := [count for rows in index for count in rows.columns["objects"].tolist()]):
        raise SceneError(f"{scenes[0].name} holds only no-data: check its mask and no-data value")
    write_scene_layers(folder / INDEX_FILE, index, INDEX_LAYERS, patches_style())
    return counts


def _write_sheet(
    folder: Path,
    cutters: LRUCache[tuple[PixelCutter, LabelCutter]],
    task: tuple[_Scene, list[PixelBounds]],
) -> tuple[SceneRows, int]:
    """Write a group of neighbouring patches. Return their index rows, and how many were tried."""
    (labelled, source, name, stem), patches = task
    pixels, labels = cutters.get(
        stem, lambda: (PixelCutter(source), LabelCutter(labelled.labels, source.shape))
    )
    files, numbers = [], []
    for patch, content in pixels.cut(patches):
        own = labels.within(patch)
        file = f"{stem}__1__{patch.left}___{patch.top}"  # as DOTA_devkit's merging expects
        (folder / "images" / f"{file}.tif").write_bytes(content)
        text = dota.label_text(own, labelled.gsd)
        (folder / "labelTxt" / f"{file}.txt").write_text(text, "utf-8", newline="")
        files.append(f"images/{file}.tif")
        numbers.append((*patch, len(own), np.sum(own.flags == Flag.CUT)))
    table = np.array(numbers, np.int64).reshape(-1, 6)
    columns = {"file": np.array(files, object), "scene": np.full(len(files), name, object)}
    columns |= dict(zip(("col", "row", "objects", "cut"), table.T[[0, 1, 4, 5]], strict=True))
    return SceneRows(source.georeference, shapely.box(*table[:, :4].T), columns), len(patches)
