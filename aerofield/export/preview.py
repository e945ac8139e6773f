"""A picture of the scene with its boxes, arrows and a legend."""

from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from PIL.PngImagePlugin import PngInfo

from aerofield.boxes import Detections, Ints, to_quads
from aerofield.export.style import class_colour
from aerofield.fields.layout import FieldLayout
from aerofield.files import as_unicode
from aerofield.results import CanvasDetections
from aerofield.tiling.canvas import Canvas
from aerofield.tiling.grid import PixelBounds
from aerofield.tiling.reader import BLOCK, Reader

SHORTEST, LONGEST = 900, 2000
"""Limits on the scene's longer side in the picture."""
CLOSE_UP, CLOSE_UPS = 480, 4
LEGEND_WIDTH, LINE, GAP, FONT_SIZE = 300, 26, 20, 17
PAPER, INK = (24, 24, 28), (235, 235, 235)
SUBPIXEL_BITS = 4
DOT_WIDTH = 6
SOFTWARE = "aerofield preview"
"""The tag by which the scan of a folder knows that this picture is no scene."""


def write_preview(path: Path, found: CanvasDetections, layout: FieldLayout, title: str) -> None:
    """Draw a canvas with its boxes and a legend, as a PNG or JPEG, and read the file back.

    A scene that has to be shrunk by half or more also gets close-ups of its busiest places.
    """
    canvas, objects = found.canvas, found.objects
    span = PixelBounds.of(canvas.shape)
    if canvas.aoi is not None:
        span = PixelBounds.around(np.reshape(canvas.aoi.bounds, (2, 2))).padded(32).clipped(span)
    zoom = float(np.clip(max(span.shape), SHORTEST, LONGEST)) / max(span.shape)
    busiest = _busiest(objects) if zoom <= 0.5 else []
    with closing(Reader()) as reader:
        whole = _view(reader, canvas, span, zoom, objects, layout)
        close_ups = [_view(reader, canvas, place, 1, objects, layout) for place in busiest]
    counts = np.bincount(objects.class_ids, minlength=len(layout.classes))
    top = max(whole.height, LINE * (int(np.count_nonzero(counts)) + 3) + GAP)
    width = max(whole.width, len(close_ups) * (CLOSE_UP + GAP)) + LEGEND_WIDTH
    page = Image.new("RGB", (width, top + (CLOSE_UP + GAP if close_ups else 0)), PAPER)
    page.paste(whole)
    pen, font = ImageDraw.Draw(page), ImageFont.load_default(FONT_SIZE)
    for number, (place, close_up) in enumerate(zip(busiest, close_ups, strict=True)):
        corner = number * (CLOSE_UP + GAP), top + GAP
        page.paste(close_up, corner)
        frame = (np.subtract(place, span[:2] * 2) * zoom).tolist()
        pen.rectangle(frame, outline=INK, width=2)
        for x, y in (corner, frame[2:]):
            pen.text((x + 4, y + 2), str(number + 1), INK, font, stroke_width=3, stroke_fill=PAPER)
    _legend(pen, width - LEGEND_WIDTH + GAP, as_unicode(title), layout, counts)
    tags = PngInfo()
    tags.add_text("Software", SOFTWARE)
    page.save(path, compress_level=2, quality=90, pnginfo=tags, comment=SOFTWARE)
    with Image.open(path) as written:
        written.load()


def _legend(
    pen: ImageDraw.ImageDraw, left: int, title: str, layout: FieldLayout, counts: Ints
) -> None:
    font = ImageFont.load_default(FONT_SIZE)
    pen.text((left, GAP), title if len(title) < 30 else f"...{title[-27:]}", INK, font)
    pen.text((left, GAP + LINE), f"{counts.sum():,} objects", INK, font)
    for line, class_id in enumerate(np.flatnonzero(counts).tolist()):
        y = GAP + LINE * (line + 2) + 8
        pen.rectangle((left, y + 3, left + 22, y + 17), outline=class_colour(class_id), width=3)
        pen.text((left + 32, y), f"{layout.names[class_id]}  {counts[class_id]:,}", INK, font)


def _busiest(objects: Detections) -> list[PixelBounds]:
    """Choose the fullest square for each of the commonest classes, then the fullest of the rest."""
    squares = (objects.boxes[:, :2] // CLOSE_UP).astype(int)
    cells, counts = np.unique(
        np.column_stack([objects.class_ids, squares]), axis=0, return_counts=True
    )
    cells = cells[np.argsort(-counts, kind="stable")]
    firsts = np.sort(np.unique(cells[:, 0], return_index=True)[1])
    ranked = np.concatenate([cells[firsts], cells[: 2 * CLOSE_UPS]])[:, 1:].tolist()
    chosen = list(dict.fromkeys(map(tuple, ranked)))[:CLOSE_UPS]
    return [PixelBounds(x, y, x + 1, y + 1).scaled(CLOSE_UP) for x, y in chosen]


def _view(
    reader: Reader,
    canvas: Canvas,
    span: PixelBounds,
    zoom: float,
    objects: Detections,
    layout: FieldLayout,
) -> Image.Image:
    """Draw a part of the canvas at ``zoom`` picture pixels to each of its own, with the boxes."""
    reduction = int(np.clip(2 ** np.floor(np.log2(1 / zoom)), 1, BLOCK))
    reduced = PixelBounds.around(span.outline() / reduction)
    size = np.maximum(np.round(np.multiply(reduced.shape[::-1], reduction * zoom)), 1).astype(int)
    method = cv2.INTER_CUBIC if zoom > 1 else cv2.INTER_AREA
    rgb = cv2.resize(reader.read(canvas, reduced, reduction), size.tolist(), interpolation=method)
    quads = (to_quads(objects.boxes) / reduction - reduced[:2]) * size / reduced.shape[::-1] - 0.5
    shown = ((quads.max(axis=1) > 0) & (quads.min(axis=1) < size)).all(axis=1)
    for class_id in np.unique(objects.class_ids[shown]).tolist():
        own = quads[shown & (objects.class_ids == class_id)]
        lines = [own[:, [0, 1, 2, 3, 0]]]
        if layout.has_front[class_id]:
            middle, tip = own.mean(axis=1), own[:, :2].mean(axis=1)
            barbs = (own[:, 0] + middle) / 2, (own[:, 1] + middle) / 2
            lines.append(np.stack([middle, tip, barbs[0], tip, barbs[1]], axis=1))
        points = (np.concatenate(lines) * 2**SUBPIXEL_BITS).round().astype(np.int32, order="C")
        width = DOT_WIDTH if layout.is_point[class_id] else 1
        cv2.polylines(
            rgb, list(points), False, class_colour(class_id), width, cv2.LINE_AA, SUBPIXEL_BITS
        )
    return Image.fromarray(rgb)
