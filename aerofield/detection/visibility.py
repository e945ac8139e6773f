"""Which classes a model can see, and which it can be relied on for, at a scene's scale."""

import numpy as np

from aerofield.boxes import Bools, Floats
from aerofield.errors import SceneError, option
from aerofield.models.spec import ModelSpec
from aerofield.tiling.raster.gdal import redact_url
from aerofield.tiling.raster.source import Source

MIN_PIXELS = 4
"""A class is left out where a typical one would be shorter than this."""
RELIABLE_F1 = 0.7
HOPELESS_F1 = 0.35
"""A class is also left out where it is under twice that long, and its measured F1 is below this.
A count of it would look like an answer, and be far too low."""


def visible_classes(source: Source, spec: ModelSpec) -> Bools:
    """Per class: whether it can be seen at a scene's pixel size. The others are left out."""
    return _visible_at(source.gsd, spec)


def unreliable_classes(source: Source, spec: ModelSpec, named: Bools | None) -> Bools:
    """Per class: whether it is reported at a scene's pixel size, but often missed or invented.

    Unless ``named`` (classes,) asks for it, a class counts only if finer imagery would help.
    """
    is_weak = visible_classes(source, spec) & (_f1_at(source.gsd, spec) < RELIABLE_F1)
    return np.asarray(is_weak & (_is_reliable_if_finer(source, spec) if named is None else named))


def refuse_too_coarse(source: Source, spec: ModelSpec, named: Bools | None) -> None:
    """Raise a SceneError if a scene is too coarse for the model, or for a class in ``named``."""
    if source.gsd is None:
        return
    fact = f"{redact_url(source.path)} has {source.gsd:.3g} m pixels, too coarse"
    if source.gsd > 1.01 * spec.max_gsd:
        raise SceneError(f"{fact} for this model: use imagery of {spec.max_gsd:g} m or finer")
    if named is not None and (lost := np.flatnonzero(named & ~visible_classes(source, spec))).size:
        kind = spec.layout.classes[lost[0]]
        levels = [level.gsd for level in spec.by_gsd if _visible_at(level.gsd, spec)[lost[0]]]
        coarsest = max(levels, default=(kind.typical_length_m or 0) / MIN_PIXELS)
        raise SceneError(
            f"{fact} to show a {kind.name}: take it out of {option('classes')}, "
            f"or use imagery of {coarsest:.2g} m or finer"
        )


def _visible_at(gsd: float | None, spec: ModelSpec) -> Bools:
    lengths = np.array([kind.typical_length_m or np.inf for kind in spec.layout.classes])
    min_pixels = np.where(_f1_at(gsd, spec) < HOPELESS_F1, 2 * MIN_PIXELS, MIN_PIXELS)
    return np.asarray(lengths >= min_pixels * (gsd or 0))


def _f1_at(gsd: float | None, spec: ModelSpec) -> Floats:
    """Each class's F1 at the nearest pixel size at which the model was scored; NaN if unknown."""
    level = spec.nearest_level(gsd)
    return np.array([(level.f1 if level else {}).get(name, np.nan) for name in spec.layout.names])


def _is_reliable_if_finer(source: Source, spec: ModelSpec) -> Bools:
    finer = [level for level in spec.by_gsd if level.gsd < (source.gsd or 0)]
    names = {name for level in finer for name, f1 in level.f1.items() if f1 >= RELIABLE_F1}
    return np.array([name in names for name in spec.layout.names])
