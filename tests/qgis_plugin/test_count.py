"""Count and Report, with the real command, in real QGIS."""

import json
import shutil
from pathlib import Path

import geopandas
import pytest
import shapely

import aerofield
from aerofield.demo.scene import CRS, HEIGHT, NORTH, WEST, WIDTH
from tests.qgis_plugin.profile import extent_of, written
from tests.qgis_plugin.tile_server import serving

MIDDLE = WEST + WIDTH / 2
ZONES = {
    "west": shapely.box(WEST, NORTH - HEIGHT, MIDDLE, NORTH),
    "east": shapely.box(MIDDLE, NORTH - HEIGHT, WEST + WIDTH, NORTH),
    "beyond": shapely.box(WEST - 900, NORTH - HEIGHT, WEST - 500, NORTH),
}
DRAWN = shapely.box(WEST + 5, NORTH - 9, WEST + 9, NORTH - 5).wkt


@pytest.fixture(scope="module")
def saved(scene, tmp_path_factory):
    path = tmp_path_factory.mktemp("scan") / "airfield.gpkg"
    aerofield.scan(scene, path)
    return path


@pytest.fixture
def result(saved, tmp_path):
    """A scan's layer that a test may change."""
    return f"{shutil.copy(saved, tmp_path)}|layername=detections"


@pytest.fixture
def zones(tmp_path):
    frame = geopandas.GeoDataFrame({"zone": list(ZONES)}, geometry=list(ZONES.values()), crs=CRS)
    frame.to_file(tmp_path / "zones.gpkg", layer="other")
    frame.to_crs(4326).to_file(tmp_path / "zones.gpkg", layer="parcels")
    return f"{tmp_path / 'zones.gpkg'}|layername=parcels"


def by_zone(seen, label):
    counts = written(seen).set_index("zone")[label]
    return counts.astype(object).where(counts.notna(), None).to_dict()


@pytest.fixture(scope="module")
def planes(found):
    centres = found[found.label == "plane"].centroid
    return {"west": sum(centres.x < MIDDLE), "east": sum(centres.x > MIDDLE), "beyond": None}


def test_counts_by_one_layer_of_a_file_are_loaded_with_their_style(
    qgis, result, zones, planes, found
):
    seen = qgis.run("count", INPUT=result, ZONES=zones)
    assert by_zone(seen, "plane") == planes
    assert seen["results"]["OBJECTS"] == len(found)
    assert "Zones: 2 scanned, 0 partly scanned, 1 not scanned" in seen["log"]
    (layer,) = seen["layers"]
    assert layer["crs"] == "EPSG:4326" and not layer["renderer"].startswith("SINGLE")
    assert seen["temp"] == ["OUTPUT.gpkg"]


@pytest.mark.parametrize("save", [False, True])
def test_edits_count_whether_saved_or_not(qgis, result, zones, planes, found, save):
    edits = {
        "delete": f"label = 'plane' and x(centroid($geometry)) > {MIDDLE}",
        "draw": [(DRAWN, {"label": "plane"}), (DRAWN, {"label": "kite"})],
    }
    seen = qgis.run("count", INPUT={"vector": result, "save": save, **edits}, ZONES=zones)
    assert by_zone(seen, "plane") == planes | {"west": planes["west"] + 1, "east": 0}
    assert by_zone(seen, "kite")["west"] == 1
    on_disk = geopandas.read_file(result.split("|")[0], layer="detections")
    assert ("kite" in set(on_disk.label)) == save


@pytest.mark.parametrize("how", ["select", "filter"])
def test_a_part_of_the_detections_keeps_the_scans_coverage(qgis, result, zones, planes, how):
    seen = qgis.run("count", INPUT={"vector": result, how: "label = 'plane'"}, ZONES=zones)
    assert by_zone(seen, "plane") == planes
    assert seen["results"]["OBJECTS"] == planes["west"] + planes["east"]
    assert "Only the selected or filtered objects" in seen["log"]


def test_a_copy_in_memory_gives_no_zero_unless_its_scan_is_named(
    qgis, result, zones, saved, planes
):
    copy = {"vector": result, "in_memory": True, "delete": f"x(centroid($geometry)) > {MIDDLE}"}
    seen = qgis.run("count", INPUT=copy, ZONES=zones)
    assert by_zone(seen, "plane") == planes | {"east": None}
    seen = qgis.run("count", INPUT=copy, ZONES=zones, SCAN=saved)
    assert by_zone(seen, "plane") == planes | {"east": 0}


def test_a_result_in_another_format_is_given_as_it_is_until_it_is_edited(
    qgis, stand_in, found, tmp_path
):
    path = tmp_path / "found.geojson"
    geopandas.GeoDataFrame(found).to_file(path)
    given = stand_in.with_name("given.json")
    qgis.run("count", command=stand_in, INPUT=path)
    assert json.loads(given.read_text())["arguments"][-1] == str(path)
    edited = {"vector": path, "name": "mine", "delete": "label != 'plane'"}
    qgis.run("count", command=stand_in, INPUT=edited)
    assert set(geopandas.read_file(stand_in.with_name("mine.gpkg")).label) == {"plane"}


def test_another_layer_of_a_scans_file_is_not_taken_for_its_detections(qgis, result, found):
    path = result.split("|")[0]
    geopandas.GeoDataFrame(found.head(3)).to_file(path, layer="mine")
    assert qgis.run("count", INPUT=f"{path}|layername=mine")["results"]["OBJECTS"] == 3


def test_zones_may_be_unsaved_selected_curved_and_invalid(qgis, result, planes):
    left, bottom, right, top = ZONES["east"].bounds
    ring = f"{left} {bottom}, {right} {bottom}, {right} {top}, {left} {top}, {left} {bottom}"
    drawn = {
        "all": f"CURVEPOLYGON(CIRCULARSTRING({WEST - 200} {top}, {right + 200} {top}, "
        f"{WEST - 200} {top}))",
        "east": f"POLYGON(({ring}))",
        "bow": f"POLYGON(({left} {top}, {right} {bottom}, {right} {top}, {left} {bottom}, "
        f"{left} {top}))",
        "unselected": ZONES["west"].wkt,
    }
    zones = {
        "vector": f"CurvePolygon?crs={CRS}&field=fid:integer&field=geom:string&field=zone:string",
        "provider": "memory",
        "draw": [(wkt, {"fid": 7, "geom": "a", "zone": name}) for name, wkt in drawn.items()],
        "select": "zone != 'unselected'",
    }
    counts = by_zone(qgis.run("count", INPUT=result, ZONES=zones), "plane")
    assert set(counts) == {"all", "east", "bow"}
    assert (counts["all"], counts["east"]) == (planes["west"] + planes["east"], planes["east"])


def test_a_new_feature_of_a_saved_layer_is_a_zone(qgis, result, zones, planes):
    west = geopandas.GeoSeries([ZONES["west"]], crs=CRS).to_crs(4326)[0].wkt
    edited = {"vector": zones, "delete": "true", "draw": [(west, {"zone": "west"})]}
    seen = qgis.run("count", INPUT=result, ZONES=edited)
    assert by_zone(seen, "plane") == {"west": planes["west"]}


def test_an_input_is_not_replaced(qgis, result, zones):
    for layer in (result, zones):
        path = Path(layer.split("|")[0])
        selection = {"vector": result, "select": "true"}
        seen = qgis.run("count", INPUT=selection, ZONES=zones, OUTPUT=path)
        assert seen["error"] == f"{path} holds an input: choose another output file"


def test_selected_objects_keep_their_ids(qgis, stand_in, result):
    edited = {"vector": result, "draw": [(DRAWN, {"label": "kite"})], "delete": "$id != 9"}
    qgis.run("report", command=stand_in, INPUT=edited, TITLE="-a <b>", PLOTS=0)
    copy = stand_in.with_name("airfield.gpkg")
    kept, new = geopandas.read_file(copy, layer="detections", fid_as_index=True).index
    assert kept == 9 < new
    arguments = json.loads(stand_in.with_name("given.json").read_text())["arguments"]
    assert arguments[:3] == ["report", "--title=-a <b>", "--plots=0"]


def test_a_report_of_unsaved_edits_finds_the_imagery(qgis, result, zones, found):
    edited = {"vector": result, "draw": [(DRAWN, {"label": "kite"})]}
    seen = qgis.run("report", INPUT=edited, ZONES=zones, PLOTS=2)
    assert "error" not in seen, seen["error"]
    page = Path(seen["results"]["OUTPUT"]).read_text()
    assert all(word in page for word in ("airfield", "kite", "beyond"))
    assert f"Objects: {len(found) + 1}" in seen["log"] and "was not found" not in seen["log"]


def test_a_web_layer_is_rendered_again_for_a_report_once_its_imagery_has_gone(qgis, scene):
    with serving(scene) as server:
        layer = server.layer("xyz")
        seen = qgis.run("scan", INPUT=layer, EXTENT=extent_of(ZONES["west"].bounds, CRS))
        case = {"INPUT": seen["results"]["OUTPUT"], "PLOTS": 0}
        assert "was not found" not in qgis.run("report", **case)["log"]
        Path(seen["results"]["RENDERED"]).unlink()
        assert "was not found" in qgis.run("report", **case)["log"]
        seen = qgis.run("report", IMAGERY=layer, **case)
    assert "error" not in seen, seen["error"]
    assert "was not found" not in seen["log"] and seen["temp"] == ["OUTPUT.html"]


def test_the_commands_error_names_the_layer_and_no_temporary_folder(qgis, result, zones):
    seen = qgis.run("count", INPUT=result, ZONES={"vector": zones, "name": "plots", "select": "0"})
    assert seen["error"].startswith("plots.gpkg holds no polygons")
