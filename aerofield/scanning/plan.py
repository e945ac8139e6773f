"""A scan's plan: its canvases, and whatever is known to be wrong before any work is done."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from aerofield.boxes import Bools
from aerofield.detection.selection import named_classes
from aerofield.detection.visibility import refuse_too_coarse, unreliable_classes, visible_classes
from aerofield.errors import OptionError, SceneError, option
from aerofield.geo.crs import WGS84, is_on_earth, same_crs
from aerofield.models.spec import ModelSpec
from aerofield.scanning.options import ScanOptions
from aerofield.tiling.aoi import read_aoi
from aerofield.tiling.canvas import Canvas
from aerofield.tiling.grouping import group_sources
from aerofield.tiling.raster.inputs import search_scenes, short_names
from aerofield.tiling.raster.source import ReadOptions, Source, describe, reading_warnings


@dataclass(frozen=True)
class Plan:
    """What is to be scanned. A canvas is one scene, or several that adjoin, on one grid."""

    canvases: list[Canvas]
    names: dict[str, str]
    """Every scene's name in the output, by its path."""
    failures: dict[str, str]
    """Why a scene cannot be scanned, by its path."""
    wanted: Bools
    """(classes,) whether each is to be reported."""
    passed_over: Sequence[str] = ()
    """Lines that list the files that were not taken for imagery."""

    @property
    def sources(self) -> list[Source]:
        """The scenes of every canvas."""
        return [source for canvas in self.canvases for source in canvas.sources]

    def common_crs(self) -> str | None:
        """Return the scenes' CRS if they share one, else WGS 84."""
        systems = list(dict.fromkeys(source.georeference.crs for source in self.sources))
        if all(same_crs(crs, systems[0]) for crs in systems):
            return systems[0]
        for source in self.sources:
            if not is_on_earth(source.georeference.crs):
                raise OptionError(
                    f"{self.names[source.path]} has no place on the map, so it cannot share a "
                    "layer with the other scenes: give a folder as the output, or scan it apart"
                )
        return WGS84

    def left_out(self, spec: ModelSpec) -> list[str]:
        """List the classes that are too small to see in some scene."""
        seen = np.logical_and.reduce([visible_classes(source, spec) for source in self.sources])
        return [spec.layout.names[number] for number in np.flatnonzero(self.wanted & ~seen)]

    def notes(self) -> list[str]:
        """Say what is not scanned, and how the scenes will be read."""
        return [*self.passed_over, *self._counted(f"Reading {s.bands}" for s in self.sources)]

    def warnings(self, spec: ModelSpec, options: ScanOptions) -> list[str]:
        """Say what the result will lack, or what should be checked."""
        reading = options.settings().reading
        return self._counted(
            line for s in self.sources for line in _warnings(s, spec, options, reading)
        )

    def _counted(self, lines: Iterable[str]) -> list[str]:
        """Each line once, with the number of scenes that it concerns unless that is all."""
        total = len(self.names)
        return [
            line if count == total else f"{line} ({count} of {total} scenes)"
            for line, count in Counter(lines).items()
        ]


def plan_scan(named: Sequence[str], spec: ModelSpec, options: ScanOptions) -> Plan:
    """Find the scenes among files, folders, globs, list files and URLs, and plan their scan."""
    found = search_scenes(named)
    plan = make_plan(dict.fromkeys(found.scenes, options.settings().reading), spec, options)
    return replace(plan, passed_over=found.notes())


def make_plan(scenes: Mapping[str, ReadOptions], spec: ModelSpec, options: ScanOptions) -> Plan:
    """Open each scene, group those that adjoin into canvases, and clip these to the AOI.

    Raises:
        SceneError: No scene can be scanned.
    """
    named, settings = named_classes(options.classes, spec), options.settings()
    settings.thresholds(spec)  # refuses an unknown class before any work
    aoi = None if options.aoi is None else read_aoi(options.aoi)
    sources, failures = [], {}
    for path, reading in scenes.items():
        try:
            source = describe(path, reading)
            refuse_too_coarse(source, spec, named)
            sources.append(source)
        except SceneError as error:
            failures[path] = str(error)
    if not sources:
        raise SceneError(all_failed(failures))
    groups = [[s] for s in sources] if options.each else group_sources(sources, options.mosaic)
    canvases = [settings.plan_canvas(group, spec) for group in groups]
    if aoi:
        areas = ((canvas, aoi.on(canvas)) for canvas in canvases)
        canvases = [canvas.within(area) for canvas, area in areas if area.intersects(canvas.area)]
        if not canvases:
            raise OptionError(
                f"{option('aoi')} lies outside the imagery: check its place and its CRS"
            )
    wanted = np.ones(len(spec.layout.classes), bool) if named is None else named
    return Plan(canvases, short_names(list(scenes)), failures, wanted)


def all_failed(failures: Mapping[str, str]) -> str:
    """Say in one line why no scene could be scanned."""
    first = next(iter(failures.values()))
    return first if len(failures) == 1 else f"All {len(failures)} scenes failed. The first: {first}"


def _warnings(
    source: Source, spec: ModelSpec, options: ScanOptions, reading: ReadOptions
) -> Iterator[str]:
    yield from reading_warnings(source, reading)
    if not (visible := visible_classes(source, spec)).all() and options.classes is None:
        hidden = ", ".join(np.array(spec.layout.names)[~visible])
        yield f"Left out, as too small to see at {source.gsd:.2g} m a pixel: {hidden}"
    if (unreliable := unreliable_classes(source, spec, named_classes(options.classes, spec))).any():
        names = ", ".join(np.array(spec.layout.names)[unreliable])
        yield f"Not reliable at {source.gsd:.2g} m a pixel, so check the counts: {names}"
