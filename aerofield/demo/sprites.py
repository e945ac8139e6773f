"""Things seen from above, drawn in metres. In each one's own frame, x runs towards its front."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from aerofield.boxes import Floats

Colour = Sequence[float]

WHITE, GLASS = (236, 236, 232), (38, 46, 56)
SUN = np.array([0.55, -0.4])
"""How far east and south the shadow of something one metre tall reaches."""
SUBPIXEL_BITS = 4


def rectangle(x: float, y: float, length: float, width: float) -> Floats:
    """Return the corners (4, 2) of a rectangle centred on (x, y)."""
    return np.array([[1, -1], [1, 1], [-1, 1], [-1, -1]]) * [length / 2, width / 2] + [x, y]


def oval(x: float, y: float, length: float, width: float, squareness: float = 1) -> Floats:
    """Return points (48, 2) round a superellipse, which is an ellipse at a squareness of 1."""
    turn = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    ring = np.column_stack([np.cos(turn), np.sin(turn)])
    return np.sign(ring) * np.abs(ring) ** (1 / squareness) * [length / 2, width / 2] + [x, y]


def mirrored(half: Sequence[Sequence[float]]) -> Floats:
    """Complete an outline from the half (n, 2) that lies on one side of the x axis."""
    return np.concatenate([half, np.array(half)[::-1] * [1, -1]])


def shade(colour: Colour, factor: float) -> Colour:
    """Lighten or darken a colour."""
    return [min(255, channel * factor) for channel in colour]


@dataclass(frozen=True)
class Brush:
    """Draws on an RGB image, in metres, in an object's own frame."""

    image: Any
    pixels_per_metre: float
    origin: tuple[float, float] = (0, 0)
    heading: float = 90
    scale: float = 1

    def at(self, x: float, y: float, heading: float, scale: float = 1) -> "Brush":
        """Return a brush for an object at (x, y), facing ``heading`` degrees from north."""
        return replace(self, origin=(x, y), heading=heading, scale=scale)

    def _pixels(self, points: Floats, height: float = 0) -> Floats:
        sin, cos = np.sin(np.radians(self.heading)), np.cos(np.radians(self.heading))
        turned = np.asarray(points) @ np.array([[sin, -cos], [cos, sin]]) + SUN * height
        return (turned * self.scale + self.origin) * self.pixels_per_metre - 0.5

    def fill(self, points: Floats, colour: Colour) -> None:
        """Fill a polygon (n, 2)."""
        _fill(self.image, self._pixels(points), colour)

    def outline(self, points: Floats, colour: Colour, width: float, closed: bool = True) -> None:
        """Draw a line (n, 2) that is ``width`` metres wide."""
        pixels, thickness = (
            _fixed(self._pixels(points)),
            max(1, round(width * self.pixels_per_metre)),
        )
        cv2.polylines(self.image, [pixels], closed, colour, thickness, cv2.LINE_8, SUBPIXEL_BITS)

    def shadow(self, shapes: Sequence[Floats], height: float) -> None:
        """Darken the ground where shapes ``height`` metres up cast their shadow."""
        outlines = [self._pixels(shape, height) for shape in shapes]
        left, top = np.maximum(np.concatenate(outlines).min(axis=0).astype(int) - 2, 0)
        right, bottom = np.concatenate(outlines).max(axis=0).astype(int) + 3
        under = self.image[top:bottom, left:right]
        mask = np.zeros(under.shape[:2], np.uint8)
        for outline in outlines:
            _fill(mask, outline - [left, top], [1])
        under[mask > 0] = under[mask > 0] * [0.36, 0.39, 0.47]


def _fixed(pixels: Floats) -> Any:
    return (pixels * 2**SUBPIXEL_BITS).round().astype(np.int32, order="C")


def _fill(image: Any, pixels: Floats, colour: Colour) -> None:
    cv2.fillPoly(image, [_fixed(pixels)], colour, cv2.LINE_8, SUBPIXEL_BITS)


def airliner(brush: Brush, livery: Colour) -> None:
    """Draw an airliner."""
    wings = mirrored([(4, 0), (3.4, 1.9), (-4.6, 17), (-6, 17), (-3.2, 6), (-3.2, 0)])
    tail = mirrored([(-14, 0), (-18.2, 6.8), (-19.5, 6.8), (-18, 0)])
    body = mirrored([(19, 0), (18.2, 0.8), (16.5, 1.5), (14, 1.9), (-10, 1.9), (-19, 0.4)])
    brush.shadow([wings, tail, body], 3)
    for side in (-5.6, 5.6):
        brush.fill(oval(3.2, side, 4.6, 2.2, 2), shade(livery, 1.1))
    brush.fill(wings, (196, 199, 203))
    brush.fill(mirrored([(1.8, 0), (1.4, 2), (-5, 16), (-2, 6), (-1.8, 0)]), (172, 176, 182))
    brush.fill(tail, (205, 207, 210))
    brush.fill(body, (222, 223, 224))
    brush.fill(body * [0.98, 0.6], (250, 250, 248))
    brush.fill(mirrored([(17, 0), (16.4, 1.1), (15.9, 1.1), (16.3, 0)]), GLASS)
    brush.fill(oval(-15.5, 0, 8, 0.9), livery)


def car(brush: Brush, paint: Colour) -> None:
    """Draw a car."""
    body = oval(0, 0, 4.6, 1.85, 3.5)
    brush.shadow([body], 0.7)
    brush.fill(body, paint)
    brush.fill(oval(-0.3, 0, 2.9, 1.55, 3), GLASS)
    brush.fill(oval(-0.5, 0, 1.55, 1.35, 4), shade(paint, 1.08))


def truck(brush: Brush, paint: Colour) -> None:
    """Draw a truck with a trailer."""
    trailer, cab = rectangle(-1.4, 0, 12.6, 2.6), oval(6.5, 0, 2.8, 2.4, 4)
    brush.shadow([trailer, cab], 1.8)
    brush.fill(cab, paint)
    brush.fill(rectangle(7.2, 0, 0.5, 2), GLASS)
    brush.fill(trailer, WHITE)


def tank(brush: Brush, diameter: float) -> None:
    """Draw a storage tank."""
    roof = oval(0, 0, diameter, diameter)
    brush.shadow([roof - SUN * drop for drop in (0, 2, 4, 6)], 8)
    brush.fill(roof, (186, 186, 180))
    for step in range(8):
        brush.fill(
            roof * (0.96 - step * 0.1) - SUN * step * 0.25, shade((214, 213, 206), 1 + step / 70)
        )
    brush.fill(oval(0, 0, 1, 1), (150, 150, 146))


def tennis_court(brush: Brush, surface: Colour) -> None:
    """Draw a tennis court."""
    brush.fill(rectangle(0, 0, 23.8, 11), surface)
    for length, width in ((23.8, 11), (23.8, 8.2), (12.8, 8.2), (12.8, 0)):
        brush.outline(rectangle(0, 0, length, width), WHITE, 0.1)
    brush.outline(rectangle(0.3, 0, 0, 12.6), (40, 52, 56), 0.25)


def boat(brush: Brush, canvas: Colour) -> None:
    """Draw a boat."""
    hull = mirrored([(6, 0), (4.8, 0.9), (2.8, 1.6), (0, 1.9), (-5.6, 1.75)])
    brush.shadow([hull], 0.8)
    brush.fill(hull, WHITE)
    brush.fill(oval(0.4, 0, 4.6, 2.7, 2), GLASS)
    brush.fill(oval(-0.3, 0, 3.8, 2.4, 3), canvas)
    brush.fill(rectangle(-4, 0, 2.2, 2.5), (176, 160, 136))


def tree(brush: Brush, rng: np.random.Generator) -> None:
    """Draw a tree's crown."""
    clumps = [oval(*rng.normal(0, 1.3, 2), *rng.uniform(1.5, 3.5, 2)) for _ in range(16)]
    brush.shadow(clumps, 3.5)
    for clump in clumps:
        brush.fill(clump, shade((56, 78, 46), rng.uniform(0.7, 1.25)))
