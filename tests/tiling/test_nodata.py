import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from rasterio.features import rasterize

from aerofield.tiling.canvas import plan_canvas
from aerofield.tiling.grid import PixelBounds
from aerofield.tiling.grouping import group_sources
from aerofield.tiling.raster.imagery import Imagery
from aerofield.tiling.raster.source import ReadOptions, describe
from tests.helpers import noise, utm, write_raster
from tests.tiling.rasters import AS_IT_IS, footprint, read_all, read_canvas

SHAPE = 900, 1200
SHEET = shapely.Polygon([(150, 0), (1200, 60), (800, 900), (0, 830)])
JPEG = {"compress": "jpeg", "photometric": "ycbcr", "tiled": True, "jpeg_quality": 60}


def land(shape=SHAPE):
    """Smooth, and far from both black and white."""
    coarse = np.random.default_rng(0).integers(80, 180, (40, 40, 3), np.uint8)
    return cv2.resize(coarse, shape[::-1]).transpose(2, 0, 1).copy()


def collared(fill, dtype="uint8"):
    return np.where(rasterize([SHEET], SHAPE), land().astype(dtype), fill)


@pytest.mark.parametrize(
    ("fill", "dtype", "profile"),
    [
        (0, "uint8", {}),
        (255, "uint8", {"tiled": True}),
        (0, "uint8", JPEG),
        (255, "uint8", JPEG),
        (0, "uint8", JPEG | {"nodata": 0}),
        (255, "uint8", {"nodata": 0}),
        (254, "uint8", {"driver": "JPEG"}),
        (0, "uint16", {}),
        (65535, "uint16", {}),
        (-9999, "float32", {}),
    ],
)
def test_a_slanted_collar_is_no_data(tmp_path, fill, dtype, profile):
    shown = footprint(write_raster(tmp_path / "a", collared(fill, dtype), **profile))
    assert shown.covers(SHEET.buffer(-3))
    assert SHEET.buffer(3).covers(shown) or (shown - SHEET.buffer(3)).area < 0.001 * SHEET.area


@pytest.mark.parametrize("fill", [0, 255])
def test_a_collar_hides_no_neighbour_and_leaves_no_gap(tmp_path, fill):
    whole = land()
    west, east = whole[:, :, :800].copy(), whole[:, :, 400:].copy()
    west[:, :, 610:], east[:, :, :210] = fill, fill
    paths = write_raster(tmp_path / "a.tif", west), write_raster(tmp_path / "b.tif", east, utm(400))
    (group,) = group_sources([describe(str(path), AS_IT_IS) for path in paths], False)
    assert np.array_equal(read_canvas(plan_canvas(group)), whole)


def test_a_white_roof_is_no_collar(tmp_path):
    bands = collared(255)
    bands[:, 300:450, 400:700] = 255
    assert footprint(write_raster(tmp_path / "a.tif", bands)).covers(
        shapely.box(400, 300, 700, 450)
    )
    bands = land()
    bands[:, -50:, :130] = bands[:, -50:, 140:200] = bands[:, -50:, 500:800] = 255
    bands[:, :60, :60] = bands[:, 200:700, 200:700] = 255
    assert footprint(write_raster(tmp_path / "b.tif", bands)).area == np.prod(SHAPE)


def test_a_stated_value_replaces_the_files_own_and_the_collar(tmp_path):
    bands = land()
    bands[:, :100], bands[:, -200:] = 0, 77
    path = write_raster(tmp_path / "a.tif", bands, nodata=0)
    assert footprint(path, ReadOptions(nodata=77)).bounds == (0, 0, 1200, 700)
    assert footprint(path, ReadOptions.of(nodata="nan")).bounds == (0, 0, 1200, 900)


def test_a_colour_can_be_no_data(tmp_path):
    bands = land()
    bands[:, :100] = np.reshape([255, 0, 254], (3, 1, 1))
    path = write_raster(
        tmp_path / "a.tif", bands, edit=lambda d: d.update_tags(NODATA_VALUES="255 0 254")
    )
    assert footprint(path).bounds == (0, 100, 1200, 900)


@pytest.fixture(scope="module")
def smeared(tmp_path_factory):
    path = write_raster(tmp_path_factory.mktemp("c") / "a.tif", collared(0), **JPEG)
    source = describe(str(path), AS_IT_IS)
    return source, Imagery(source).read(PixelBounds.of(SHAPE))[1]


@given(st.integers(0, 1100), st.integers(0, 800), st.integers(1, 100))
def test_a_collar_is_the_same_in_any_window(smeared, left, top, side):
    source, whole = smeared
    span = PixelBounds(left, top, left + side, top + side)
    valid = Imagery(source).read(span)[1]
    assert (whole[span.within(PixelBounds.of(SHAPE))] == (True if valid is None else valid)).all()


def test_specks_in_a_mask_hide_nothing(tmp_path):
    bands, valid = noise(600, 600), np.random.default_rng(0).random((600, 600)) > 0.05
    path = write_raster(tmp_path / "a.tif", bands, edit=lambda d: d.write_mask(valid))
    assert footprint(path).area > 0.999 * 600 * 600
    assert np.array_equal(read_all(path)[:, 9:-9, 9:-9], bands[:, 9:-9, 9:-9])


def test_a_mask_of_noise_has_a_short_outline(tmp_path):
    valid = np.random.default_rng(0).random((512, 512)) > 0.97
    path = write_raster(tmp_path / "a.tif", noise(512, 512), edit=lambda d: d.write_mask(valid))
    shown = footprint(path)
    assert shown.is_valid and shapely.get_num_coordinates(shown) < 10_000
