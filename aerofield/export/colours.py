"""One colour a class, the same in QGIS and in previews."""

import colorsys

Colour = tuple[int, int, int]

# Bright, to stand out on imagery. In the order of DOTA's classes, so that neighbours differ.
PALETTE: tuple[Colour, ...] = (
    (255, 214, 0), (255, 138, 101), (255, 255, 255), (186, 104, 255), (0, 229, 255),
    (255, 109, 0), (57, 255, 20), (255, 64, 200), (100, 160, 255), (255, 40, 40),
    (200, 255, 120), (255, 170, 220), (255, 240, 170), (30, 90, 255), (0, 255, 170),
)  # fmt: skip


def class_colour(number: int) -> Colour:
    if number < len(PALETTE):
        return PALETTE[number]
    red, green, blue = colorsys.hsv_to_rgb(number * 0.618 % 1, 0.8, 1)
    return round(255 * red), round(255 * green), round(255 * blue)
