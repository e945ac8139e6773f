"""What every reader of a label format takes and gives."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np

from aerofield.datasets.files import finite_numbers
from aerofield.datasets.images import ImageIndex
from aerofield.errors import DatasetError
from aerofield.folders import list_folder
from aerofield.labels import Flag, Metric, upright_corners

MAX_NAME_LENGTH = 200

Parsed = TypeVar("Parsed")


@dataclass
class ImageLabels:
    """What one label file says of one image. Coordinates are pixels of the image as displayed."""

    file: Path
    image: str = ""
    """The image's name or path, as the file states it."""
    size: tuple[float, float] | None = None
    """The width and height that the labelling tool saw, if stated."""
    is_normalised: bool = False
    """Coordinates are fractions of the image's width and height."""
    metric: Metric = Metric.DOTA
    gsd: float | None = None
    labelled_classes: frozenset[str] | None = None
    upright: bool | None = None
    """Whether the boxes are only bounds; None if their shapes have to tell."""
    is_own: bool = False
    """aerofield wrote it, so the order of its corners can be trusted."""
    unnamed: bool = False
    """The file names no class."""
    names: list[str] = field(default_factory=list)
    corners: list[list[float]] = field(default_factory=list)
    """For each object x1, y1, ... x4, y4."""
    flags: list[int] = field(default_factory=list)
    has_heading: list[bool] = field(default_factory=list)
    outlines: dict[int, list[float]] = field(default_factory=dict)
    """By row, x1, y1, x2, y2 ... of the objects whose box is the least rectangle round these."""
    coco_rows: list[list[float]] = field(default_factory=list)
    """For COCO's metric, each object's left, top, right, bottom, area and iscrowd."""

    def add_quad(
        self, name: object, corners: Iterable[Any], flag: int = 0, has_heading: bool = False
    ) -> None:
        """Add an object by its four corners. Every ``add_`` raises ValueError for a bad number."""
        text = "" if name is None else str(name).encode(errors="replace").decode().strip()
        if len(text) > MAX_NAME_LENGTH:
            raise DatasetError(
                f"{self.file} has a class name of over {MAX_NAME_LENGTH} characters: shorten it"
            )
        self.corners.append(finite_numbers(corners, 8))
        self.names.append(text)
        self.flags.append(flag)
        self.has_heading.append(has_heading)

    def add_box(self, name: object, bounds: Iterable[Any], degrees: Any = 0, flag: int = 0) -> None:
        """Add a box by its left, top, right and bottom, turned clockwise about its centre."""
        corners = upright_corners(*finite_numbers(bounds, 4))
        if turn := finite_numbers([degrees])[0] % 360:
            points = np.array(corners).view(complex)
            turned = points.mean() + (points - points.mean()) * np.exp(1j * np.radians(turn))
            corners = turned.view(float).tolist()
        self.add_quad(name, corners, flag)

    def add_centred(
        self, name: object, box: Iterable[Any], degrees: Any = 0, flag: int = 0
    ) -> None:
        """Add a box by its centre's x and y, its width and its height."""
        x, y, width, height = finite_numbers(box, 4)
        bounds = x - width / 2, y - height / 2, x + width / 2, y + height / 2
        self.add_box(name, bounds, degrees, flag)

    def add_outline(self, name: object, points: Iterable[Any], flag: int = 0) -> None:
        """Add an object by x1, y1, x2, y2 ... of its outline."""
        numbers = finite_numbers(points)
        if len(numbers) % 2:
            raise ValueError(numbers)
        x, y = numbers[::2], numbers[1::2]
        self.add_box(name, (min(x), min(y), max(x), max(y)), flag=flag)
        self.outlines[len(self.names) - 1] = numbers

    def add_line(self, name: object, points: Iterable[Any], flag: int = 0) -> None:
        """Add a closed line as an outline. An open one has no area, and is counted as a fault."""
        numbers = finite_numbers(points)
        is_closed = numbers[:2] == numbers[-2:]
        self.add_outline(name, numbers if is_closed else numbers[:2] + numbers[-2:], flag)

    def add_point(self, name: object, point: Iterable[Any], flag: int = 0) -> None:
        """Add an object by x and y of a point on it."""
        self.add_quad(name, finite_numbers(point, 2) * 4, flag)


@dataclass
class Context:
    """What a reader may need beside its file. It lasts for one reading of a data set."""

    index: ImageIndex
    class_file: Path | None = None
    """The ``data.yaml`` that describes the data set."""
    class_column: str | None = None
    notes: dict[str, None] = field(default_factory=dict)
    """Choices that were made for the user, each to be printed once."""
    _cache: dict[tuple[object, Path], Any] = field(default_factory=dict)

    def parsed(self, parse: Callable[[Path], Parsed], path: Path) -> Parsed:
        """Return ``parse(path)``, which is called only once for all the files that need it."""
        if (parse, path) not in self._cache:
            self._cache[parse, path] = parse(path)
        return self._cache[parse, path]

    def nearest(self, folders: Sequence[Path], find: Callable[[Path], Parsed]) -> Parsed | None:
        """Return what ``find`` gives for the first of the folders for which it gives anything."""
        return next(filter(None, (self.parsed(find, folder) for folder in folders)), None)


class Format(Protocol):
    """A module that reads one format. To add one, list it in ``FORMATS``."""

    SUFFIX: str
    """Of its files, in lower case."""

    def recognises(self, head: str) -> bool:
        """Say whether a file that starts so is of this format."""

    def read(self, file: Path, context: Context) -> Iterable[ImageLabels]:
        """Read a file, and raise DatasetError for anything in it that is not understood."""


def files_by_name(folder: Path) -> dict[str, Path]:
    """List a folder by names in lower case; one that may not be listed holds nothing."""
    try:
        return {entry.name.lower(): entry for entry in list_folder(folder, DatasetError)}
    except DatasetError:
        return {}


def difficulty(value: object) -> Flag:
    """Turn a stated ``difficult`` into a flag."""
    return Flag.DIFFICULT if str(value).strip().lower() in ("1", "true") else Flag.ORDINARY


def stated_size(width: Any, height: Any) -> tuple[float, float] | None:
    """Return an image's size as a file states it; None if it does not."""
    try:
        width, height = finite_numbers([width, height])
    except (OverflowError, TypeError, ValueError):
        return None
    return width, height


def unknown_shape(where: str, kind: object) -> DatasetError:
    """Make the error for a shape that is no box, outline or point."""
    return DatasetError(
        f"{where} is a {str(kind)[:40]}, which is not read: draw a box, a polygon or a point"
    )
