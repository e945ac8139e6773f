"""Which of a scene's bands are red, green and blue."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from rasterio.enums import ColorInterp
from rasterio.io import DatasetReader

from aerofield.errors import SceneError, option

COLOURS = ("red", "green", "blue")
NOT_VISIBLE = {"edge", "infra", "near", "coastal", "deep", "ultra"}


@dataclass(frozen=True, slots=True)
class Bands:
    """The bands that are read, counted from 1, and why."""

    indexes: tuple[int, ...]
    """Three bands, or one for grey and for a palette."""
    reason: str
    palette: tuple[tuple[int, ...], ...] | None = None
    alpha: int | None = None
    """A band that is tagged alpha. It may yet prove to be infrared."""

    def look_up(self, entries: NDArray[np.integer]) -> NDArray[np.uint8]:
        """Convert a band (rows, cols) of the palette's entries to RGB (rows, cols, 3)."""
        return np.array(self.palette, np.uint8)[:, :3].take(entries, axis=0, mode="clip")

    def __str__(self) -> str:
        noun = "band" if len(self.indexes) == 1 else "bands"
        return f"{noun} {','.join(map(str, self.indexes))} ({self.reason})"


def choose_bands(dataset: DatasetReader, name: str, asked: tuple[int, ...] | None) -> Bands:
    """Choose the bands to read: those asked for, else by their names, tags or number."""
    tags = dict(zip(dataset.indexes, dataset.colorinterp, strict=True))
    if asked and max(asked) > dataset.count:
        raise SceneError(
            f"{name} has no band {max(asked)}: "
            f"give {option('bands')} numbers from 1 to {dataset.count}"
        )
    indexes, reason = (asked, "as asked") if asked else _guess(dataset, name, tags)
    if len(indexes) == 1 and tags[indexes[0]] == ColorInterp.palette:
        colours = dataset.colormap(indexes[0])
        return Bands(indexes, "palette", tuple(colours[entry] for entry in sorted(colours)))
    alphas = (
        band for band, tag in tags.items() if tag == ColorInterp.alpha and band not in indexes
    )
    return Bands(indexes, reason, alpha=next(alphas, None))


def _guess(
    dataset: DatasetReader, name: str, tags: dict[int, ColorInterp]
) -> tuple[tuple[int, ...], str]:
    # Names come first: writers tag the first three bands as RGB unless told not to.
    named = [_colour_in(description) for description in dataset.descriptions]
    tagged = [tag.name for tag in tags.values()]
    for colours, reason in ((named, "by their names"), (tagged, "by their colour tags")):
        if all(colour in colours for colour in COLOURS):
            return tuple(colours.index(colour) + 1 for colour in COLOURS), reason
    usable = tuple(band for band, tag in tags.items() if tag != ColorInterp.alpha) or (1,)
    if len(usable) < 3:
        return usable[:1], "grey"
    if len(usable) == 3 or (len(usable) == 4 and dataset.dtypes[0] == "uint8"):
        return usable[:3], "the usual order"
    example = "5,3,2 for WorldView" if len(usable) == 8 else "3,2,1 if they are blue, green, red"
    raise SceneError(
        f"{name} has {len(usable)} bands and does not say which are red, green and blue: "
        f"give {option('bands')}, such as {example}"
    )


def _colour_in(description: str | None) -> str | None:
    words = set(re.findall("[a-z]+", (description or "").lower()))
    found = [colour for colour in COLOURS if colour in words or words == {colour[0]}]
    return found[0] if len(found) == 1 and not words & NOT_VISIBLE else None
