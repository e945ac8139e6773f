"""The colour of each class, and the QGIS styles (QML) that a GeoPackage carries."""

import colorsys
from collections.abc import Sequence
from itertools import pairwise
from xml.etree.ElementTree import Element, SubElement, tostring

from aerofield.fields.layout import FieldLayout
from aerofield.geo.crs import EARTH

Colour = tuple[int, int, int]

# Bright, to stand out on imagery. In the order of DOTA's classes, so that neighbours differ.
PALETTE: tuple[Colour, ...] = (
    (255, 214, 0), (255, 138, 101), (255, 255, 255), (186, 104, 255), (0, 229, 255),
    (255, 109, 0), (57, 255, 20), (255, 64, 200), (100, 160, 255), (255, 40, 40),
    (200, 255, 120), (255, 170, 220), (255, 240, 170), (30, 90, 255), (0, 255, 170),
)  # fmt: skip
GOLDEN_TURN = 0.618
"""Hues this far apart stay well spread, however many there are."""
OTHER: Colour = (200, 200, 200)
FAILED: Colour = (255, 40, 40)
SHADES: tuple[Colour, ...] = (
    (250, 250, 245), (255, 235, 170), (255, 195, 100), (245, 135, 55), (210, 65, 40), (135, 15, 40),
)  # fmt: skip
"""From none to most, for counts."""
GROUND_USES: dict[str, Colour] = {"learnt from": (0, 229, 255), "held out": (255, 179, 0)}

# The rest of these constants are QGIS expressions.
ARROW = """
    if("heading_deg" IS NULL, NULL,
    with_variable('left', point_n($geometry, 1), with_variable('right', point_n($geometry, 2),
    with_variable('middle', centroid($geometry),
    with_variable('tip', centroid(make_line(@left, @right)),
    make_line(@middle, @tip, centroid(make_line(@left, @middle)),
              @tip, centroid(make_line(@right, @middle))))))))
"""
"""Drawn from the ring's own front edge, so it is right in any CRS, and scales with the object."""
MAP_TIP = """
    <b>[% replace("label", array('&', '<'), array('&amp;', '&lt;')) %]</b> [% '#' || "id" %]
    [% '<br>score ' || format_number("score", 2) %]
    [% '<br>' || format_number("length_m", 1) || ' by ' || format_number("width_m", 1) || ' m' %]
    [% '<br>heading ' || round("heading_deg") || '&deg;' %]
"""
IN_WGS84 = """transform(
    $geometry,
    coalesce(nullif(@layer_crs, ''), 'PROJ4:' || layer_property(@layer, 'crs_definition')),
    'EPSG:4326')"""
SIDES = f"""
    with_variable('shape', {IN_WGS84},
    with_variable('lat', radians(y(centroid(@shape))),
    with_variable('w', sqrt(1 - {EARTH.es} * sin(@lat) ^ 2),
    with_variable('box', oriented_bbox(affine_transform(
        translate(@shape, -x(centroid(@shape)), -y(centroid(@shape))), 0, 0, 0,
        radians({EARTH.a} / @w * cos(@lat)), radians({EARTH.a * (1 - EARTH.es)} / @w ^ 3))),
    with_variable('a', distance(point_n(@box, 1), point_n(@box, 2)),
    with_variable('b', distance(point_n(@box, 2), point_n(@box, 3)),
    with_variable('turn', azimuth(point_n(@box, 1), point_n(@box, 2)),
    with_variable('is_along',
        if("heading_deg" IS NULL, @a >= @b, cos(2 * (@turn - radians("heading_deg"))) >= 0),
    {{}}))))))))
"""
"""Scales a shape to metres by the ellipsoid's two radii of curvature, and takes the smallest
rectangle round it. That has the sides ``a`` and ``b``, and ``a`` has the bearing ``turn``."""
SIZES = {
    "length_m": "round(if(@is_along, @a, @b), 3)",
    "width_m": "round(if(@is_along, @b, @a), 3)",
    "axis_deg": "round(degrees(@turn) + if(@a >= @b, 0, 90), 2) % 180",
}
NEXT_ID = 'coalesce(maximum("id"), 0) + 1'


def class_colour(number: int) -> Colour:
    """Return the RGB colour of a model's class, which is the same in QGIS and in pictures."""
    if number < len(PALETTE):
        return PALETTE[number]
    red, green, blue = colorsys.hsv_to_rgb(number * GOLDEN_TURN % 1, 0.8, 1)
    return round(255 * red), round(255 * green), round(255 * blue)


def detections_style(layout: FieldLayout, is_on_earth: bool) -> str:
    """Style the detections: a colour a class, arrows, a map tip and a drop-down of the classes.

    A box that is drawn gets an id. If the layer ``is_on_earth``, a box that is drawn or reshaped
    also gets its sizes and position.
    """
    colours = {name: class_colour(number) for number, name in enumerate(layout.names)}
    root = _categorised("label", colours, has_arrows=True, is_point=bool(layout.is_point.all()))
    root.set("styleCategories", "Symbology|Fields|Forms|MapTips")
    SubElement(root, "mapTip").text = _one_line(MAP_TIP)
    _add_drop_down(root, "label", layout.names)
    defaults = SubElement(root, "defaults")
    SubElement(defaults, "default", field="id", expression=NEXT_ID, applyOnUpdate="0")
    if is_on_earth:
        sizes = {
            name: f"if(area($geometry) > 0, {SIDES.format(size)}, NULL)"
            for name, size in SIZES.items()
        }
        centre = {"lon": f"x(centroid({IN_WGS84}))", "lat": f"y(centroid({IN_WGS84}))"}
        for name, value in (sizes | centre).items():
            SubElement(
                defaults, "default", field=name, expression=_one_line(value), applyOnUpdate="1"
            )
    return _qml(root)


def coverage_style() -> str:
    """Style the scenes' footprints, in red where a scene failed."""
    return _qml(_categorised("status", {"scanned": OTHER, "failed": FAILED}))


def errors_style() -> str:
    """Style an evaluation's true positives, false negatives and false positives."""
    colours = {"hit": (57, 255, 20), "miss": (255, 214, 0), "false": FAILED}
    return _qml(_categorised("verdict", colours))


def ground_style() -> str:
    """Style the areas that a run trained on and held out."""
    return _qml(_categorised("use", GROUND_USES))


def patches_style() -> str:
    """Style an index of patches as hollow outlines."""
    return _qml(_categorised("scene", {}))


def counts_style(columns: Sequence[str], tops: Sequence[int]) -> str:
    """Shade zones by the sum of their ``columns``, in steps that end at ``tops``; hatch nulls."""
    quoted = ['"{}"'.format(column.replace('"', '""')) for column in columns] or ["NULL"]
    total = " + ".join(f"coalesce({column}, 0)" for column in quoted)
    steps = [("0", f"{' + '.join(quoted)} = 0")] + [
        (
            f"{low + 1} to {top}" if top > low + 1 else str(top),
            f"{total} > {low} AND {total} <= {top}",
        )
        for low, top in pairwise([0, *tops])
    ]
    root = Element("qgis", version="3.22.0", styleCategories="Symbology")
    renderer = SubElement(root, "renderer-v2", type="RuleRenderer")
    rules, symbols = SubElement(renderer, "rules", key="root"), SubElement(renderer, "symbols")
    for number, (label, test) in enumerate([*steps, ("not known", "ELSE")]):
        name, is_known = str(number), number < len(steps)
        SubElement(rules, "rule", key=name, symbol=name, label=label, filter=test)
        shade = SHADES[round(number * (len(SHADES) - 1) / max(len(tops), 1))] if is_known else OTHER
        _symbol_layer(
            SubElement(symbols, "symbol", name=name, type="fill", alpha="0.75"),
            "SimpleFill",
            style="solid" if is_known else "b_diagonal",
            color="{},{},{},255".format(*shade),
            outline_color="90,90,90,255",
            outline_width="0.1",
        )
    return _qml(root)


def _qml(root: Element) -> str:
    return tostring(root, encoding="unicode")


def _one_line(expression: str) -> str:
    return " ".join(expression.split())


def _categorised(
    column: str, colours: dict[str, Colour], has_arrows: bool = False, is_point: bool = False
) -> Element:
    root = Element("qgis", version="3.22.0", styleCategories="Symbology")
    renderer = SubElement(root, "renderer-v2", type="categorizedSymbol", attr=column)
    categories, symbols = SubElement(renderer, "categories"), SubElement(renderer, "symbols")
    # The empty value catches whatever a user adds later.
    for number, (value, colour) in enumerate((colours | {"": OTHER}).items()):
        name, rgba = str(number), "{},{},{},255".format(*colour)
        SubElement(
            categories, "category", value=value, label=value or "other", symbol=name, render="true"
        )
        kind = "marker" if is_point else "fill"
        symbol = SubElement(symbols, "symbol", name=name, type=kind, alpha="1", clip_to_extent="0")
        if is_point:
            _symbol_layer(symbol, "SimpleMarker", color=rgba, outline_color="0,0,0,255", size="2")
            continue
        _symbol_layer(symbol, "SimpleFill", style="no", outline_color=rgba, outline_width="0.4")
        if has_arrows:
            arrow = _symbol_layer(
                symbol, "GeometryGenerator", SymbolType="Line", geometryModifier=_one_line(ARROW)
            )
            line = SubElement(arrow, "symbol", name=f"@{name}@1", type="line", alpha="1")
            _symbol_layer(line, "SimpleLine", line_color=rgba, line_width="0.3", joinstyle="round")
    return root


def _symbol_layer(symbol: Element, kind: str, **properties: str) -> Element:
    layer = SubElement(symbol, "layer", {"class": kind, "enabled": "1"})
    _add_options(layer, properties)
    return layer


def _add_drop_down(root: Element, column: str, values: list[str]) -> None:
    field = SubElement(SubElement(root, "fieldConfiguration"), "field", name=column)
    config = SubElement(SubElement(field, "editWidget", type="ValueMap"), "config")
    entries = SubElement(_add_options(config, {}), "Option", type="List", name="map")
    for value in values:
        _add_options(entries, {value: value})


def _add_options(parent: Element, values: dict[str, str]) -> Element:
    options = SubElement(parent, "Option", type="Map")
    for name, value in values.items():
        SubElement(options, "Option", type="QString", name=name, value=value)
    return options
