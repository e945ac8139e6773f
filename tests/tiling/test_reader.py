import numpy as np
import pytest
import rasterio
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from rasterio.enums import ColorInterp, Resampling
from rasterio.windows import Window

from aerofield.errors import SceneError
from aerofield.tiling.grid import PixelBounds
from aerofield.tiling.raster import sparse
from aerofield.tiling.raster.decoding import rasterfile, spool
from aerofield.tiling.raster.source import ReadOptions, describe
from aerofield.tiling.reader import Reader
from tests.helpers import noise, utm, write_raster
from tests.tiling.rasters import footprint, open_canvas, read_all

RED, GREEN, BLUE, ALPHA = ColorInterp.red, ColorInterp.green, ColorInterp.blue, ColorInterp.alpha


@pytest.mark.parametrize(
    ("name", "profile"),
    [
        ("tiled.tif", {"tiled": True}),
        ("striped.tif", {"compress": "lzw"}),
        ("one-strip.tif", {"compress": "deflate", "blockysize": 2100}),
        ("planar.tif", {"interleave": "band"}),
        ("cog.tif", {"driver": "COG"}),
        ("picture.png", {"driver": "PNG"}),
        ("wavelet.jp2", {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100}),
    ],
)
@pytest.mark.parametrize("memory", [0, 1 << 30])
def test_every_layout_reads_the_same(tmp_path, monkeypatch, name, profile, memory):
    monkeypatch.setattr(spool, "SPOOL_MEMORY_BYTES", memory)
    bands = noise(2100, 130)
    assert np.array_equal(read_all(write_raster(tmp_path / name, bands, **profile)), bands)


@pytest.mark.parametrize("driver", ["GTiff", "PNG"])
def test_a_striped_file_is_decoded_once(tmp_path, monkeypatch, driver):
    path, decoded = write_raster(tmp_path / "wide", noise(700, 1700), driver=driver), []
    decode = rasterfile.RasterFile._decode
    monkeypatch.setattr(
        rasterfile.RasterFile, "_decode", lambda s, span: decoded.append(span) or decode(s, span)
    )
    read_all(path, ReadOptions())
    assert sum(np.prod(span.shape) for span in decoded) == 700 * 1700


@pytest.fixture(scope="module")
def sheared(tmp_path_factory):
    transform = Affine(0.07, 0.02, 520_000, 0.01, -0.09, 5_960_000)
    canvas = open_canvas(
        write_raster(tmp_path_factory.mktemp("s") / "s.tif", noise(1600, 1900), transform)
    )
    return canvas, Reader().read(canvas, PixelBounds(-64, -64, 1100, 1100))


@given(*[st.integers(-64, 800)] * 2, *[st.integers(1, 300)] * 2)
def test_a_pixel_is_the_same_in_any_window(sheared, left, top, width, height):
    canvas, whole = sheared
    span = PixelBounds(left, top, left + width, top + height)
    assert np.array_equal(
        Reader().read(canvas, span), whole[span.within(PixelBounds(-64, -64, 1100, 1100))]
    )


@pytest.mark.parametrize("gsd", [0.011, 0.05, 0.13, 0.8])
@pytest.mark.parametrize("overviews", [[], [2, 4]])
def test_resampling_moves_nothing(tmp_path, gsd, overviews):
    side = round(36 / gsd)
    bands = np.full((1, side, side), 1, np.uint8)
    bands[:, side // 4 : side // 2, side // 2 : side * 7 // 8] = 201
    path = write_raster(
        tmp_path / "a.tif",
        bands,
        utm(gsd=gsd),
        tiled=True,
        edit=lambda d: d.build_overviews(overviews, Resampling.average),
    )
    canvas, mass = open_canvas(path), np.maximum(read_all(path)[0].astype(float) - 1, 0)
    middle = [(mass * (index + 0.5)).sum() / mass.sum() for index in np.indices(mass.shape)[::-1]]
    expected = np.array([side // 2 + side * 7 // 8, side // 4 + side // 2]) / 2
    assert 0.2 - 1e-6 <= canvas.gsd <= 0.5 + 1e-6
    assert np.abs(canvas.from_source(expected, canvas.sources[0]) - middle).max() < 0.15


def test_reduced_pixels_do_not_depend_on_the_cache(tmp_path):
    canvas, span = (
        open_canvas(write_raster(tmp_path / "a.tif", noise(600, 700))),
        PixelBounds(0, 0, 50, 50),
    )
    assert np.array_equal(Reader([4, 16]).read(canvas, span, 16), Reader().read(canvas, span, 16))


def tagged(*colours):
    return lambda dataset: setattr(dataset, "colorinterp", colours)


def named(*names):
    return lambda dataset: setattr(dataset, "descriptions", names)


@pytest.mark.parametrize(
    ("count", "dtype", "edit", "expected"),
    [
        (1, "uint16", None, (1,)),
        (3, "float32", None, (1, 2, 3)),
        (4, "uint8", None, (1, 2, 3)),
        (3, "uint8", tagged(BLUE, GREEN, RED), (3, 2, 1)),
        (4, "int16", named("Blue", "Green", "Red", "NIR"), (3, 2, 1)),
        (
            5,
            "uint16",
            named("coastal blue", "red edge", "B2 blue", "B3 green", "B4 red"),
            (5, 4, 3),
        ),
    ],
)
def test_bands_are_chosen(tmp_path, count, dtype, edit, expected):
    path = write_raster(tmp_path / "a.tif", noise(8, 8, count).astype(dtype), edit=edit)
    assert describe(str(path), ReadOptions()).bands.indexes == expected


@pytest.mark.parametrize(("count", "dtype"), [(4, "uint16"), (8, "uint8"), (8, "int16")])
def test_unnamed_bands_are_not_guessed(tmp_path, count, dtype):
    path = write_raster(tmp_path / "a.tif", noise(8, 8, count).astype(dtype))
    with pytest.raises(SceneError, match="give bands="):
        describe(str(path), ReadOptions())
    options = ReadOptions(bands=(3, 2, 1), stretch=(0, 255))
    assert np.array_equal(read_all(path, options), noise(8, 8, count)[2::-1])


def test_a_palette_is_looked_up(tmp_path):
    colours = {0: (9, 8, 7, 255), 1: (200, 100, 50, 255)}
    bands = np.array([[[0, 1]]], np.uint8)
    path = write_raster(tmp_path / "a.tif", bands, edit=lambda d: d.write_colormap(1, colours))
    assert read_all(path, ReadOptions())[:, 0].T.tolist() == [[9, 8, 7], [200, 100, 50]]


@pytest.mark.parametrize("kind", ["black", "white", "nan", "alpha", "mask"])
def test_a_collar_is_no_data_and_a_speck_is_not(tmp_path, kind):
    bands, valid = (
        noise(200, 600).astype("float32" if kind == "nan" else "uint8"),
        np.ones((200, 600), bool),
    )
    valid[:, 500:] = False
    profile = {}
    if kind == "alpha":
        bands = np.concatenate([bands, valid[None] * np.uint8(255)])
        profile = {"edit": tagged(RED, GREEN, BLUE, ALPHA)}
    elif kind == "mask":
        profile = {"edit": lambda dataset: dataset.write_mask(valid)}
    else:
        value = {"black": 0, "white": 255, "nan": np.nan}[kind]
        bands[:, ~valid] = bands[:, 50:60, 50:90] = value
        profile = {} if kind == "nan" else {"nodata": value}
    path = write_raster(tmp_path / "a.tif", bands, **profile)
    assert footprint(path).area == 200 * 500
    assert not read_all(path)[:, ~valid].any()
    assert kind != "white" or read_all(path)[:, 50:60, 50:90].min() == 255


def test_infrared_tagged_alpha_hides_nothing(tmp_path):
    bands = noise(300, 300, 4)
    bands[3, :200] = 0
    path = write_raster(tmp_path / "a.tif", bands, edit=tagged(RED, GREEN, BLUE, ALPHA))
    assert np.array_equal(read_all(path), bands[:3])


@pytest.mark.parametrize("profile", [{"sparse_ok": True}, {"compress": "deflate"}])
def test_vacant_blocks_are_never_decoded(tmp_path, monkeypatch, profile):
    monkeypatch.setattr(sparse, "MIN_PIXELS", 0)
    path, window = tmp_path / "a.tif", Window(1100, 600, 100, 100)
    with rasterio.open(
        path, "w", "GTiff", 2048, 2048, 3, None, None, "uint8", 0, tiled=True, **profile
    ) as file:
        file.write(noise(100, 100), window=window)
    assert open_canvas(path).area.bounds == (1024, 512, 1280, 768)
    assert np.array_equal(read_all(path)[:, *window.toslices()], noise(100, 100))


@pytest.mark.parametrize(
    "profile",
    [
        {"driver": "PNG"},
        {"driver": "JPEG"},
        {"compress": "jpeg", "tiled": True},
        {"compress": "jpeg", "tiled": True, "photometric": "ycbcr"},
        {"compress": "deflate"},
    ],
)
@pytest.mark.parametrize("damage", ["truncated", "overwritten"])
def test_damage_is_never_read_as_land(tmp_path, profile, damage):
    path = write_raster(tmp_path / "a", noise(600, 600), **profile)
    content = path.read_bytes()
    half = len(content) // 2
    path.write_bytes(
        content[:half]
        + (b"" if damage == "truncated" else b"\xff\xd9" * 200 + content[half + 400 :])
    )
    with pytest.raises(SceneError, match=r"copy.* it again"):
        read_all(path, ReadOptions())


@pytest.mark.parametrize("block", [128, 512])
@pytest.mark.parametrize("bands", [(1, 2, 3), (3, 2, 1)])
def test_jpeg_tiles_decode_as_gdal_does_but_for_rounding(tmp_path, pixels, block, bands):
    profile = {"tiled": True, "blockxsize": block, "blockysize": block, "compress": "jpeg"}
    path = write_raster(tmp_path / "a.tif", pixels, photometric="ycbcr", **profile)
    options = ReadOptions(bands, (0, 255))
    assert describe(str(path), options).has_jpeg_tiles
    with rasterio.open(path) as dataset:
        assert np.abs(read_all(path, options).astype(int) - dataset.read(bands)).mean() < 0.5
