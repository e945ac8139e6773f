"""Detection in one region: the same code on one machine and on many."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from aerofield.detection.cues import cued_tiles
from aerofield.detection.loupe import Loupe
from aerofield.detection.regions import Region, margin
from aerofield.detection.settings import Settings
from aerofield.detection.tiles import TileFields, TilePredictor, spray_tiles
from aerofield.errors import SceneError
from aerofield.models.spec import ModelSpec, Pass
from aerofield.rfa import make_fitter
from aerofield.rfa.ellipses import Ellipses
from aerofield.runtime.base import Runtime
from aerofield.tiling.grid import PixelBounds
from aerofield.tiling.mosaic import Cells
from aerofield.tiling.reader import Footprints

STRIP_TILES = 3
"""Rows of tiles that are sprayed and fitted together. It bounds the mosaic's memory."""
CANDIDATE_FRACTION = 0.5
"""Peaks down to this fraction of their threshold are fitted, since the loupe or a duplicate may
yet raise their scores."""


@dataclass(frozen=True)
class RegionResult:
    """The candidate objects of one region, before duplicates are merged."""

    ellipses: Ellipses = field(default_factory=Ellipses.none)
    """In the canvas's pixels."""
    footprints: Footprints = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    """Why a source could not be read, by its path."""
    fields: dict[int, Cells] = field(default_factory=dict)
    """The mosaic, if it was asked for, by the canvas pixels in a cell's side."""


class Detector:
    """Finds candidate objects in regions: read, predict, spray, fit (RFA), refine. Thread-safe."""

    def __init__(
        self,
        spec: ModelSpec,
        runtime: Runtime,
        settings: Settings,
        cores: int,
        loupe: Loupe | None = None,
    ) -> None:
        self.spec, self.settings, self._loupe = spec, settings, loupe
        rfa, layout, self._floor = settings.chosen_rfa(spec), spec.layout, settings.floor(spec)
        self._fitters = {s: make_fitter(rfa, layout, s, spec.sharpening) for s in layout.strides}
        self.tiles = TilePredictor(spec, runtime, self._floor, cores)

    def close(self) -> None:
        """Stop the threads, and close the imagery."""
        self.tiles.close()

    def scan(self, region: Region) -> RegionResult:
        """Detect in a region. A source that cannot be read is reported, and the rest scanned."""
        try:
            return self._scan(region)
        except SceneError as error:
            paths = [source.path for source in region.canvas.sources]
            if error.path not in paths:
                raise
            others = [number for number, path in enumerate(paths) if path != error.path]
            rest = replace(region, canvas=region.canvas.select_sources(others))
            result = self.scan(rest) if others else RegionResult()
            return replace(result, failures=result.failures | {error.path: str(error)})

    def _scan(self, region: Region) -> RegionResult:
        ellipses, fields = [Ellipses.none()], []
        tiles = self._select_tiles(region)
        predictions = self.tiles.predict(region, tiles)
        for strip, tile_fields in self._group_in_strips(region, tiles, predictions):
            mosaics = spray_tiles(tile_fields, self.spec.layout.strides)
            candidates = self._fit(mosaics, strip, region)
            ellipses.append(self._refine(candidates, region))
            fields.append(self._fields_to_keep(mosaics, strip, region.scale))
        return RegionResult(
            Ellipses.concat(ellipses), self._footprints(region), fields=_concat_fields(fields)
        )

    def _select_tiles(self, region: Region) -> list[PixelBounds]:
        """List the tiles that hold imagery, and the pass's cue if it has one, row by row."""
        bounds = region.owned.padded(margin(self.spec, self.settings))
        tiles = region.canvas.filter_nonempty(region.grid.tiles(bounds), region.scale.reduction)
        if tiles and region.scale.cue:
            return cued_tiles(tiles, region, region.scale.cue, self.spec.layout, self.tiles)
        return tiles

    def _group_in_strips(
        self, region: Region, tiles: list[PixelBounds], predictions: Iterator[TileFields]
    ) -> Iterator[tuple[PixelBounds, list[TileFields]]]:
        """Yield each strip of the region, with the fields that cover it and its margin."""
        owned, grid, reach = region.owned, region.grid, margin(self.spec, self.settings)
        arriving = zip(tiles, predictions, strict=True)
        borders = [y for y in grid.cuts(0, STRIP_TILES) if owned.top < y < owned.bottom]
        held: dict[PixelBounds, TileFields] = {}
        for top, bottom in pairwise([owned.top, *borders, owned.bottom]):
            strip = owned._replace(top=top, bottom=bottom)
            in_reach = set(grid.tiles(strip.padded(reach)))
            needed = [tile for tile in tiles if tile in in_reach]
            while needed and needed[-1] not in held:
                tile, fields = next(arriving)
                held[tile] = fields
            held = {tile: held[tile] for tile in needed}
            yield strip, list(held.values())

    def _fit(self, mosaics: dict[int, Cells], strip: PixelBounds, region: Region) -> Ellipses:
        """Fit an ellipse to each peak in the strip, and keep those of the pass's lengths."""
        thresholds = self.settings.peak_thresholds(self.spec.at_gsd(region.canvas.source_gsd))
        min_peaks = np.maximum(CANDIDATE_FRACTION * thresholds, self._floor)
        scale, parts = region.scale, [Ellipses.none()]
        for stride, mosaic in mosaics.items():
            is_high = mosaic.values >= min_peaks[mosaic.channels]
            may_peak = is_high & mosaic.inside(strip, stride)
            if may_peak.any():
                parts.append(self._fitters[stride](mosaic, stride * scale.reduction, may_peak))
        ellipses = Ellipses.concat(parts)
        return ellipses[scale.in_length_range(ellipses.lengths)]

    def _refine(self, candidates: Ellipses, region: Region) -> Ellipses:
        """Run the loupe, if there is one, while the strip's pixels are still cached."""
        if self._loupe is None:
            return candidates
        return self._loupe.refine(candidates, region, self.tiles.reader)

    def _fields_to_keep(
        self, mosaics: dict[int, Cells], strip: PixelBounds, scale: Pass
    ) -> dict[int, Cells]:
        """Select the cells for ``--fields``: those that vote for objects of the pass's lengths."""
        kept: dict[int, Cells] = {}
        if not self.settings.keeps_fields:
            return kept
        for stride, mosaic in mosaics.items():
            cell_size = stride * scale.reduction
            if self.spec.layout.has_edges:
                is_shown = scale.in_length_range(Ellipses.voted_by(mosaic, cell_size).lengths)
            else:  # with no votes, lengths are unknown
                is_shown = np.full(len(mosaic.rows), scale.reduction == 1)
            kept[cell_size] = mosaic.take(is_shown & mosaic.inside(strip, stride))
        return kept

    def _footprints(self, region: Region) -> Footprints:
        """Outline each source's valid pixels. The finest pass does it for all of them."""
        if region.scale.reduction > 1:
            return {}
        return self.tiles.reader.footprints(region.canvas, region.owned)


def _concat_fields(strips: list[dict[int, Cells]]) -> dict[int, Cells]:
    cell_sizes = dict.fromkeys(size for strip in strips for size in strip)
    return {
        size: Cells.concat([strip[size] for strip in strips if size in strip])
        for size in cell_sizes
    }
