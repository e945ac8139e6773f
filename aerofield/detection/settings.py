"""The choices that shape a scan's result."""

import math
from dataclasses import dataclass, field

import numpy as np

from aerofield.boxes import Floats
from aerofield.errors import OptionError
from aerofield.models.spec import DEFAULT_THRESHOLD, ModelSpec
from aerofield.rfa.choice import Rfa, parse_rfa
from aerofield.tiling.raster.source import ReadOptions

LEAST_SCORE = 0.01
"""Below this nearly every cell is alive, and nothing found is worth having."""
MAX_TILE = 4096
CELL = 16
"""The coarsest field's stride."""
FLOOR_FRACTION = 0.33
"""RFA uses a peak's cells down to about this fraction of its height, so lower ones can go."""
FLOOR_RANGE = (0.03, 0.15)
"""Lower, and too much empty land stays alive; higher, and faint objects lose their outskirts."""


@dataclass(frozen=True)
class Settings:
    """The validated options that can change what a scan finds. Sizes are in pixels."""

    min_score: float | None = None
    reading: ReadOptions = field(default_factory=ReadOptions)
    tile: int = 416
    overlap: int = 16
    region_tiles: int = 18
    """A region's side. It changes how the work is divided, never the result."""
    keeps_fields: bool = False
    rfa: str | None = None
    """A fitter and its switches, in place of the model's."""

    def __post_init__(self) -> None:
        if self.min_score is not None and not 0 <= self.min_score <= 1:
            raise OptionError(f"--min-score {self.min_score} is not a score: give 0 to 1")
        if self.tile % 32 or not 64 <= self.tile <= MAX_TILE:
            raise OptionError(f"--tile must be a multiple of 32 from 64 to {MAX_TILE}, such as 416")
        if not 0 <= self.overlap <= self.tile // 2:
            raise OptionError(f"--overlap must be from 0 to half a tile, {self.tile // 2}")
        if self.region_tiles < 1:
            raise OptionError("A region must be at least one tile wide")
        if self.rfa is not None:
            object.__setattr__(self, "rfa", str(parse_rfa(self.rfa)))
        # Tiles must start on whole cells of the coarsest field.
        object.__setattr__(self, "overlap", math.ceil(self.overlap / CELL) * CELL)

    def chosen_rfa(self, spec: ModelSpec) -> Rfa:
        """Return the fitter that was asked for, or else the model's."""
        return parse_rfa(self.rfa or spec.rfa, spec.layout)

    def thresholds(self, spec: ModelSpec) -> Floats:
        """Return the least calibrated score that is reported, per class."""
        if self.min_score is not None:
            return np.full(len(spec.layout.classes), max(self.min_score, LEAST_SCORE))
        return np.array(
            [spec.thresholds.get(name, DEFAULT_THRESHOLD) for name in spec.layout.names]
        )

    def peak_thresholds(self, spec: ModelSpec) -> Floats:
        """Return, per class, the height of the lowest peak that could be reported on its own."""
        return np.maximum(spec.score_calibration.undo(self.thresholds(spec)), LEAST_SCORE)

    def floor(self, spec: ModelSpec) -> float:
        """Return the height under which a cell of the Center Field is taken for zero."""
        lowest_peak = self.peak_thresholds(spec).min()
        low, high = FLOOR_RANGE
        # The floor stays under the lowest peak, however low that is.
        return float(np.clip(FLOOR_FRACTION * lowest_peak, min(0.8 * lowest_peak, low), high))
