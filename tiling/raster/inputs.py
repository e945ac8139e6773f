"""From what a user names (files, folders, globs, lists, URLs) to scenes and their names."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from aerofield.errors import SceneError, error_summary
from aerofield.tiling.raster.gdal import is_remote, redact_url

RASTERS = {".tif", ".tiff", ".jp2", ".j2k", ".img", ".ntf", ".nitf", ".ecw", ".sid", ".vrt"}
PICTURES = {".png", ".jpg", ".jpeg", ".bmp", ".webp"}
LISTS = {".txt", ".lst", ".list"}
COMPANION = re.compile(
    r"(^|[-_. ])(browse|thumb(nail)?|preview|quicklook|overview|ovr|layout|mask|msk|udm2?)$", re.I
)
NOT_SCENES = {"__MACOSX", "@eaDir"}


def find_scenes(named: Iterable[str], skip: Iterable[Path] = ()) -> list[str]:
    """Each scene once, in a fixed order. ``skip`` are files of our own that a folder may hold."""
    ours = {os.path.realpath(path) for path in skip}
    scenes: dict[str, str] = {}
    for name in named:
        for scene in _expand(name, ours):
            scenes.setdefault(scene if is_remote(scene) else os.path.realpath(scene), scene)
    if not scenes:
        raise SceneError("No scene was given: name a raster file, or a folder of them")
    return [scene if is_remote(scene) else os.path.abspath(scene) for scene in scenes.values()]


def _expand(name: str, ours: set[str], may_be_list: bool = True) -> list[str]:
    path = Path(name)
    if is_remote(name):
        return [name]
    if path.is_dir():
        found = _without_companions(_walk(path), ours)
    elif may_be_list and path.is_file() and path.suffix.lower() in LISTS:
        found = [scene for line in _listed(path) for scene in _expand(line, ours, False)]
    elif not path.exists() and glob.escape(name) != name:
        matches = map(Path, glob.glob(name, recursive=True))
        found = _without_companions((f for match in matches for f in _walk(match)), ours)
    else:
        return [name]
    if not found:
        raise SceneError(f"Found no scenes in {name}: check the path")
    return found


def _listed(path: Path) -> list[str]:
    try:
        lines = [line.strip().strip('"') for line in path.read_text("utf-8-sig").splitlines()]
        if any("\0" in line for line in lines):
            raise UnicodeError("it is not UTF-8 text")
    except (OSError, UnicodeError) as error:
        raise SceneError(
            f"Cannot read the list {path} ({error_summary(error)}): "
            "save it as UTF-8, one scene a line"
        ) from error
    names = [line for line in lines if line and not line.startswith("#")]
    # A list is read from where it lies, unless only the current folder has the file.
    beside = [name if is_remote(name) else str(path.parent / name) for name in names]
    return [
        n if os.path.exists(n) and not os.path.exists(b) else b
        for n, b in zip(names, beside, strict=True)
    ]


def _walk(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
    for folder, subfolders, names in os.walk(path, onerror=_refuse_unreadable):
        subfolders[:] = [n for n in subfolders if not n.startswith(".") and n not in NOT_SCENES]
        yield from (Path(folder, name) for name in names)


def _refuse_unreadable(error: OSError) -> None:
    if not isinstance(error, NotADirectoryError):
        raise SceneError(f"Cannot list {error.filename} ({error.strerror}): check its permissions")


def _without_companions(files: Iterable[Path], ours: set[str]) -> list[str]:
    images = sorted(
        file
        for file in files
        if file.suffix.lower() in RASTERS | PICTURES
        and not file.name.startswith(".")
        and not COMPANION.search(file.stem)
        and os.path.realpath(file) not in ours
    )
    # A picture beside a raster of the same name shows that raster; a VRT among rasters lists them.
    real = [file for file in images if file.suffix.lower() in RASTERS - {".vrt"}]
    shown, folders = {file.with_suffix("") for file in real}, {file.parent for file in real}
    return [
        str(file)
        for file in images
        if not (file.suffix.lower() in PICTURES and file.with_suffix("") in shown)
        and not (file.suffix.lower() == ".vrt" and file.parent in folders)
    ]


def short_names(paths: Sequence[str]) -> dict[str, str]:
    """Each file's name, with only as much of its path as tells it from the others.

    >>> list(short_names(["/d/2021/a.tif", "/d/2023/a.tif", "/d/b.tif"]).values())
    ['2021/a.tif', '2023/a.tif', 'b.tif']
    """
    parts = {path: Path(redact_url(path)).parts for path in paths}
    names, unnamed, depth = {}, list(paths), 1
    while unnamed:
        sharing = defaultdict(list)
        for path in unnamed:
            sharing["/".join(parts[path][-depth:])].append(path)
        unnamed = []
        for name, alike in sharing.items():
            if len(alike) == 1:
                names[alike[0]] = name
            elif all(len(parts[path]) <= depth for path in alike):  # URLs, alike but for a query
                names |= {path: f"{name} ({n})" for n, path in enumerate(alike, start=1)}
            else:
                unnamed += alike
        depth += 1
    return {path: names[path] for path in paths}
