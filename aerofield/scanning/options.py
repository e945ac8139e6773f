"""Everything that a caller may ask of a scan."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING

from aerofield.detection.selection import MinScore
from aerofield.detection.settings import Settings
from aerofield.errors import OptionError, checks_keywords, option
from aerofield.models.modelfile import Model, load_model
from aerofield.tiling.raster.source import ReadOptions

if TYPE_CHECKING:
    from distributed import Client
    from pyproj import CRS

    from aerofield.tiling.aoi import AoiLike

PATH = (str, os.PathLike)
KINDS: dict[str, tuple[type | tuple[type, ...], str]] = {
    "model": ((*PATH, Model), "a model's name, its file, or what load_model returned"),
    "resolution": (Real, "a number"),
    "classes": (Iterable, "class names"),
    "fields": (PATH, "a file's name"),
    "preview": (PATH, "a file's name"),
    "tile": (Integral, "a whole number"),
    "overlap": (Integral, "a whole number"),
    "region_tiles": (Integral, "a whole number"),
    "rfa": (str, "a fitter's name"),
    "device": (str, "a device's name"),
    "workers": (Integral, "a whole number"),
    "scheduler": (str, "an address"),
}
"""The types of the options that are not checked where they are read, and their names in words."""


@dataclass(frozen=True, kw_only=True)
class ScanOptions:
    """The options of a scan, as one value. Each is the keyword of :func:`scan` of the same name."""

    model: str | Path | Model = "default"
    min_score: MinScore | None = None
    classes: str | Sequence[str] | None = None
    bands: str | Sequence[int] | None = None
    stretch: str | Sequence[float] | None = None
    gsd: float | None = None
    resolution: float | None = None
    crs: "str | int | CRS | None" = None
    nodata: float | None = None
    aoi: "AoiLike | None" = None
    fields: str | Path | None = None
    preview: str | Path | None = None
    tile: int = Settings.tile
    overlap: int = Settings.overlap
    region_tiles: int = Settings.region_tiles
    rfa: str | None = None
    device: str = "auto"
    precision: str | None = None
    each: bool = False
    mosaic: bool = False
    workers: int | None = None
    scheduler: str | None = None
    client: "Client | None" = None
    overwrite: bool = False
    progress: bool = False

    def __post_init__(self) -> None:
        for name, (kind, in_words) in KINDS.items():
            value = getattr(self, name)
            is_unset = value is None and getattr(ScanOptions, name) is None
            if not (is_unset or isinstance(value, kind)):
                raise OptionError(f"{option(name)} takes {in_words}, not {value!r}")
        if self.client is not None and not hasattr(self.client, "register_plugin"):
            raise OptionError(f"{option('client')} takes a dask Client, such as Client(cluster)")
        if self.each and self.mosaic:
            both = f"{option('each', True)} and {option('mosaic', True)}"
            raise OptionError(f"{both} are opposites: give one")
        clusters = [n for n in ("workers", "scheduler", "client") if getattr(self, n) is not None]
        if len(clusters) > 1:
            both = " and ".join(map(option, clusters))
            raise OptionError(f"{both} each choose a cluster: give only one")
        if self.workers is not None and self.workers < 1:
            raise OptionError(f"{option('workers')} must be 1 or more")
        self.settings()  # which checks the rest

    @property
    def uses_cluster(self) -> bool:
        """Whether the regions go to dask."""
        return any(choice is not None for choice in (self.workers, self.scheduler, self.client))

    def load_model(self) -> Model:
        """Return the model, reading its file if it is not already loaded."""
        model = self.model if isinstance(self.model, Model) else load_model(self.model)
        return replace(model, spec=model.spec.at_resolution(self.resolution))

    def settings(self) -> Settings:
        """Return the options that the detector needs."""
        return Settings(
            min_score=self.min_score,
            reading=ReadOptions.of(self.bands, self.stretch, self.gsd, self.crs, self.nodata),
            tile=self.tile,
            overlap=self.overlap,
            region_tiles=self.region_tiles,
            keeps_fields=self.fields is not None,
            rfa=self.rfa,
            resolution=self.resolution,
        )


ScanOptions.__init__ = checks_keywords(ScanOptions.__init__)  # type: ignore[method-assign]
