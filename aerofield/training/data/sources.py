"""The data that a run was given. Importing this needs no GDAL."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aerofield.datasets.inputs import LabelSource, label_paths
from aerofield.training.data.shards import SHARD_PATTERN

if TYPE_CHECKING:
    from aerofield.tiling.aoi import AoiLike


@dataclass(frozen=True)
class DataSources:
    """The arguments of :func:`aerofield.train` that say what the data is."""

    data: list[str]
    labels: "LabelSource | None" = None
    class_column: str | None = None
    heading_column: str | None = None
    aoi: "AoiLike | None" = None
    reading: dict[str, Any] = field(default_factory=dict)
    """How the imagery is read, as keywords of a scan: ``bands``, ``stretch`` and so on."""

    @property
    def files(self) -> list[object]:
        """What was named, and so must not be overwritten."""
        return [*self.data, *label_paths(self.labels), self.aoi]

    @property
    def packed(self) -> Path | None:
        """The folder, if the data is one folder of shards."""
        folder = Path(self.data[0])
        is_alone = len(self.data) == 1 and self.labels is None
        return folder if is_alone and any(folder.glob(SHARD_PATTERN)) else None
