"""What ``aerofield info`` says about a scene, a folder or a model."""

from typing import Any

import numpy as np

from aerofield.classes import ObjectClass
from aerofield.detection.regions import passes
from aerofield.detection.settings import Settings
from aerofield.detection.visibility import refuse_too_coarse, visible_classes
from aerofield.errors import SceneError, option
from aerofield.geo.crs import crs_name
from aerofield.geo.georeference import UNREFERENCED, Georeference
from aerofield.models.modelfile import SUFFIX, Model, load_model, shipped_models
from aerofield.models.spec import ModelSpec
from aerofield.scanning.options import ScanOptions
from aerofield.tiling.canvas import Canvas
from aerofield.tiling.grid import TileGrid
from aerofield.tiling.raster.gdal import redact_url
from aerofield.tiling.raster.imagery import Imagery
from aerofield.tiling.raster.inputs import search_scenes
from aerofield.tiling.raster.source import describe

Facts = dict[str, Any]
FOR_SCRIPTS = ("gsd_range", "max_gsd")
"""Numbers that the text gives in words."""


def explain(subject: str, options: ScanOptions) -> Facts:
    """Describe a model, list the scenes of a folder, or say how one scene would be scanned."""
    if subject in shipped_models() or subject.endswith(SUFFIX):
        return _model(load_model(subject))
    found = search_scenes([subject])
    facts: Facts = {"count": len(found.scenes), "scenes": list(map(redact_url, found.scenes))}
    if len(found.scenes) == 1:
        facts = _scene(found.scenes[0], options.load_model().spec, options.settings())
    if found.passed_over:
        facts["passed_over"] = {redact_url(path): why for path, why in found.passed_over.items()}
    return facts


def as_text(facts: Facts) -> str:
    """Lay facts out in two columns."""
    facts = {key: value for key, value in facts.items() if key not in FOR_SCRIPTS}
    width = max(map(len, facts)) + 2
    lines = []
    for key, value in facts.items():
        if isinstance(value, dict):
            value = [f"{name}: {_brief(item)}" for name, item in value.items()]
        for number, item in enumerate(value if isinstance(value, list) else [value]):
            lines.append(f"{'' if number else key.replace('_', ' '):<{width}}{item}")
    return "\n".join(lines)


def _brief(item: Any) -> str:
    """A table's own figures, without the tables inside it."""
    if not isinstance(item, dict):
        return str(item)
    return ", ".join(f"{key} {part}" for key, part in item.items() if not isinstance(part, dict))


def _model(model: Model) -> Facts:
    spec = model.spec
    thresholds = zip(spec.layout.classes, Settings().thresholds(spec), strict=True)
    return {
        "model": model.name,
        "licence": spec.licence,
        "classes": {kind.name: _class(kind, threshold) for kind, threshold in thresholds},
        "pixel_size": "{:g} to {:g} m without resampling; ".format(*spec.gsd_range)
        + f"refused above {spec.max_gsd:g} m",
        "gsd_range": list(spec.gsd_range),
        "max_gsd": spec.max_gsd,
        "network": f"FieldNet on {spec.net.encoder}, fields at strides {spec.layout.strides}",
        "loupe": (", ".join(spec.loupe.classes) or "every class") if spec.loupe else "none",
        "file": f"{len(model.content) / 1e6:.1f} MB, SHA-256 {model.digest}",
        "training": spec.training,
    }


def _class(kind: ObjectClass, threshold: float) -> str:
    facts = [f"threshold {threshold:g}"]
    if kind.length_range_m:
        facts.append("{:g} to {:g} m long".format(*kind.length_range_m))
    if kind.has_front:
        facts.append("has a front")
    if kind.is_point:
        facts.append("points")
    return ", ".join(facts)


def _scene(path: str, spec: ModelSpec, settings: Settings) -> Facts:
    source = describe(path, settings.reading)
    imagery = Imagery(source)
    sides = "{:.3g} x {:.3g} m on the ground".format(*np.hypot(*source.pixel_axes))
    if source.is_scaled_by_camera:
        sides += ", by the photo's lens and its height above take-off"
    facts: Facts = {
        "scene": redact_url(path),
        "size": f"{source.shape[1]:,} x {source.shape[0]:,} px, {source.dtype}",
        "place": _place(source.georeference),
        "pixel_size": sides if source.gsd else f"unknown: {option('gsd')} gives it",
        "bands": str(source.bands),
        "no_data": _no_data(imagery),
        "stretch": _stretch(imagery),
    }
    try:
        refuse_too_coarse(source, spec, None)
    except SceneError as error:
        return facts | {"scan": f"refused: {error}"}
    hidden = np.array(spec.layout.names)[~visible_classes(source, spec)]
    facts["scan"] = _scan(settings.plan_canvas([source], spec), spec, settings)
    return facts | ({"left_out": ", ".join(hidden) + " (too small to see)"} if len(hidden) else {})


def _place(place: Georeference) -> str:
    if not place.is_affine:
        method = f"{len(place.gcps)} control points" if place.gcps else "RPCs"
        return f"{crs_name(place.crs)}, by {method}; not orthorectified"
    if place.crs:
        return crs_name(place.crs)
    if place.transform == UNREFERENCED:
        return "no georeference: x is the column, and y minus the row"
    return "map coordinates, but no CRS"


def _no_data(imagery: Imagery) -> str:
    source, alpha = imagery.source, imagery.source.bands.alpha
    signs = {
        "the mask band": source.has_mask,
        f"alpha, band {alpha}": imagery.alpha_is_mask,
        f"the value {source.nodata}": source.nodata is not None,
        "NaN": source.dtype.startswith("float"),
        **{f"a collar of {collar.fill}": True for collar in imagery.nodata.collars},
    }
    found = " or ".join(sign for sign, holds in signs.items() if holds) or "none"
    if alpha and not imagery.alpha_is_mask:
        return f"{found} (band {alpha} is tagged alpha, but has the shades of infrared)"
    return found


def _stretch(imagery: Imagery) -> str:
    if imagery.source.stretch:
        return f"{imagery.stretch} (from {option('stretch')}, or as `tile` tagged it)"
    if str(imagery.stretch) == "0 to 255":
        return "none needed"
    return f"{imagery.stretch} (from samples of its land)"


def _scan(canvas: Canvas, spec: ModelSpec, settings: Settings) -> list[str]:
    grid = TileGrid(canvas.shape, settings.tile, settings.overlap)
    scale = f" at {canvas.gsd:.3g} m" if canvas.gsd else ""
    why = "as it is"
    if sorted(canvas.shape) != sorted(canvas.sources[0].shape):
        why = "resampled to square pixels, for the model's {:g} to {:g} m".format(*spec.gsd_range)
    scales = ", ".join(
        f"1/{scale.reduction}" + (" where cued" if scale.cue else "")
        for scale in passes(canvas, spec)
    )
    return [
        f"{canvas.shape[1]:,} x {canvas.shape[0]:,} px{scale}, {why}",
        f"{grid.count(0) * grid.count(1):,} tiles of {grid.size} px; passes at {scales}",
    ]
