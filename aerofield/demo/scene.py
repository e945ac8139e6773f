"""The demo's scene: an airfield by the water. It is drawn, and shows no real place."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import rasterio
from affine import Affine

from aerofield.demo import sprites
from aerofield.demo.sprites import WHITE, Brush, Colour, rectangle

WIDTH, HEIGHT, GSD = 360, 260, 0.25
"""In metres."""
OVERSAMPLING = 3
CRS, WEST, NORTH = "EPSG:32631", 520_000, 5_960_000  # open sea, so that it covers no real ground

PLANES = ((45, 42, 165), (105, 44, 195), (168, 40, 180), (235, 52, 130), (305, 60, 275))
"""East, south and heading."""
PAINTS = (
    (238, 238, 236),
    (176, 180, 186),
    (168, 36, 38),
    (44, 70, 132),
    (60, 62, 66),
    (222, 224, 226),
)
GRASS, CONCRETE, ASPHALT = (98, 112, 72), (158, 155, 146), (108, 108, 110)


def write_scene(path: Path) -> None:
    """Draw the scene, and save it as a GeoTIFF in UTM."""
    rgb = draw_scene()
    with rasterio.open(
        path,
        "w",
        driver="GTiff",
        width=rgb.shape[1],
        height=rgb.shape[0],
        count=3,
        dtype="uint8",
        crs=CRS,
        transform=Affine(GSD, 0, WEST, 0, -GSD, NORTH),
        tiled=True,
        compress="deflate",
    ) as file:
        file.write(rgb.transpose(2, 0, 1))
        file.update_tags(TIFFTAG_IMAGEDESCRIPTION="Drawn by aerofield demo: not real imagery")


def draw_scene() -> Any:
    """Draw an airfield, a car park, courts, tanks and a marina, as uint8 (rows, cols, 3)."""
    rng, per_metre = np.random.default_rng(0), OVERSAMPLING / GSD
    image = np.empty((round(HEIGHT * per_metre), round(WIDTH * per_metre), 3), np.uint8)
    brush = Brush(image, per_metre)
    brush.fill(rectangle(WIDTH / 2, HEIGHT / 2, WIDTH + 2, HEIGHT + 2), GRASS)
    for draw in (_airfield, _car_park, _courts, _tank_farm, _marina):
        draw(brush, rng)
    for x in rng.uniform(4, 210, 22):
        sprites.tree(brush.at(x, rng.uniform(198, 203), 0), rng)
    small = cv2.resize(
        image, None, fx=1 / OVERSAMPLING, fy=1 / OVERSAMPLING, interpolation=cv2.INTER_AREA
    )
    return _weathered(small, rng)


def _paint(rng: np.random.Generator) -> Colour:
    return PAINTS[rng.integers(len(PAINTS))]


def _airfield(brush: Brush, rng: np.random.Generator) -> None:
    for x in range(0, WIDTH + 8, 8):
        for y in range(8, 100, 8):
            brush.fill(rectangle(x, y, 8, 8), sprites.shade(CONCRETE, rng.uniform(0.97, 1.03)))
    brush.outline(rectangle(WIDTH / 2, 86, WIDTH, 0), (206, 180, 84), 0.3)
    for x, y, heading in PLANES:
        stand = brush.at(x, y, heading, rng.uniform(0.8, 1))
        stand.outline(rectangle(0, 0, 56, 0), (206, 180, 84), 0.25)
        sprites.airliner(stand, PAINTS[rng.integers(2, 4)])


def _car_park(brush: Brush, rng: np.random.Generator) -> None:
    brush.fill(rectangle(WIDTH / 2, 114, WIDTH, 9), ASPHALT)
    brush.fill(rectangle(72, 155, 124, 74), ASPHALT)
    for x in range(0, WIDTH, 9):
        brush.fill(rectangle(x, 114, 3, 0.15), WHITE)
    for x in (30, 150, 205, 310):
        sprites.car(brush.at(x, 116.2, 90), _paint(rng))
        sprites.car(brush.at(x + 22, 111.8, 270), _paint(rng))
    for y, heading in ((130, 180), (136, 0), (152, 180), (158, 0), (174, 180), (180, 0)):
        for x in np.arange(17, 88, 2.9):
            brush.fill(rectangle(x + 1.45, y, 0.06, 5.2), (190, 190, 186))
            if rng.random() < 0.65:
                sprites.car(
                    brush.at(x, y + rng.normal(0, 0.2), heading + rng.normal(0, 2)), _paint(rng)
                )
    for y in np.arange(134, 180, 5.5):
        sprites.truck(brush.at(116, y, 245), _paint(rng))


def _courts(brush: Brush, rng: np.random.Generator) -> None:
    brush.fill(rectangle(178, 156, 66, 42), (84, 128, 98))
    brush.outline(rectangle(178, 156, 66, 42), (60, 70, 62), 0.3)
    for x in (154, 170, 186, 202):
        sprites.tennis_court(brush.at(x, 156, 0), (66, 98, 148))


def _tank_farm(brush: Brush, rng: np.random.Generator) -> None:
    brush.fill(rectangle(288, 162, 120, 72), (150, 138, 116))
    for x in (248, 286, 324):
        for y in (146, 179):
            brush.outline(rectangle(x, y, 37, 32), (176, 168, 150), 0.8)
            sprites.tank(brush.at(x - 1, y + 1, 90), rng.uniform(15, 21))


def _marina(brush: Brush, rng: np.random.Generator) -> None:
    brush.fill(rectangle(WIDTH / 2, 236, WIDTH + 2, 52), (36, 58, 62))
    brush.fill(rectangle(WIDTH / 2, 209, WIDTH + 2, 3), CONCRETE)
    for x in (60, 110, 160):
        brush.fill(rectangle(x, 231, 2.2, 42), (166, 156, 140))
        for y in np.arange(216, 252, 5.4):
            for side, heading in ((-8, 90), (8, 270)):
                brush.fill(rectangle(x + side / 1.6, y + 2.7, 9, 0.6), (166, 156, 140))
                if rng.random() < 0.8:
                    cover = PAINTS[rng.choice([0, 0, 3])]
                    sprites.boat(brush.at(x + side, y, heading, rng.uniform(0.8, 1.05)), cover)
    sprites.boat(brush.at(270, 238, 65, 1.7), WHITE)


def _weathered(rgb: Any, rng: np.random.Generator) -> Any:
    """Blotches of every size, a soft lens and sensor noise: flat colour looks like nothing real."""
    height, width, _ = rgb.shape
    light = np.ones((height, width), np.float32)
    for size in (2, 6, 24, 120):
        noise = rng.normal(0, 0.018, (height // size, width // size)).astype(np.float32)
        light += cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC)
    soft = cv2.GaussianBlur(rgb * light[..., None], (0, 0), 0.5)
    return (soft + rng.normal(0, 1.2, rgb.shape)).clip(0, 255).astype(np.uint8)
