"""Everything that a caller may ask of a scan. The command's options have the same names."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aerofield.detection.settings import Settings
from aerofield.errors import OptionError
from aerofield.tiling.raster.source import ReadOptions


@dataclass(frozen=True, kw_only=True)
class ScanOptions:
    model: str | Path = "default"
    min_score: float | None = None
    classes: str | Sequence[str] | None = None
    bands: Sequence[int] | None = None
    stretch: Sequence[float] | None = None
    gsd: float | None = None
    aoi: Any = None
    """A vector file, a GeoDataFrame or a GeoSeries."""
    fields: str | Path | None = None
    preview: str | Path | None = None
    tile: int = Settings.tile
    overlap: int = Settings.overlap
    region_tiles: int = Settings.region_tiles
    rfa: str | None = None
    """A fitter and its switches, such as ``"ellipse,ransac"``, in place of the model's."""
    device: str = "auto"
    precision: str | None = None
    each: bool = False
    mosaic: bool = False
    workers: int | None = None
    scheduler: str | None = None
    client: Any = None
    """A dask ``Client``."""
    overwrite: bool = False
    progress: bool = False

    def __post_init__(self) -> None:
        if self.each and self.mosaic:
            raise OptionError("--each and --mosaic are opposites: give one")
        if sum(choice is not None for choice in (self.workers, self.scheduler, self.client)) > 1:
            raise OptionError("--workers starts a cluster and --scheduler joins one: give only one")
        if self.workers is not None and self.workers < 1:
            raise OptionError("--workers must be 1 or more")

    def settings(self) -> Settings:
        return Settings(
            min_score=self.min_score,
            reading=ReadOptions.of(self.bands, self.stretch, self.gsd),
            tile=self.tile,
            overlap=self.overlap,
            region_tiles=self.region_tiles,
            keeps_fields=self.fields is not None,
            rfa=self.rfa,
        )
