import math

import numpy as np
import pyproj
import pytest
from PIL import Image, ImageOps

import aerofield
from aerofield.errors import OptionError, SceneError
from aerofield.geo.crs import crs_name
from aerofield.tiling.canvas import plan_canvas
from aerofield.tiling.grouping import group_sources
from aerofield.tiling.raster.photo import displayed_shape, displayed_to_stored, exif_orientation
from aerofield.tiling.raster.source import ReadOptions, describe, reading_warnings
from tests.helpers import CRS, assert_same, noise, utm, write_raster
from tests.tiling.rasters import read_all, read_canvas, write_world_file

ESRI = pyproj.CRS(25833).to_wkt("WKT1_ESRI")


def write_sheet(path, bands, grid, suffix=".tfw"):
    Image.fromarray(bands.transpose(1, 2, 0)).save(path)
    write_world_file(path.with_suffix(suffix), grid)
    return path


@pytest.mark.parametrize(
    ("image", "world", "prj", "text"),
    [
        ("a.tif", ".tfw", "a.prj", ESRI),
        ("A.JPG", ".JGW", "A.PRJ", f"\ufeff{ESRI}\r\n"),
        ("a.png", ".wld", "a.png.prj", pyproj.CRS(25833).to_wkt(pretty=True)),
    ],
)
def test_a_world_file_gets_the_crs_of_its_prj(tmp_path, image, world, prj, text):
    path = write_sheet(tmp_path / image, noise(50, 50), utm(), world)
    (tmp_path / prj).write_text(text, "utf-8")
    source = describe(str(path), ReadOptions())
    assert crs_name(source.georeference.crs) == "EPSG:25833"
    assert source.gsd == pytest.approx(0.25, rel=0.01)


def test_a_stated_crs_is_for_imagery_with_coordinates_and_no_crs(tmp_path):
    options, sheet = ReadOptions.of(crs=25833), write_sheet(tmp_path / "a.tif", noise(9, 9), utm())
    (tmp_path / "a.prj").write_text("Projection UTM\nZone 33")
    with pytest.raises(SceneError, match=r"\.prj.*crs="):
        describe(str(sheet), ReadOptions())
    assert crs_name(describe(str(sheet), options).georeference.crs) == "EPSG:25833"
    own = describe(str(write_raster(tmp_path / "b.tif", noise(9, 9))), options)
    assert crs_name(own.georeference.crs) == CRS
    assert "crs= is not used" in reading_warnings(own, options)[0]
    with pytest.raises(SceneError, match="no coordinates"):
        describe(str(write_raster(tmp_path / "c.tif", noise(9, 9), crs=None)), options)


@pytest.mark.parametrize(
    "given",
    [
        {"bands": "1,2"},
        {"bands": [1.5]},
        {"stretch": 5},
        {"gsd": "fine"},
        {"crs": "EPSG:5703"},
        {"crs": "x"},
        {"nodata": [0, 0]},
    ],
)
def test_a_senseless_option_is_named(given):
    with pytest.raises(OptionError, match=f"^{next(iter(given))}= takes"):
        ReadOptions.of(**given)


@pytest.mark.filterwarnings("ignore::aerofield.errors.AerofieldWarning")
def test_sheets_with_no_crs_are_joined(tmp_path, pixels):
    whole = write_sheet(tmp_path / "whole.tif", pixels[:, 400:800], utm())
    parts = [
        write_sheet(tmp_path / f"{left}.tif", pixels[:, 400:800, left:right], utm(left))
        for left, right in ((0, 800), (500, 1440))
    ]
    assert_same(aerofield.scan(parts), aerofield.scan(whole), but=["scene"])


def test_images_with_no_coordinates_are_not_joined(tmp_path):
    paths = [write_raster(tmp_path / f"{n}.tif", noise(9, 9), crs=None) for n in range(2)]
    assert len(group_sources([describe(str(p), ReadOptions()) for p in paths], False)) == 2


@pytest.mark.parametrize(("dtype", "gain"), [("uint16", 7), ("uint8", 0.3)])
def test_pieces_get_the_stretch_of_the_whole(tmp_path, pixels, dtype, gain):
    bands = (pixels[:, 400:700, :400] * float(gain)).astype(dtype)
    pieces = [
        write_raster(tmp_path / f"{x}_{y}.tif", bands[:, y : y + 100, x : x + 100], utm(x, y))
        for x in (300, 0, 100, 200)
        for y in (0, 100, 200)
    ]
    (group,) = group_sources([describe(str(path), ReadOptions()) for path in pieces], False)
    whole = read_all(write_raster(tmp_path / "whole.tif", bands), ReadOptions())
    assert whole.mean() > 1.2 * bands.mean() or dtype == "uint16"
    assert np.array_equal(read_canvas(plan_canvas(group)), whole)


def test_colour_wins_an_overlap_with_grey(tmp_path):
    paths = [write_raster(tmp_path / f"{n}.tif", noise(9, 9, n)) for n in (1, 3)]
    (group,) = group_sources([describe(str(path), ReadOptions()) for path in paths], True)
    assert group[0].path == str(paths[1])


EQUIVALENT = {0x920A: 8.8, 0xA405: 24}
SENSOR = {0x920A: 8.8, 0xA20E: 4000.0, 0xA210: 3, 0xA002: 5280, 0xA003: 3960}
BY_FILM = 60 * math.hypot(36, 24) / 24 / 500


@pytest.mark.parametrize(
    ("lens", "xmp", "expected"),
    [
        (
            EQUIVALENT,
            '<a drone-dji:RelativeAltitude="+60.00" drone-dji:GimbalPitchDegree="-90"/>',
            BY_FILM,
        ),
        (EQUIVALENT, "<drone:RelativeAltitude>60</drone:RelativeAltitude>", BY_FILM),
        (SENSOR, "<a Camera:AboveGroundAltitude='600/10'/>", 60 * 13.2 / 8.8 / 400),
        (EQUIVALENT, '<a x:RelativeAltitude="60" x:GimbalPitchDegree="-60"/>', BY_FILM / 0.866),
        (EQUIVALENT, '<a x:RelativeAltitude="60" x:GimbalPitchDegree="-20"/>', None),
        (EQUIVALENT, '<a x:RelativeAltitude="-3.2"/>', None),
        (EQUIVALENT, '<a x:AbsoluteAltitude="460"/>', None),
        ({0x920A: 8.8}, '<a x:RelativeAltitude="60"/>', None),
    ],
)
def test_a_drone_photo_gives_its_scale(tmp_path, lens, xmp, expected):
    exif, path = Image.Exif(), str(tmp_path / "DJI_0001.JPG")
    exif.get_ifd(0x8769).update(lens)
    Image.new("RGB", (400, 300)).save(path, exif=exif, xmp=xmp.encode())
    source = describe(path, ReadOptions())
    assert source.gsd == (expected and pytest.approx(expected, rel=1e-3))
    words = "height above take-off" if expected else "counts depend on it"
    assert words in reading_warnings(source, ReadOptions())[0]
    assert describe(path, ReadOptions(gsd=0.5)).gsd == pytest.approx(0.5)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_displayed_pixels_are_found_where_pillow_finds_them(tmp_path, orientation):
    stored, exif = np.arange(12, dtype=np.uint8).reshape(3, 4), Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(stored).save(tmp_path / "a.png", exif=exif)
    with Image.open(tmp_path / "a.png") as image:
        displayed = np.array(ImageOps.exif_transpose(image))
    assert exif_orientation(tmp_path / "a.png") == orientation
    assert displayed_shape(stored.shape, orientation) == displayed.shape
    centres = np.indices(displayed.shape)[::-1].transpose(1, 2, 0) + 0.5
    cols, rows = (
        displayed_to_stored(centres, stored.shape, orientation).astype(int).transpose(2, 0, 1)
    )
    assert np.array_equal(stored[rows, cols], displayed)
