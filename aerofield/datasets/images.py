"""The images that labels lie on, and finding the one that a label file means."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from aerofield.boxes import Floats
from aerofield.datasets.splits import UNSPLIT, are_apart, split_of
from aerofield.errors import DatasetError
from aerofield.tiling.raster.gdal import is_remote
from aerofield.tiling.raster.inputs import find_scenes
from aerofield.tiling.raster.source import ReadOptions, Source, describe

IMAGE_SUFFIXES = {
    ".tif", ".tiff", ".png", ".jpg", ".jpeg", ".jp2", ".bmp", ".webp", ".vrt", ".img", ".mrf",
}  # fmt: skip
LABEL_FOLDER = re.compile(r"labels?|labeltxt.*|annotations?|anns?|annfiles", re.I)
IMAGE_FOLDER = re.compile(r"images?|imgs?|jpegimages", re.I)
UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")
"""Label Studio puts this before the name of a file that is uploaded."""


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
    return read_header(image).shape


def metric_axes(source: Source) -> Floats | None:
    """Return a pixel's axes (2, 2) in metres; None if its size is unknown."""
    return source.pixel_axes if source.gsd else None


class ImageIndex:
    """Finds images by the names that label files know them by.

    Data sets are moved and converted, and their paths stay as written. So an image is known by its
    stem, in any letter case. Of several, it is the one whose folders are named most alike.
    """

    def __init__(self, images: Iterable[Path], root: Path) -> None:
        self.images, self.root = list(dict.fromkeys(images)), root
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        self._by_place: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        for image in self.images:
            self._by_stem[_key(image.stem)].append(image)
            self._by_place[*self._place(self.folders(image)), _key(image.stem)].append(image)

    def has_stem(self, stem: str) -> bool:
        """Say whether any image has this stem."""
        return self._known_key(stem) is not None

    def folders(self, path: Path) -> tuple[str, ...]:
        """Return the folders between the root and a file; or its last two, if it lies outside."""
        depth = len(self.root.parts)
        return path.parts[depth:-1] if path.parts[:depth] == self.root.parts else path.parts[-3:-1]

    def distance(self, image: Path, file: Path) -> int:
        """Count the folder names that an image and a label file do not share."""
        return len({*self._place(self.folders(image))} ^ {*self._place(self.folders(file))})

    def find(self, name: str, file: Path, split: str = UNSPLIT) -> Path | None:
        """Return the image that ``file`` calls ``name``: a path, a file name or a stem.

        It is never one in the folder of a split other than ``split``, or than the one in ``name``.
        """
        stated = PurePosixPath(name.strip().replace("\\", "/"))
        has_suffix = stated.suffix.lower() in IMAGE_SUFFIXES
        key = self._known_key(stated.stem if has_suffix else stated.name)
        if key is None:
            return None
        split = split_of(stated.parts[-3:-1]) or split
        place = self._place([*self.folders(file), *stated.parts[:-1]])
        candidates = [
            image
            for image in self._by_place.get((*place, key)) or self._by_stem[key]
            if not are_apart(split, split_of(self.folders(image)))
        ]

        def rank(image: Path) -> tuple[int, bool, int, bool]:
            names = zip(stated.parts[-2::-1], image.parts[-2::-1], strict=False)
            shared_tail = [a.lower() == b.lower() for a, b in names] + [False]
            return (
                -shared_tail.index(False),
                split_of(self.folders(image)) != split,
                self.distance(image, file),
                image.name != stated.name,
            )

        if len(candidates) > 1:
            candidates.sort(key=rank)
            if rank(candidates[0]) == rank(candidates[1]):
                raise DatasetError(
                    f"{candidates[0]} and {candidates[1]} have the same name, so {file} could "
                    "mean either: rename or remove one"
                )
        return candidates[0] if candidates else None

    def _known_key(self, stem: str) -> str | None:
        keys = _key(stem), UPLOAD_PREFIX.sub("", _key(stem))
        return next((key for key in keys if key in self._by_stem), None)

    @staticmethod
    def _place(folders: Sequence[str]) -> list[str]:
        """The folders' names, but for those that only tell images from labels."""
        return [
            name.lower()
            for name in folders
            if not (LABEL_FOLDER.fullmatch(name) or IMAGE_FOLDER.fullmatch(name))
        ]


def _key(stem: str) -> str:
    return stem.lower().replace(" ", "_")
