"""The figures that the page prints: by class, and by zone."""

from dataclasses import dataclass

import numpy as np
import pandas
from geopandas import GeoDataFrame

from aerofield.boxes import Floats
from aerofield.classes import DOTA_CLASSES
from aerofield.counting.saved import SavedScan
from aerofield.counting.tally import SCANNED, class_totals, column_of
from aerofield.export.style import class_colour

BARS, PETALS = 20, 24
CHARTED = 5
"""Fewer objects than this have no distribution worth drawing."""
SQUAT = 1.15
MAX_ZONE_ROWS, MAX_ZONE_CELLS, MAX_ZONE_COLUMNS, MAX_TEXT = 1000, 20_000, 5, 80


@dataclass(frozen=True)
class Histogram:
    """Bars of equal width from ``low`` to ``high``, as shares of the tallest."""

    heights: list[float]
    low: float
    high: float


@dataclass(frozen=True)
class ClassFigures:
    """One class's count, sizes in metres, and directions. What its objects lack is None."""

    name: str
    colour: str
    count: int | None
    median_score: float | None
    lengths: list[float] | None
    """The 10th, 50th and 90th percentiles."""
    median_width: float | None
    length_chart: Histogram | None
    rose: Histogram | None
    has_front: bool
    """Whether the rose shows headings, or else the bearings of long sides, both ways."""


@dataclass(frozen=True)
class ZoneTable:
    """The zones that the page has room for."""

    shown: GeoDataFrame
    attributes: list[str]
    rows: list[tuple[list[str], list[int | None], float | None]]
    """Each zone's attributes as text, its count of each of ``classes``, and its share scanned."""
    classes: list[str]


def class_figures(scan: SavedScan) -> list[ClassFigures]:
    """The figures of every class, commonest first. Objects cut by an edge give no size."""
    dota = [kind.name for kind in DOTA_CLASSES]
    # The colours that QGIS gives them, which follow the model's own order.
    order = dota if set(scan.thresholds) <= set(dota) else scan.thresholds
    order = list(dict.fromkeys([*order, *scan.classes]))
    figures = []
    for class_id, (name, count) in enumerate(class_totals(scan).items()):
        own = scan.objects.loc[scan.class_ids == class_id, scan.objects.columns != "wkb"]
        lengths, widths = (_known(own[column][~own["cut"]]) for column in ("length_m", "width_m"))
        scores, headings, axes = (_known(own[c]) for c in ("score", "heading_deg", "axis_deg"))
        bearings = headings if len(headings) else np.concatenate([axes, axes + 180])
        # A round or square object has no long side to speak of.
        is_squat = len(lengths) and len(widths) and np.median(lengths) < SQUAT * np.median(widths)
        has_rose = len(headings) >= CHARTED or (len(axes) >= CHARTED and not is_squat)
        figures.append(
            ClassFigures(
                name=name,
                colour="#{:02x}{:02x}{:02x}".format(*class_colour(order.index(name))),
                count=count,
                median_score=float(np.median(scores)) if len(scores) else None,
                lengths=np.quantile(lengths, [0.1, 0.5, 0.9]).tolist() if len(lengths) else None,
                median_width=float(np.median(widths)) if len(widths) else None,
                length_chart=_length_chart(lengths) if len(lengths) >= CHARTED else None,
                rose=_rose(bearings) if has_rose else None,
                has_front=bool(len(headings)),
            )
        )
    return figures


def zone_table(counts: GeoDataFrame, scan: SavedScan) -> ZoneTable:
    """All the zones in their own order, or if there are too many, those with the most objects."""
    totals = class_totals(scan)
    classes = [name for name in scan.classes if totals[name]] or scan.classes[:1]
    columns = [column_of(name) for name in classes]
    own = counts.columns[: counts.columns.get_loc(SCANNED) - len(scan.classes)][:MAX_ZONE_COLUMNS]
    room = min(MAX_ZONE_ROWS, MAX_ZONE_CELLS // (len(columns) + MAX_ZONE_COLUMNS))
    shown = counts.reset_index(drop=True)
    if len(shown) > room:
        shown = shown.loc[shown[columns].sum(axis=1).nlargest(room).index]
    cells = pandas.DataFrame(shown[[*own, *columns, SCANNED]]).astype(object)
    rows = [
        (
            [_as_text(value) for value in row[: len(own)]] or [str(number + 1)],
            row[len(own) : -1],
            row[-1],
        )
        for number, *row in cells.where(cells.notna(), None).itertuples()
    ]
    return ZoneTable(shown, [str(name) for name in own] or ["Zone"], rows, classes)


def _as_text(value: object) -> str:
    text = "" if value is None else f"{value:.12g}" if isinstance(value, float) else str(value)
    return text if len(text) <= MAX_TEXT else f"{text[:MAX_TEXT]}…"


def _known(column: pandas.Series) -> Floats:
    values = column.to_numpy(float)
    return values[np.isfinite(values)]


def _length_chart(lengths: Floats) -> Histogram:
    """Between round numbers that hold all but the outliers, which join the end bars."""
    low, high = np.quantile(lengths, [0.005, 0.995])
    unit = 10 ** np.floor(np.log10(max(high - low, 0.2) / 2))
    low, high = np.floor(low / unit) * unit, (np.floor(high / unit) + 1) * unit
    counts, _ = np.histogram(lengths.clip(low, high), BARS, (low, high))
    return Histogram((counts / counts.max()).tolist(), float(low), float(high))


def _rose(bearings: Floats) -> Histogram:
    """Petals are centred on north, and a petal's area, not its length, follows its count."""
    counts = np.bincount((bearings / 360 * PETALS).round().astype(int) % PETALS, minlength=PETALS)
    return Histogram(np.sqrt(counts / counts.max()).tolist(), 0, 360)
