import contextlib
import logging
import sqlite3
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from rasterio.enums import Resampling
from rasterio.env import get_gdal_config

from aerofield.errors import AerofieldError, SceneError
from aerofield.tiling.grid import PixelBounds
from aerofield.tiling.raster.decoding import rasterfile
from aerofield.tiling.raster.gdal import block_cache, block_place
from aerofield.tiling.raster.imagery import Imagery
from aerofield.tiling.raster.source import ReadOptions, describe
from tests.helpers import noise, utm, write_raster
from tests.tiling.rasters import AS_IT_IS, read_all

JPEG_TILES = {"compress": "jpeg", "tiled": True, "photometric": "ycbcr"}


@pytest.mark.parametrize("profile", [{"driver": "JPEG"}, JPEG_TILES])
def test_damage_is_noticed_with_logging_disabled(tmp_path, profile):
    path = write_raster(tmp_path / "a", noise(600, 600), **profile)
    content, half = path.read_bytes(), path.stat().st_size // 2
    path.write_bytes(content[:half] + b"\xff\xd9" * 200 + content[half + 400 :])
    logging.disable()
    try:
        with pytest.raises(SceneError, match="damaged"):
            read_all(path)
    finally:
        logging.disable(logging.NOTSET)


@pytest.mark.parametrize("driver", ["ENVI", "PCIDSK", "EHdr", "BMP"])
def test_a_truncated_raw_raster_is_refused(tmp_path, driver):
    path = write_raster(tmp_path / "a.dat", noise(600, 600), driver=driver)
    assert np.array_equal(read_all(path), noise(600, 600))
    path.write_bytes(path.read_bytes()[:900_000])
    with pytest.raises(SceneError, match="again"):
        read_all(path)


@pytest.mark.parametrize("tile_format", ["PNG", "JPEG"])
@pytest.mark.parametrize("kept", [3, 2000])
def test_a_damaged_tile_of_a_geopackage_is_noticed(tmp_path, tile_format, kept):
    path = tmp_path / "a.gpkg"
    write_raster(path, noise(600, 600), driver="GPKG", tile_format=tile_format)
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        cut = "UPDATE a SET tile_data = substr(tile_data, 1, ?) WHERE tile_row = 1"
        assert database.execute(cut, [kept]).rowcount
    with pytest.raises(SceneError, match="damaged"):
        read_all(path)


@pytest.mark.parametrize("state", ["sound", "empty", "unfinished", "stale"])
def test_only_sound_overviews_are_used(tmp_path, pixels, state):
    def write(name, bands, overviews):
        def build(dataset):
            dataset.build_overviews(overviews, Resampling.average)

        return write_raster(tmp_path / name, bands, utm(gsd=0.05), tiled=True, edit=build)

    path = write("a.tif", pixels, [2, 4])
    for level in range(2) if state != "sound" else ():
        with rasterio.open(f"GTIFF_DIR:{level + 2}:{path}") as overview:
            places = [block_place(overview, 1, *at) for at, _ in overview.block_windows(1)]
        with path.open("r+b") as file:
            for offset, size in places[-1:] if state == "unfinished" else places:
                file.seek(offset)
                file.write((b"\xf0" if state == "stale" else b"\0") * size)
    assert Imagery(describe(str(path), AS_IT_IS)).best_overview(4) == (
        1 if state == "sound" else None
    )
    assert np.abs(read_all(path).astype(int) - read_all(write("b.tif", pixels, []))).mean() < 2


def write_png_that_claims(path, side):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    body = chunk(b"IDAT", zlib.compress(bytes(1000))) + chunk(b"IEND", b"")
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + header + body)


@pytest.mark.parametrize("layout", ["png", "strips", "one strip", "huge tiles"])
def test_a_small_file_that_claims_gigabytes_is_refused_by_its_header(tmp_path, layout):
    path = tmp_path / "a"
    profile = {"width": 200_000, "height": 200_000, "count": 3, "dtype": "uint8", "sparse_ok": True}
    if layout == "one strip":
        profile |= {
            "width": 15_000,
            "height": 15_000,
            "blockysize": 15_000,
            "dtype": "uint16",
            "compress": "deflate",
        }
    elif layout == "huge tiles":
        profile |= {"tiled": True, "blockxsize": 16_384, "blockysize": 16_384}
    if layout == "png":
        write_png_that_claims(path, 1_000_000)
    else:
        rasterio.open(path, "w", "GTiff", **profile).close()
    with pytest.raises(SceneError, match="would unpack to"):
        describe(str(path), ReadOptions())


@pytest.fixture(scope="module")
def jpeg_tiles(tmp_path_factory):
    path = tmp_path_factory.mktemp("jpeg") / "a.tif"
    return write_raster(path, noise(48, 48), blockxsize=32, blockysize=32, **JPEG_TILES)


@given(st.lists(st.tuples(st.integers(0, 1500), st.integers(0, 255)), min_size=1, max_size=4))
def test_any_jpeg_tile_table_gives_pixels_or_our_error(jpeg_tiles, edits):
    content = bytearray(jpeg_tiles.read_bytes())
    for place, value in edits:
        content[place] = value
    (path := jpeg_tiles.with_name("b.tif")).write_bytes(content)
    with contextlib.suppress(AerofieldError):
        imagery = Imagery(describe(str(path), ReadOptions()))
        corner = PixelBounds(0, 0, 48, 48).clipped(PixelBounds.of(imagery.source.shape))
        assert imagery.read(corner)[0].shape == (*corner.shape, 3)


def test_gdal_decodes_jpeg_tiles_where_simplejpeg_is_absent(jpeg_tiles, monkeypatch):
    monkeypatch.setattr(rasterfile, "simplejpeg", None)
    with rasterio.open(jpeg_tiles) as dataset:
        assert np.array_equal(read_all(jpeg_tiles), dataset.read())


def test_the_block_cache_is_restored_and_the_users_own_size_wins():
    before = get_gdal_config("GDAL_CACHEMAX")
    with block_cache():
        with block_cache():
            pass
        assert get_gdal_config("GDAL_CACHEMAX") == 96 << 20
    assert get_gdal_config("GDAL_CACHEMAX") == before
    with rasterio.Env(GDAL_CACHEMAX=7 << 20), block_cache():
        assert get_gdal_config("GDAL_CACHEMAX") == 7 << 20


def test_importing_changes_neither_warnings_nor_logging():
    script = """
import logging, warnings, cv2, pyproj, rasterio.features, shapely
state = lambda: (list(warnings.filters), list(logging.getLogger("rasterio").handlers))
before = state()
import aerofield.tiling.reader
assert state() == before
"""
    subprocess.run([sys.executable, "-c", script], check=True)
