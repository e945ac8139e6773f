import shutil
import sqlite3
import zipfile
from contextlib import closing

import geopandas
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from aerofield.errors import OptionError
from aerofield.geo import polygons
from aerofield.geo.polygons import clip, coarse_buffer, dissolve
from aerofield.tiling.aoi import read_aoi
from tests.helpers import CRS, noise, utm, write_raster
from tests.tiling.rasters import open_canvas

WEST, NORTH = utm().c, utm().f
SITES = [shapely.box(WEST + x, NORTH - 20, WEST + x + 10, NORTH - 10) for x in (5, 25)]
IN_PIXELS = shapely.box(20, 40, 60, 80) | shapely.box(100, 40, 140, 80)


@pytest.fixture
def canvas(tmp_path):
    return open_canvas(write_raster(tmp_path / "scene.tif", noise(200, 200)))


def assert_is_the_sites(source, canvas):
    assert (read_aoi(source).on(canvas) ^ IN_PIXELS).area < 1


def kml():
    rings = [
        " ".join(f"{x},{y},0" for x, y in site.exterior.coords)
        for site in geopandas.GeoSeries(SITES, crs=CRS).to_crs(4326)
    ]
    one, other = (
        f"<Placemark><Polygon><outerBoundaryIs><LinearRing><coordinates>{ring}</coordinates>"
        "</LinearRing></outerBoundaryIs></Polygon></Placemark>"
        for ring in rings
    )
    pin = "<Placemark><Point><coordinates>3,53</coordinates></Point></Placemark>"
    folder = "<Folder><name>{}</name>{}</Folder>".format
    body = folder("Site", one + pin) + folder("More", folder("Site", other)) + folder("Pins", pin)
    return f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{body}</Document></kml>'


@pytest.mark.parametrize("name", ["a.kml", "A.KML", "a.kmz", "A.KMZ", "a!.zip"])
def test_all_folders_of_a_kml_count_and_its_pins_do_not(tmp_path, canvas, name):
    if name.lower().endswith("kml"):
        (tmp_path / name).write_text(kml())
    else:
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.writestr("doc.kml", kml())
    assert_is_the_sites(tmp_path / name, canvas)


def test_a_zipped_folder_gives_its_one_layer_of_polygons(tmp_path, canvas):
    folder, sites = tmp_path / "made/Site Files", geopandas.GeoSeries(SITES, crs=CRS)
    folder.mkdir(parents=True)
    sites.to_file(folder / "site.shp")
    sites.centroid.to_file(folder / "gates.shp")
    (folder / "._site.shp").write_bytes(b"junk")
    assert_is_the_sites(shutil.make_archive(tmp_path / "a", "zip", tmp_path / "made"), canvas)
    sites.to_file(folder / "lots.shp")
    with pytest.raises(OptionError, match="layers lots, site"):
        read_aoi(shutil.make_archive(tmp_path / "b", "zip", tmp_path / "made"))


def test_a_geopackages_undefined_crs_is_none(tmp_path, canvas):
    geopandas.GeoSeries(SITES, crs=CRS).to_file(tmp_path / "a.gpkg")
    with closing(sqlite3.connect(tmp_path / "a.gpkg")) as database, database:
        for table in ("gpkg_contents", "gpkg_geometry_columns"):
            database.execute(f"UPDATE {table} SET srs_id = 0")
    assert_is_the_sites(tmp_path / "a.gpkg", canvas)


def test_a_geometry_or_bounds_are_in_the_scenes_crs(canvas):
    assert_is_the_sites(shapely.multipolygons(SITES), canvas)
    assert read_aoi(SITES[0].bounds).on(canvas).bounds == (20, 40, 60, 80)


@pytest.mark.parametrize("source", [(1, 2, 3), (3, 0, 1, 1), 5, {"a": 1}, shapely.Point(0, 0)])
def test_anything_else_is_refused(source):
    with pytest.raises(OptionError, match="aoi="):
        read_aoi(source)


def random_discs(seed, count):
    rng = np.random.default_rng(seed)
    return shapely.buffer(
        shapely.points(rng.uniform(-900, 900, (count, 2))),
        rng.uniform(1, 400, count) ** 2 / 400,
        quad_segs=3,
    )


@given(st.integers(0, 99), st.integers(1, 30), st.integers(5, 300))
def test_a_coarse_buffer_holds_the_true_one_and_little_more(seed, count, distance):
    shape = shapely.union_all(random_discs(seed, count)) - shapely.Point(0, 0).buffer(200)
    coarse = coarse_buffer(shape, distance)
    assert coarse.is_valid
    if not shape.is_empty:
        assert coarse.covers(shape.buffer(0.99 * distance))
        assert shape.buffer(2.5 * distance).covers(coarse)


@pytest.mark.parametrize("seed", range(5))
def test_dissolving_and_clipping_agree_with_geos(monkeypatch, seed):
    monkeypatch.setattr(polygons, "FEW", 0)
    discs, window = random_discs(seed, 25), shapely.Point(0, 0).buffer(700)
    whole = shapely.union_all(discs)
    assert dissolve(discs).is_valid and (dissolve(discs) ^ whole).area < 1e-6
    assert shapely.area(clip(shapely.get_parts(whole), window)).sum() == pytest.approx(
        (whole & window).area
    )
