"""The rendering grid's arithmetic."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qgis_plugin.layers.grid import BLOCK, Grid, choose_pixel_size

places = st.floats(-500, 2500)
areas = st.builds(
    lambda x, y, width, height: (x, y, x + width, y + height),
    places, places, st.floats(0, 900), st.floats(0, 900),
)  # fmt: skip


@given(st.lists(areas, min_size=1, max_size=4), st.floats(0.7, 3), st.integers(0, 300))
def test_blocks_cover_every_area_once_and_no_block_is_needless(areas, size, margin):
    grid = Grid.over((0, 0, 2000, 1800), size).cropped(areas, margin)
    wanted, times = np.zeros((2, grid.height, grid.width), np.uint8)
    for column, row, width, height in (grid.window(area, margin) for area in areas):
        wanted[row : row + height, column : column + width] = 1
    for column, row, width, height in grid.blocks(areas, margin):
        assert 0 < width <= BLOCK and 0 < height <= BLOCK
        assert wanted[row : row + height, column : column + width].any()
        times[row : row + height, column : column + width] += 1
    assert (wanted <= times).all() and (times <= 1).all()


def test_a_cropped_grid_keeps_the_layers_pixels_and_stays_inside_it():
    grid = Grid.over((100, 0, 1100, 500), 2).cropped([(90, 401, 201, 403)], margin=10)
    assert grid == Grid(left=100, top=424, pixel_size=2, width=61, height=22)


@pytest.mark.parametrize(
    ("levels", "chosen"),
    [([0.1, 0.2, 0.41, 0.82], 0.41), ([0.11, 0.22, 0.44], 0.22), ([0.02], 0.02), ([5, 9], 5)],
)
def test_the_level_is_the_coarsest_that_is_fine_enough(levels, chosen):
    assert choose_pixel_size(levels, 0.2, 0.4) == chosen
