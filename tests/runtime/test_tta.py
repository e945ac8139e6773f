import numpy as np
import pytest

from aerofield.runtime.base import Tile
from aerofield.runtime.tta import VIEWS, TTARuntime
from aerofield.tiling.grid import PixelBounds
from aerofield.tiling.mosaic import Cells
from tests.perfect import LAYOUT, paint

SIDE, SHIP = 64, LAYOUT.names.index("ship")


class DotReader:
    """Paints the ship whose stern is the red pixel and whose bow is the green one."""

    batch_size = 1

    def predict(self, tiles, floor):
        stern, bow = (np.argwhere(tiles[0].rgb[..., band])[0, ::-1] + 0.5 for band in (0, 1))
        dx, dy = bow - stern
        box = np.array([[*(bow + stern) / 2, np.hypot(dx, dy), 10, np.arctan2(dy, dx)]])
        field = paint(box, np.array([SHIP]), LAYOUT, LAYOUT.bands[0], (SIDE // 4,) * 2)
        rows, cols = np.nonzero(field[..., SHIP])
        planes, votes = np.full(len(rows), SHIP), LAYOUT.vote_channels(np.array([SHIP]))[0]
        return [[Cells(planes, rows, cols, field[rows, cols, SHIP], field[rows, cols][:, votes])]]


@pytest.mark.parametrize("count", range(2, 9))
def test_every_view_of_a_flawless_network_gives_the_same_field(count):
    rgb = np.zeros((SIDE, SIDE, 3), np.uint8)
    rgb[11, 7, 0] = rgb[30, 41, 1] = 255
    tiles = [Tile(rgb, PixelBounds(0, 0, SIDE, SIDE), 1)]
    [[plain]] = DotReader().predict(tiles, 0)
    [[mean]] = TTARuntime(DotReader(), count, [4]).predict(tiles, 0)
    for ours, theirs in zip(mean, plain, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_the_views_all_differ():
    assert len(set(VIEWS)) == 8
