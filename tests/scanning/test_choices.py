"""Thresholds, classes, areas of interest and scale."""

import json
from pathlib import Path

import geopandas
import numpy as np
import pytest
import shapely
from affine import Affine

import aerofield
from aerofield.demo.scene import CRS
from aerofield.errors import OptionError, SceneError
from aerofield.tiling.raster.decoding.rasterfile import RasterFile
from tests.helpers import (
    SHARED,
    assert_same,
    needs_shared,
    noise,
    run,
    share_kept,
    utm,
    write_raster,
)


def test_min_score_works_both_ways(scene, found):
    low, high = aerofield.scan(scene, min_score=0.05), aerofield.scan(scene, min_score=0.9)
    assert len(low) > len(found) > len(high) > 0
    assert low.score.min() < found.score.min() < 0.9 <= high.score.min()
    assert share_kept(high, low, 0.8) == 1


def test_classes_only_filter(scene, found):
    expected = found[found.label.isin(["plane", "storage-tank"])].reset_index(drop=True)
    assert_same(aerofield.scan(scene, classes="Plane, storage_tank"), expected, but=["id"])


@pytest.mark.parametrize(
    ("typo", "hint"),
    [("planes", "plane"), ("harbour", "harbor"), ("vehicle", "small-vehicle or large-vehicle")],
)
def test_a_typo_gets_the_nearest_class(scene, typo, hint):
    with pytest.raises(OptionError, match=f"did you mean {hint}"):
        aerofield.scan(scene, classes=[typo])


@pytest.mark.parametrize(
    ("name", "crs"), [("a.gpkg", CRS), ("a.geojson", 4326), ("a!b;.shp", 3857)]
)
def test_an_aoi_keeps_the_objects_centred_in_it(tmp_path, scene, found, name, crs):
    area = shapely.Point(utm(220).c, utm(0, 600).f).buffer(30)
    geopandas.GeoSeries([area], crs=CRS).to_crs(crs).to_file(tmp_path / f"plain{Path(name).suffix}")
    for part in list(tmp_path.iterdir()):
        part.rename(part.with_stem(Path(name).stem))
    inside = aerofield.scan(scene, tmp_path / "out.gpkg", aoi=tmp_path / name)
    expected = found[found.centroid.within(area)]
    assert len(inside) == len(expected) > 20
    assert share_kept(expected, inside, 0.95) == 1
    coverage = geopandas.read_file(tmp_path / "out.gpkg", layer="coverage")
    assert coverage.area.sum() == pytest.approx(area.area, rel=0.02)


def test_an_aoi_reads_little_else(tmp_path, monkeypatch):
    path = write_raster(tmp_path / "a.tif", np.tile(noise(512, 512), (1, 12, 12)), tiled=True)
    spans, decode = [], RasterFile._decode
    monkeypatch.setattr(
        RasterFile, "_decode", lambda s, span, o: spans.append(span) or decode(s, span, o)
    )
    aerofield.scan(
        path,
        aoi=geopandas.GeoSeries([shapely.Point(utm(3000).c, utm(0, 3000).f).buffer(9)], crs=CRS),
    )
    assert 0 < sum(np.prod(span.shape) for span in spans) < 0.1 * 6144**2


@pytest.mark.parametrize(
    ("shape", "words"),
    [(shapely.box(9, 9, 10, 10), "outside"), (shapely.Point(3, 53), "no polygons")],
)
def test_a_useless_aoi_is_refused(scene, shape, words):
    with pytest.raises(OptionError, match=words):
        aerofield.scan(scene, aoi=geopandas.GeoSeries([shape], crs=4326))


def test_a_worldwide_aoi_keeps_everything(scene, found):
    assert_same(
        aerofield.scan(scene, aoi=geopandas.GeoSeries([shapely.box(-180, -90, 180, 90)], crs=4326)),
        found,
    )


def test_classes_too_small_to_see_are_left_out(tmp_path, pixels):
    path = write_raster(tmp_path / "a.tif", pixels[:, :700, :500], utm(gsd=2))
    report = json.loads(run("scan", path, "-o", tmp_path / "out.gpkg", "--json").stdout)
    assert report["left_out"] == ["small-vehicle", "large-vehicle", "swimming-pool"]
    assert "small-vehicle" not in report["counts"]
    with pytest.raises(SceneError, match="2 m pixels, too coarse to show a small-vehicle"):
        aerofield.scan(path, classes="small-vehicle")


def test_coarse_imagery_is_refused_with_its_pixel_size(tmp_path):
    with pytest.raises(SceneError, match="has 10 m pixels"):
        aerofield.scan(write_raster(tmp_path / "a.tif", noise(9, 9), utm(gsd=10)))


@pytest.mark.parametrize("shape", [(1, 1), (1, 500), (417, 2)])
@pytest.mark.parametrize("gsd", [0.02, 0.3, 2])
def test_tiny_scenes(tmp_path, shape, gsd):
    path = write_raster(tmp_path / "a.tif", np.full((3, *shape), 90, np.uint16), utm(gsd=gsd))
    assert aerofield.scan(path, preview=tmp_path / "p.png", fields=tmp_path / "f.tif").empty


@pytest.mark.parametrize(("tile", "overlap"), [(416, 0), (416, 100), (640, 64)])
def test_other_tilings_find_the_same(scene, found, tile, overlap):
    assert (
        share_kept(found[found.score > 0.7], aerofield.scan(scene, tile=tile, overlap=overlap))
        > 0.9
    )


REFUSED = {
    "8band_uint16_nogeo.tif": "--bands",
    "worldview_8band_int16.tif": "--bands",
    "antimeridian_100m.tif": "100 m pixels",
    "rotated_aerial_5m.tif": "5.64 m pixels",
    "rpc_and_gcp_quickbird.tif": "6.62 m pixels",
}


@needs_shared
@pytest.mark.parametrize(
    "path", sorted(SHARED.glob("rasters/*.[tj]??")), ids=lambda path: path.name
)
def test_real_rasters_scan_or_are_fairly_refused(tmp_path, path):
    result = run("scan", path, "-o", tmp_path / "out.gpkg")
    assert result.exit_code == (path.name in REFUSED)
    assert REFUSED.get(path.name, "Wrote") in result.output


@needs_shared
def test_the_cars_of_las_vegas():
    found = aerofield.scan(SHARED / "rasters" / "spacenet_vegas_img0.tif")
    cars = found[found.label == "small-vehicle"]
    assert len(cars) > max(150, 0.8 * len(found))
    assert 4 < cars.length_m.median() < 5.6


@pytest.mark.parametrize(("across", "down"), [(1e-5, 1e-5), (0.001, 1000)])
def test_absurd_pixels_are_refused_not_resampled(tmp_path, across, down):
    path = write_raster(tmp_path / "a.tif", noise(9, 9), Affine(across, 0, 5e5, 0, -down, 5e6))
    with pytest.raises(SceneError, match="correct its transform"):
        aerofield.scan(path)
