"""The choices that shape a scan's result."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from aerofield.boxes import Floats
from aerofield.detection.selection import MinScore, find_class, parse_min_score
from aerofield.errors import OptionError, option
from aerofield.models.limits import MAX_ENLARGEMENT
from aerofield.models.spec import DEFAULT_THRESHOLD, ModelSpec
from aerofield.rfa import Rfa, parse_rfa
from aerofield.tiling.canvas import Canvas, plan_canvas
from aerofield.tiling.raster.gdal import redact_url
from aerofield.tiling.raster.source import ReadOptions, Source

LEAST_SCORE = 0.01
"""Below this nearly every cell is alive, and nothing found is worth having."""
MAX_TILE = 4096
MAX_RESOLUTION = 1000
CELL = 16
"""The coarsest field's stride."""
FLOOR_FRACTION = 0.33
"""RFA uses a peak's cells down to about this fraction of its height, so lower ones can go."""
FLOOR_RANGE = (0.03, 0.15)
"""Lower, and too much empty land stays alive; higher, and faint objects lose their outskirts."""


@dataclass(frozen=True)
class Settings:
    """The validated options that can change what a scan finds. Sizes are in pixels."""

    min_score: MinScore | None = None
    reading: ReadOptions = field(default_factory=ReadOptions)
    tile: int = 416
    overlap: int = 16
    region_tiles: int = 18
    """A region's side. It changes how the work is divided, never the result."""
    keeps_fields: bool = False
    rfa: str | None = None
    """A fitter and its switches, in place of the model's."""
    resolution: float | None = None
    """The pixel size in metres to scan at, in place of the model's range."""

    def __post_init__(self) -> None:
        if self.min_score is not None:
            object.__setattr__(self, "min_score", parse_min_score(self.min_score))
        if self.resolution is not None and not 0 < self.resolution <= MAX_RESOLUTION:
            raise OptionError(
                f"{option('resolution')} is a pixel size in metres: give one such as 0.25"
            )
        if self.tile % 32 or not 64 <= self.tile <= MAX_TILE:
            raise OptionError(
                f"{option('tile')} must be a multiple of 32 from 64 to {MAX_TILE}, such as 416"
            )
        if not 0 <= self.overlap <= self.tile // 2:
            raise OptionError(
                f"{option('overlap')} must be from 0 to half a tile, {self.tile // 2}"
            )
        if self.region_tiles < 1:
            raise OptionError("A region must be at least one tile wide")
        if self.rfa is not None:
            object.__setattr__(self, "rfa", str(parse_rfa(self.rfa)))
        # Tiles must start on whole cells of the coarsest field.
        object.__setattr__(self, "overlap", math.ceil(self.overlap / CELL) * CELL)

    def chosen_rfa(self, spec: ModelSpec) -> Rfa:
        """Return the fitter that was asked for, or else the model's."""
        return parse_rfa(self.rfa or spec.rfa, spec.layout)

    def plan_canvas(self, sources: Sequence[Source], spec: ModelSpec) -> Canvas:
        """Lay a grid over scenes, at the resolution asked for or else at the model's own."""
        if self.resolution is None:
            return plan_canvas(sources, spec.gsd_range, spec.max_enlargement)
        name, gsd = redact_url(sources[0].path), sources[0].gsd
        if gsd is None:
            raise OptionError(
                f"{option('resolution')} needs the pixel size of {name}: give {option('gsd')} too"
            )
        if gsd > MAX_ENLARGEMENT * self.resolution:
            raise OptionError(
                f"{option('resolution', self.resolution)} would enlarge {name} more than "
                f"{MAX_ENLARGEMENT} times: give {gsd / MAX_ENLARGEMENT:.2g} or more"
            )
        return plan_canvas(sources, (self.resolution, self.resolution), math.inf)

    def thresholds(self, spec: ModelSpec) -> Floats:
        """Return the least calibrated score that is reported, per class."""
        by_name = spec.thresholds
        if isinstance(self.min_score, Mapping):
            by_name = by_name | {find_class(name, spec): v for name, v in self.min_score.items()}
        elif self.min_score is not None:
            by_name = dict.fromkeys(spec.layout.names, float(self.min_score))
        scores = [by_name.get(name, DEFAULT_THRESHOLD) for name in spec.layout.names]
        return np.maximum(scores, LEAST_SCORE)

    def peak_thresholds(self, spec: ModelSpec) -> Floats:
        """Return, per class, the height of the lowest peak that could be reported on its own."""
        return np.maximum(spec.score_calibration.undo(self.thresholds(spec)), LEAST_SCORE)

    def floor(self, spec: ModelSpec) -> float:
        """Return the height under which a cell of the Center Field is taken for zero."""
        lowest_peak = self.peak_thresholds(spec).min()
        low, high = FLOOR_RANGE
        # The floor stays under the lowest peak, however low that is.
        return float(np.clip(FLOOR_FRACTION * lowest_peak, min(0.8 * lowest_peak, low), high))
