"""Scanning one region: the same code on one machine and on many."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from aerofield.boxes import Bools
from aerofield.detection.cues import cued_tiles
from aerofield.detection.loupe import Loupe
from aerofield.detection.regions import Region, margin
from aerofield.detection.settings import Settings
from aerofield.detection.tiles import Patch, TileFields
from aerofield.errors import SceneError
from aerofield.models.spec import ModelSpec, Pass
from aerofield.rfa.ellipses import Ellipses
from aerofield.rfa.fitting import make_fitter
from aerofield.runtime.base import Runtime
from aerofield.tiling.grid import PixelBounds
from aerofield.tiling.mosaic import Cells, spray
from aerofield.tiling.reader import Footprints

BAND_TILES = 3
FAINTEST_TWIN = 0.5
"""Peaks down to this share of their threshold may yet be lifted by the loupe, or shape a twin."""


@dataclass(frozen=True)
class RegionResult:
    """What one region holds."""

    ellipses: Ellipses = field(default_factory=Ellipses.none)
    footprints: Footprints = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    """Why a source could not be read, by its path."""
    fields: dict[int, Cells] = field(default_factory=dict)
    """The mosaic, if it was asked for, by the canvas pixels in a cell's side."""


class Detector:
    def __init__(
        self,
        spec: ModelSpec,
        runtime: Runtime,
        settings: Settings,
        cores: int,
        loupe: Loupe | None = None,
    ) -> None:
        self.spec, self.settings, self._loupe = spec, settings, loupe
        rfa, layout = settings.chosen_rfa(spec), spec.layout
        self._fitters = {s: make_fitter(rfa, layout, s, spec.sharpening) for s in layout.strides}
        self.tiles = TileFields(spec, runtime, settings.floor(spec), cores)
        faintest = FAINTEST_TWIN * settings.peak_thresholds(spec)
        self._peak_thresholds = np.maximum(faintest, settings.floor(spec))

    def close(self) -> None:
        self.tiles.close()

    def scan(self, region: Region) -> RegionResult:
        """Scan a region; a source that cannot be read is reported, and the rest scanned without."""
        try:
            return self._scan(region)
        except SceneError as error:
            paths = [source.path for source in region.canvas.sources]
            if error.path not in paths:
                raise
            rest = region.canvas.select_sources(
                [n for n, path in enumerate(paths) if path != error.path]
            )
            found = self.scan(replace(region, canvas=rest)) if rest.sources else RegionResult()
            return replace(found, failures=found.failures | {error.path: str(error)})

    def _scan(self, region: Region) -> RegionResult:
        scale, ellipses = region.scale, [Ellipses.none()]
        fields: dict[int, list[Cells]] = {}
        for band, patches in self._bands(region):
            fitted = [Ellipses.none()]
            for stride, coats in zip(
                self.spec.layout.strides, zip(*patches, strict=True), strict=False
            ):
                mosaic = spray(coats)
                owned = mosaic.inside(band, stride)
                may_peak = owned & (mosaic.values >= self._peak_thresholds[mosaic.channels])
                if may_peak.any():
                    fit = self._fitters[stride]
                    fitted.append(fit(mosaic, stride * scale.reduction, may_peak))
                if self.settings.keeps_fields:
                    owned &= self._is_shown(mosaic, stride, scale)
                    fields.setdefault(stride * scale.reduction, []).append(mosaic.take(owned))
            ellipses.append(self._reviewed(Ellipses.concat(fitted), region))
        is_finest = scale.reduction == 1
        return RegionResult(
            Ellipses.concat(ellipses),
            self.tiles.reader.footprints(region.canvas, region.owned) if is_finest else {},
            fields={side: Cells.concat(parts) for side, parts in fields.items()},
        )

    def _reviewed(self, found: Ellipses, region: Region) -> Ellipses:
        """A band at a time, while its pixels are cached."""
        found = found[region.scale.in_length_range(found.lengths)]
        return self._loupe.review(found, region, self.tiles.reader) if self._loupe else found

    def _is_shown(self, mosaic: Cells, stride: int, scale: Pass) -> Bools:
        """The cells of the objects that this pass answers for; lacking votes, the finest's all."""
        if not self.spec.layout.has_edges:
            return np.full(len(mosaic.rows), scale.reduction == 1)
        return scale.in_length_range(Ellipses.voted_by(mosaic, stride * scale.reduction).lengths)

    def _bands(self, region: Region) -> Iterator[tuple[PixelBounds, list[Patch]]]:
        """The region in bands, each with the patches that complete its mosaic and its margin."""
        owned, grid, reach = region.owned, region.grid, margin(self.spec, self.settings)
        tiles = region.canvas.filter_nonempty(
            grid.tiles(owned.padded(reach)), region.scale.reduction
        )
        if tiles and region.scale.cue:
            tiles = cued_tiles(tiles, region, region.scale.cue, self.spec.layout, self.tiles)
        arriving = zip(tiles, self.tiles.patches(region, tiles), strict=True)
        inner = [y for y in grid.cuts(0, BAND_TILES) if owned.top < y < owned.bottom]
        held: dict[PixelBounds, Patch] = {}
        for top, bottom in pairwise([owned.top, *inner, owned.bottom]):
            band = owned._replace(top=top, bottom=bottom)
            needed = sorted(
                {*grid.tiles(band.padded(reach))} & {*tiles}, key=lambda t: (t.top, t.left)
            )
            while needed and needed[-1] not in held:
                held.update([next(arriving)])
            held = {tile: held[tile] for tile in needed}
            yield band, [patch for patch in held.values() if patch]
