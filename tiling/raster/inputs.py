"""From what a user names (files, folders, globs, archives, lists, URLs) to scenes and names."""

import glob
import os
import re
import tarfile
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from aerofield.errors import SceneError, error_summary
from aerofield.folders import is_clutter, walk_files
from aerofield.tiling.raster.companions import PICTURES, Header, find_companions, read_header
from aerofield.tiling.raster.gdal import forget_urls, is_remote, redact_url

RASTERS = {
    ".tif", ".tiff", ".jp2", ".j2k", ".jpx", ".img", ".ntf", ".nitf", ".ecw", ".sid", ".vrt",
    ".bil", ".bip", ".bsq", ".ers", ".pix", ".mbtiles", ".gpkg",
}  # fmt: skip
IMAGES = RASTERS | PICTURES
ARCHIVES = {".zip": "/vsizip/", ".tar": "/vsitar/", ".tgz": "/vsitar/", ".tar.gz": "/vsitar/"}
LISTS = {".txt", ".lst", ".list"}
MAX_IMAGES_IN_A_FILE = 1000
MAX_NAMES_LISTED = 5
NUMBERED_IMAGE = re.compile(r"(?:GTIFF_DIR|NITF_IM):(\d+):(.*)")


@dataclass(frozen=True)
class SceneSearch:
    """The scenes among what a user named."""

    scenes: list[str] = field(default_factory=list)
    passed_over: dict[str, str] = field(default_factory=dict)
    """Why each of the other rasters is not taken for imagery, by its path."""

    def notes(self) -> list[str]:
        """List what was passed over, in a line for each reason."""
        by_reason = defaultdict(list)
        for path, name in short_names(list(self.passed_over)).items():
            by_reason[self.passed_over[path]].append(name)
        lines = []
        for reason, names in by_reason.items():
            more = len(names) - MAX_NAMES_LISTED
            listed = ", ".join(names[:MAX_NAMES_LISTED]) + (
                f" and {more:,} more" if more > 0 else ""
            )
            lines.append(f"Passed over {listed} ({reason})")
        return lines


def search_scenes(named: Iterable[str]) -> SceneSearch:
    """Find each scene once, in a fixed order. A file that is named outright is always one.

    Raises:
        SceneError: A folder, glob, archive or list holds none.
    """
    forget_urls()  # an earlier job in this process may have seen another version, or a 404
    scenes: dict[str, str] = {}
    passed_over: dict[str, str] = {}
    for name in named:
        found = _search(name)
        passed_over |= found.passed_over
        for scene in found.scenes:
            scenes.setdefault(scene if is_remote(scene) else os.path.realpath(scene), scene)
    if not scenes:
        raise SceneError("No scene was given: name a raster file, or a folder of them")
    taken = set(scenes.values())
    return SceneSearch(
        list(scenes.values()), {p: why for p, why in passed_over.items() if p not in taken}
    )


def find_scenes(named: Iterable[str]) -> list[str]:
    """List the scenes that :func:`search_scenes` finds."""
    return search_scenes(named).scenes


def _search(name: str, may_be_list: bool = True) -> SceneSearch:
    path = Path(name)
    if is_remote(name):
        return SceneSearch(_images_in(read_header(name)))
    if os.path.isdir(name):
        found = _choose(walk_files(path))
    elif os.path.isfile(name) and _archive_prefix(name):
        found = _choose([path])
    elif may_be_list and os.path.isfile(name) and path.suffix.lower() in LISTS:
        parts = [_search(line, may_be_list=False) for line in _listed(path)]
        reasons = {path: why for part in parts for path, why in part.passed_over.items()}
        found = SceneSearch([scene for part in parts for scene in part.scenes], reasons)
    elif not os.path.exists(name) and glob.escape(name) != name:
        matches = map(Path, glob.glob(name, recursive=True))
        found = _choose(f for m in matches for f in (walk_files(m) if m.is_dir() else [m]))
    else:
        return SceneSearch(_images_in(read_header(os.path.abspath(name))))
    if not found.scenes and found.passed_over:
        raise SceneError(
            f"Found no scenes in {redact_url(name)}. {found.notes()[0]}: "
            "to scan such a file anyway, name it"
        )
    if not found.scenes:
        raise SceneError(f"Found no scenes in {redact_url(name)}: check the path")
    return found


def _choose(files: Iterable[Path]) -> SceneSearch:
    """The imagery among files, and in those of them that are archives."""
    paths = [os.path.abspath(file) for file in sorted(set(files)) if not is_clutter(file.name)]
    images = [path for path in paths if Path(path).suffix.lower() in IMAGES]
    unpacked = {(Path(path).name, os.path.getsize(path)) for path in images if os.path.isfile(path)}
    passed_over = {}
    for archive in filter(_archive_prefix, paths):
        for member, size in _members(archive).items():
            if (PurePosixPath(member).name, size) in unpacked:
                passed_over[member] = "in an archive that has been unpacked"
            else:
                images.append(member)
    headers = [header for header in map(read_header, images) if not _is_vector(header)]
    passed_over |= find_companions(headers)
    scenes = [image for h in headers if h.path not in passed_over for image in _images_in(h)]
    return SceneSearch(scenes, passed_over)


def _is_vector(header: Header) -> bool:
    return header.path.lower().endswith(".gpkg") and header.kind is None and not header.images


def _archive_prefix(path: str) -> str | None:
    return next((prefix for end, prefix in ARCHIVES.items() if path.lower().endswith(end)), None)


def _members(archive: str) -> dict[str, int]:
    """The size of each image in an archive, by GDAL's path to it."""
    try:
        if archive.lower().endswith(".zip"):
            with zipfile.ZipFile(archive) as zipped:
                sizes = {member.filename: member.file_size for member in zipped.infolist()}
        else:
            with tarfile.open(archive) as tar:
                sizes = {member.name: member.size for member in tar}
    except (OSError, EOFError, ValueError, zipfile.BadZipFile, tarfile.TarError):
        return {archive: -1}  # as a scene, so that it fails like any damaged file
    members = {PurePosixPath(name.replace("\\", "/")): size for name, size in sizes.items()}
    return {
        f"{_archive_prefix(archive)}{archive}/{member}": size
        for member, size in sorted(members.items())
        if member.suffix.lower() in IMAGES and not any(map(is_clutter, member.parts))
    }


def _images_in(header: Header) -> list[str]:
    """The scenes in one file: the pages of a TIFF, a NITF's segments, a GeoPackage's tables."""
    if len(header.images) < 2:
        return [header.path]
    if len(header.images) > MAX_IMAGES_IN_A_FILE:
        raise SceneError(
            f"{redact_url(header.path)} holds over {MAX_IMAGES_IN_A_FILE:,} images: split it"
        )
    pages = [read_header(image) for image in header.images]
    if header.kind is not None:  # its own name opens the first, and with its sidecars
        pages[0] = header
    companions = find_companions(pages)
    return [
        page.path
        for page in pages
        if page.path not in companions and not _is_reduced_copy(page, pages[0])
    ] or [header.path]


def _is_reduced_copy(page: Header, first: Header) -> bool:
    """A level of a pyramid, or a thumbnail, that its writer did not flag as one."""
    if page.bounds is not None or not 0 < page.pixels < first.pixels / 3:
        return False
    return abs(page.shape[0] - first.shape[0] * page.shape[1] / first.shape[1]) <= 2


def _listed(path: Path) -> list[str]:
    try:
        lines = [line.strip().strip('"') for line in path.read_text("utf-8-sig").splitlines()]
        if any("\0" in line for line in lines):
            raise UnicodeError("it is not UTF-8 text")
    except (OSError, UnicodeError) as error:
        raise SceneError(
            f"Cannot read the list {redact_url(str(path))} ({error_summary(error)}): "
            "save it as UTF-8, one scene a line"
        ) from error
    names = [line for line in lines if line and not line.startswith("#")]
    # A list is read from where it lies, unless only the current folder has the file.
    beside = [name if is_remote(name) else str(path.parent / name) for name in names]
    return [
        n if os.path.exists(n) and not os.path.exists(b) else b
        for n, b in zip(names, beside, strict=True)
    ]


def short_names(paths: Sequence[str]) -> dict[str, str]:
    """Name each scene by its file, with only as much of its path as tells it apart.

    >>> list(short_names(["/d/2021/a.tif", "/d/2023/a.tif", "/d/b.tif"]).values())
    ['2021/a.tif', '2023/a.tif', 'b.tif']
    """
    parts = {path: Path(NUMBERED_IMAGE.sub(r"\2:\1", redact_url(path))).parts for path in paths}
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
