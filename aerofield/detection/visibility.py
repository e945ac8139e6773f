"""Which classes are wanted, and which can be seen at a scene's scale."""

import difflib
from collections.abc import Sequence

import numpy as np

from aerofield.boxes import Bools
from aerofield.class_names import class_key
from aerofield.errors import OptionError, SceneError
from aerofield.models.spec import ModelSpec
from aerofield.tiling.raster.gdal import redact_url
from aerofield.tiling.raster.source import Source

MIN_PIXELS = 4
"""A class is left out where a typical one would be shorter than this."""


def named_classes(asked: str | Sequence[str] | None, spec: ModelSpec) -> Bools | None:
    if asked is None:
        return None
    known = {class_key(name): name for name in spec.layout.names}
    words = [
        word for word in (asked.split(",") if isinstance(asked, str) else asked) if word.strip()
    ]
    for word in words or [""]:
        if class_key(word) not in known:
            near = [key for key in known if class_key(word) in key.split("-")]
            near = near or difflib.get_close_matches(class_key(word), known, n=1, cutoff=0.5)
            remedy = f"did you mean {' or '.join(known[key] for key in near)}?"
            remedy = remedy if near else f"choose from {', '.join(known.values())}"
            raise OptionError(f"The model has no class {word.strip()!r}: {remedy}")
    return np.isin(spec.layout.names, [known[class_key(word)] for word in words])


def visible_classes(source: Source, spec: ModelSpec) -> Bools:
    least = MIN_PIXELS * (source.gsd or 0)
    return np.array([(kind.typical_length_m or np.inf) >= least for kind in spec.layout.classes])


def refuse_too_coarse(source: Source, spec: ModelSpec, named: Bools | None) -> None:
    if source.gsd is None:
        return
    fact = f"{redact_url(source.path)} has {source.gsd:.3g} m pixels, too coarse"
    if source.gsd > 1.01 * spec.max_gsd:
        raise SceneError(f"{fact} for this model: use imagery of {spec.max_gsd:g} m or finer")
    if named is not None and (lost := np.flatnonzero(named & ~visible_classes(source, spec))).size:
        kind = spec.layout.classes[lost[0]]
        raise SceneError(
            f"{fact} to show a {kind.name}: take it out of --classes, "
            f"or use imagery of {(kind.typical_length_m or 0) / MIN_PIXELS:.2g} m or finer"
        )
