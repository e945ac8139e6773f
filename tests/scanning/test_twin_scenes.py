"""One scene, stored in many ways, gives one set of objects."""

import cv2
import numpy as np
import pytest
import rasterio
from affine import Affine
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp, Resampling
from rasterio.vrt import WarpedVRT

import aerofield
from aerofield.demo.scene import CRS, GSD
from tests.helpers import (
    SHARED,
    assert_same,
    confident,
    matches,
    needs_shared,
    share_kept,
    turn_between,
    utm,
    write_raster,
)  # fmt: skip

REAL = sorted(SHARED.glob("dota-mini/val/images/*"))


def eleven_bit(path, bands):
    return write_raster(path, bands.astype(np.uint16) * 7 + 180)


def float_with_collar(path, bands):
    padded = np.pad(bands / np.float32(255), ((0, 0), (130, 70), (210, 90)), constant_values=np.nan)
    return write_raster(path, padded, utm(-210, -130))


def south_up(path, bands):
    corner = utm(0, bands.shape[1])
    return write_raster(path, bands[:, ::-1], Affine(GSD, 0, corner.c, 0, GSD, corner.f))


def turned(path, bands):
    corner = utm(bands.shape[2], 0)
    return write_raster(
        path, np.rot90(bands, axes=(1, 2)), Affine(0, -GSD, corner.c, -GSD, 0, corner.f)
    )


def finer(path, bands):
    large = [cv2.resize(band, None, fx=5, fy=5, interpolation=cv2.INTER_CUBIC) for band in bands]
    return write_raster(path, np.stack(large), utm(gsd=GSD / 5), tiled=True)


def infrared_as_alpha(path, bands):
    tags = [ColorInterp.red, ColorInterp.green, ColorInterp.blue, ColorInterp.alpha]
    infrared = np.where(bands[1:2] > 100, bands[1:2], 0)
    return write_raster(
        path, np.concatenate([bands, infrared]), edit=lambda d: setattr(d, "colorinterp", tags)
    )


def by_control_points(path, bands):
    corners = [(row, col) for row in (0, bands.shape[1]) for col in (0, bands.shape[2])]
    points = [
        GroundControlPoint(row, col, utm(col, row).c, utm(col, row).f) for row, col in corners
    ]
    return write_raster(
        path,
        bands,
        crs=None,
        edit=lambda d: setattr(d, "gcps", (points, rasterio.CRS.from_string(CRS))),
    )


def warped(crs):
    def write(path, bands):
        with (
            rasterio.open(write_raster(path.with_stem("straight"), bands)) as source,
            WarpedVRT(source, crs=crs, resampling=Resampling.cubic, add_alpha=True) as view,
        ):
            return write_raster(path, view.read(), view.transform, crs, alpha="YES")

    return write


TWINS = {
    "11-bit": (eleven_bit, 0.95),
    "float": (float_with_collar, 0.95),
    "south-up": (south_up, 1),
    "turned": (turned, 1),
    "infrared": (infrared_as_alpha, 1),
    "control points": (by_control_points, 1),
    "finer": (finer, 0.9),
    "degrees": (warped("EPSG:4326"), 0.9),
    "web mercator": (warped("EPSG:3857"), 0.9),
    "next zone": (warped("EPSG:32632"), 0.9),
}


@pytest.fixture(scope="module", params=["drawn", pytest.param("real", marks=needs_shared)])
def original(request, pixels, tmp_path_factory):
    bands = pixels
    if request.param == "real":
        with rasterio.open(REAL[0].with_stem("P0696")) as dataset:
            bands = dataset.read()[:, :1024, :1024]
    return bands, aerofield.scan(write_raster(tmp_path_factory.mktemp("twin") / "a.tif", bands))


@pytest.mark.parametrize(("write", "share"), TWINS.values(), ids=TWINS)
def test_twins_agree(tmp_path, original, write, share):
    bands, expected = original
    sure = confident(expected)
    these, those = matches(sure, aerofield.scan(write(tmp_path / "twin.tif", bands)), 0.5)
    assert len(these) >= share * len(sure) > 30
    assert np.nanmedian(turn_between(these.heading_deg, those.heading_deg)) < 2
    assert np.median(those.length_m.to_numpy() / these.length_m) == pytest.approx(1, abs=0.1)


def test_cloud_does_not_change_the_rest(tmp_path, original):
    bands = original[0].astype(np.uint16) * 7 + 180
    edge = round(0.6 * bands.shape[2])
    cloudy = bands.copy()
    cloudy[:, :, edge:] = np.random.default_rng(0).normal(9000, 80, cloudy[:, :, edge:].shape)
    clear = confident(aerofield.scan(write_raster(tmp_path / "clear.tif", bands)))
    clear = clear[clear.bounds.maxx < utm(edge - 40).c]
    assert share_kept(clear, aerofield.scan(write_raster(tmp_path / "cloudy.tif", cloudy))) >= 0.95


@pytest.mark.parametrize(("gain", "offset"), [(0.25, 0), (0.4, 130)], ids=["dark", "hazy"])
def test_dull_scenes_work(tmp_path, original, gain, offset):
    dull = write_raster(tmp_path / "dull.tif", (original[0] * gain + offset).astype(np.uint8))
    assert share_kept(confident(original[1]), aerofield.scan(dull)) >= 0.95


@needs_shared
def test_moving_the_tile_grid_keeps_confident_objects():
    kept = total = 0
    for number, path in enumerate(REAL):
        with rasterio.open(path) as dataset:
            bands = dataset.read()
        x, y = 32 * (1 + number % 11), 32 * (1 + number * 5 % 11)
        padded = np.ma.masked_all((3, bands.shape[1] + y, bands.shape[2] + x), np.uint8)
        padded[:, y:, x:] = bands
        moved = aerofield.scan(padded, transform=Affine(1, 0, -x, 0, -1, y))
        if len(sure := confident(aerofield.scan(bands))):
            kept, total = kept + len(matches(sure, moved, 0.7)[0]), total + len(sure)
    assert kept >= 0.98 * total > 500


def test_arrays_and_datasets_are_scanned_like_files(scene, pixels, found):
    with rasterio.open(scene) as dataset:
        assert_same(aerofield.scan(dataset), found)
    for array in (pixels, pixels.transpose(1, 2, 0)):
        assert_same(aerofield.scan(array, transform=utm(), crs=CRS), found, but=["scene"])


def test_a_warped_view_is_scanned_as_it_is_seen(scene, found):
    with rasterio.open(scene) as dataset, WarpedVRT(dataset, crs="EPSG:3857") as view:
        seen = aerofield.scan(view)
    assert seen.crs == "EPSG:3857"
    assert share_kept(confident(found), seen) >= 0.9


def test_a_world_file_places_a_picture(tmp_path, pixels, found):
    write_raster(tmp_path / "a.png", pixels, crs=None, driver="PNG")
    (tmp_path / "a.pgw").write_text(f"{GSD}\n0\n0\n{-GSD}\n{utm(0.5).c}\n{utm(0, 0.5).f}\n")
    placed = aerofield.scan(tmp_path / "a.png")
    assert placed.crs is None
    assert placed.length_m.isna().all() and placed.lon.isna().all()
    assert share_kept(placed, found, 0.99) == 1
    assert np.allclose(
        aerofield.scan(tmp_path / "a.png", gsd=GSD).length_m, found.length_m, rtol=0.002
    )
