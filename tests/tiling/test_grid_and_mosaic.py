from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from aerofield.tiling.grid import PixelBounds, TileGrid
from aerofield.tiling.mosaic import Cells, feather, spray

grids = st.builds(
    TileGrid,
    st.tuples(st.integers(1, 700), st.integers(1, 700)),
    st.sampled_from([128, 416]),
    st.sampled_from([0, 16, 32, 64]),
)


@given(grids)
def test_tiles_cover_the_image_and_none_is_spare(grid):
    coats = np.zeros(grid.shape, int)
    windows = [
        t.clipped(PixelBounds.of(grid.shape)).within(PixelBounds.of(grid.shape))
        for t in grid.tiles(PixelBounds.of(grid.shape))
    ]
    for window in windows:
        coats[window] += 1
    assert coats.min() == 1
    assert coats[windows[-1]].min() == 1


@given(grids, st.integers(1, 5), st.integers(-50, 700), st.integers(1, 300))
def test_a_span_gets_just_the_tiles_that_touch_it(grid, tiles, start, size):
    span = PixelBounds(start, start, start + size, start + size)
    every = grid.tiles(PixelBounds(0, 0, 9999, 9999))
    assert grid.tiles(span) == [tile for tile in every if not tile.clipped(span).is_empty]
    cuts = grid.cuts(0, tiles)
    assert all(a < b for a, b in pairwise(cuts))
    assert cuts[-1] >= grid.shape[0]


@given(grids, st.sampled_from([4, 16]))
def test_a_field_that_the_tiles_agree_on_comes_back(grid, stride):
    rows, cols = np.indices((grid.size // stride,) * 2).reshape(2, -1)
    patches = []
    for tile in grid.tiles(PixelBounds.of(grid.shape)):
        place = np.column_stack([rows + tile.top // stride, cols + tile.left // stride])
        cells = Cells(rows * 0, rows, cols, np.full(len(rows), 0.7), place.astype(float))
        patches.append(feather(cells, tile, grid, stride))
    mosaic = spray(patches)
    assert np.all(np.diff(mosaic.keys()) > 0)
    assert np.allclose(mosaic.values, 0.7, atol=1e-5)
    assert np.allclose(mosaic.votes, np.column_stack([mosaic.rows, mosaic.cols]))


def test_vectors_are_blended_by_strength():
    def coat(strength, vector):
        return Cells(*np.zeros((3, 1), int), np.array([strength]), np.array([vector], float))

    mosaic = spray([coat(0.6, [1, 0]), coat(0.2, [0, 1])])
    assert np.allclose(mosaic.votes, [[0.75, 0.25]])
