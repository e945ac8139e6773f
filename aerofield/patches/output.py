"""One DOTA folder of patches, written on all cores."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from os.path import splitext
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from tqdm import tqdm

from aerofield.datasets.formats import dota
from aerofield.errors import SceneError
from aerofield.export.scene_layers import SceneRows, write_scene_layers
from aerofield.export.style import patches_style
from aerofield.geo.vector_paths import writable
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


class Scene(NamedTuple):
    labelled: LabelledScene
    source: Source
    name: str
    stem: str


def write_patches(
    labelled: Sequence[LabelledScene],
    folder: Path,
    grid: PatchGrid,
    reading: ReadOptions,
    progress: bool,
) -> list[int]:
    """Return the number of labels in each patch."""
    names = short_names([str(scene.image) for scene in labelled])
    stems = _stems(names)
    scenes = [
        Scene(scene, describe(path := str(scene.image), reading), names[path], stems[path])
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
    with writable(folder / INDEX_FILE) as plain:
        write_scene_layers(plain, index, INDEX_LAYERS, patches_style())
    return counts


def _stems(names: dict[str, str]) -> dict[str, str]:
    """Distinct, even where letter case is not told apart."""
    stems, used = {}, set()
    for path, name in names.items():
        stem = splitext(name)[0].strip("/.").replace("/", "_")
        while stem.lower() in used:
            stem += "_"
        used.add(stem.lower())
        stems[path] = stem
    return stems


def _write_sheet(
    folder: Path,
    cutters: LRUCache[tuple[PixelCutter, LabelCutter]],
    task: tuple[Scene, list[PixelBounds]],
) -> tuple[SceneRows, int]:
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
