"""Scan on raster files, with the real command, in real QGIS."""

import signal
import time

import geopandas
import psutil
import pytest
import shapely

from aerofield.demo.scene import CRS
from tests.helpers import utm, write_raster
from tests.qgis_plugin.profile import extent_of, written

AWKWARD = "-d'été 港 [1]"


@pytest.fixture(scope="module")
def west_half(found):
    left, bottom, right, top = found.to_crs(4326).total_bounds
    return shapely.box(left - 60, bottom - 40, (left + right) / 2, top + 30)


def test_a_temporary_result_is_loaded_with_its_style(qgis, scene, found):
    seen = qgis.run("scan", INPUT=scene)
    assert list(written(seen).label) == list(found.label)
    (layer,) = seen["layers"]
    assert (layer["crs"], layer["features"]) == (CRS, len(found))
    assert layer["renderer"].startswith("CATEGORIZED: idx label")
    assert seen["temp"] == ["OUTPUT.gpkg"]
    assert seen["results"]["OBJECTS"] == len(found)
    assert f"Objects: {len(found)}" in seen["log"]
    assert seen["warnings"] == []


def test_an_extent_in_another_crs_and_then_a_loaded_output_that_is_replaced(
    qgis, scene, found, west_half, tmp_path
):
    shared = tmp_path / "project.gpkg"
    geopandas.GeoSeries([west_half], crs=4326).to_file(shared, layer="parcels")
    extent = extent_of(west_half.bounds, "EPSG:4326")
    seen = qgis.run("scan", INPUT=scene, EXTENT=extent, OUTPUT=shared)
    inside = found[found.lon < west_half.bounds[2]]
    assert 0 < len(inside) < len(found)
    assert sorted(written(seen).label) == sorted(inside.label)

    seen = qgis.run("scan", INPUT=scene, CLASSES="plane, ship", THRESHOLD=0.6, OUTPUT=shared)
    wanted = found[found.label.isin(["plane", "ship"]) & (found.score >= 0.6)]
    (layer,) = seen["layers"]
    assert layer["features"] == len(wanted) > 0
    assert layer["renderer"].startswith("CATEGORIZED")
    assert len(written(seen, "parcels")) == 1


@pytest.mark.parametrize("in_file", [None, "EPSG:32632"])
def test_a_crs_set_in_qgis_is_used_and_names_may_be_awkward(qgis, pixels, found, tmp_path, in_file):
    path = write_raster(tmp_path / AWKWARD / f"{AWKWARD}.tif", pixels, utm(), crs=in_file)
    output = f"{AWKWARD}{bool(in_file)}.gpkg"
    frame = written(qgis.run("scan", INPUT={"raster": path, "crs": CRS}, OUTPUT=output))
    assert frame.crs == found.crs
    assert list(frame.lon) == pytest.approx(list(found.lon))
    assert set(frame.scene) == {f"{AWKWARD}.tif"}


def test_a_plain_picture_is_scanned_and_counted_in_pixels_whatever_crs_qgis_gave_it(
    qgis, pixels, tmp_path
):
    picture = {"raster": write_raster(tmp_path / "a.tif", pixels, crs=None), "crs": "EPSG:3857"}
    west = shapely.box(0, -1040, 720, 0)
    seen = qgis.run("scan", INPUT=picture, EXTENT=extent_of(west.bounds, "EPSG:3857"), GSD=0.25)
    frame = written(seen)
    assert len(frame) > 0
    assert frame.lon.isna().all() and frame.length_m.notna().all()
    assert west.contains(shapely.centroid(frame.geometry.array)).all()
    assert seen["layers"][0]["crs"] == "EPSG:3857"

    geopandas.GeoSeries([west], crs=3857).to_crs(4326).to_file(tmp_path / "zones.gpkg")
    detections = {"vector": seen["results"]["OUTPUT"], "crs": "EPSG:3857"}
    seen = qgis.run("count", INPUT=detections, ZONES=tmp_path / "zones.gpkg")
    assert list(written(seen).plane) == [sum(frame.label == "plane")]
    assert seen["layers"][0]["crs"] == "EPSG:3857"


def test_a_result_kept_beside_a_file_in_use_is_the_one_loaded(qgis, scene, west_half, tmp_path):
    geopandas.GeoSeries([west_half], crs=4326).to_file(tmp_path / "busy.gpkg", layer="parcels")
    seen = qgis.run("scan", INPUT=scene, OUTPUT=tmp_path / "busy.gpkg", editing=True)
    assert "busy-2.gpkg" in seen["layers"][0]["source"]
    assert "busy.gpkg is open in another program" in seen["warnings"][0]


def test_the_commands_error_is_the_algorithms(qgis, scene):
    seen = qgis.run("scan", INPUT=scene, MODEL=f"{AWKWARD}.safetensors")
    assert seen["error"].startswith(f"There is no model {AWKWARD}.safetensors: give")
    assert seen["layers"] == seen["temp"] == []


def test_ctrl_c_stops_the_command_under_qgis_process(new_profile, scene):
    profile = new_profile()
    process = profile.start(
        "aerofield:scan", "--", f"INPUT={scene}", "OUTPUT=out.gpkg",
        AEROFIELD_CACHE=str(profile.home / "empty"),
    )  # fmt: skip
    while not any(profile.temp.glob("processing_*/aerofield-*/stdout.txt")):
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.05)
    time.sleep(0.5)
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGINT)
    assert "Cancelled" in process.communicate(timeout=10)[0]
    assert process.returncode == 1
    assert children and not children[0].is_running()
    assert not [*profile.temp.rglob("aerofield-*"), *profile.home.glob("out.gpkg*")]
