"""The QGIS styles (QML) that a GeoPackage carries."""

from xml.etree.ElementTree import Element, SubElement, tostring

from aerofield.export.colours import Colour, class_colour
from aerofield.fields.layout import FieldLayout

_LEFT, _RIGHT, _MIDDLE = "point_n($geometry, 1)", "point_n($geometry, 2)", "centroid($geometry)"


def _halfway(one: str, other: str) -> str:
    return f"centroid(make_line({one}, {other}))"


_TIP = _halfway(_LEFT, _RIGHT)
# Drawn from the ring's own front edge, so it is right in any CRS, and scales with the object.
ARROW = (
    f'if("heading_deg" IS NULL, NULL, make_line({_MIDDLE}, {_TIP}, '
    f"{_halfway(_LEFT, _MIDDLE)}, {_TIP}, {_halfway(_RIGHT, _MIDDLE)}))"
)
OTHER: Colour = (200, 200, 200)
FAILED: Colour = (255, 40, 40)
GROUND_USES: dict[str, Colour] = {"learnt from": (0, 229, 255), "held out": (255, 179, 0)}


def detections_style(layout: FieldLayout, is_on_earth: bool) -> str:
    colours = {name: class_colour(number) for number, name in enumerate(layout.names)}
    return _categorised("label", colours, has_arrows=True)


def coverage_style() -> str:
    return _categorised("status", {"scanned": OTHER, "failed": FAILED}, has_arrows=False)


def errors_style() -> str:
    colours = {"hit": (57, 255, 20), "miss": (255, 214, 0), "false": FAILED}
    return _categorised("verdict", colours, has_arrows=False)


def ground_style() -> str:
    return _categorised("use", GROUND_USES, has_arrows=False)


def patches_style() -> str:
    return _categorised("scene", {}, has_arrows=False)


def _categorised(column: str, colours: dict[str, Colour], has_arrows: bool) -> str:
    root = Element("qgis", version="3.22.0", styleCategories="Symbology")
    renderer = SubElement(root, "renderer-v2", type="categorizedSymbol", attr=column)
    categories, symbols = SubElement(renderer, "categories"), SubElement(renderer, "symbols")
    # The empty value catches whatever a user adds later.
    for number, (value, colour) in enumerate((colours | {"": OTHER}).items()):
        name, rgba = str(number), "{},{},{},255".format(*colour)
        SubElement(
            categories, "category", value=value, label=value or "other", symbol=name, render="true"
        )
        symbol = SubElement(
            symbols, "symbol", name=name, type="fill", alpha="1", clip_to_extent="0"
        )
        _layer(symbol, "SimpleFill", style="no", outline_color=rgba, outline_width="0.4")
        if has_arrows:
            arrow = _layer(symbol, "GeometryGenerator", SymbolType="Line", geometryModifier=ARROW)
            line = SubElement(arrow, "symbol", name=f"@{name}@1", type="line", alpha="1")
            _layer(line, "SimpleLine", line_color=rgba, line_width="0.3", joinstyle="round")
    return tostring(root, encoding="unicode")


def _layer(symbol: Element, kind: str, **properties: str) -> Element:
    layer = SubElement(symbol, "layer", {"class": kind, "enabled": "1"})
    options = SubElement(layer, "Option", type="Map")
    for name, value in properties.items():
        SubElement(options, "Option", type="QString", name=name, value=value)
    return layer
