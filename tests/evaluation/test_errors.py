"""Scoring against vector labels and other formats, and the layer of errors."""

import json
import sqlite3
from contextlib import closing

import geopandas
import pyogrio
import pytest
import shapely

import aerofield
from tests.datasets.samples import (
    IMAGE,
    NAMES,
    QUADS,
    VOC,
    YAML,
    YOLO_OBB,
    on_map,
    saved,
    write_files,
)
from tests.helpers import CRS, noise, refusal, run, write_raster

pytestmark = pytest.mark.filterwarnings("ignore:'crs' was not provided")


def prepare(folder, crs=CRS):
    """A hit, a miss and a false object; and a plane, which nobody looked for."""
    image = write_raster(folder / "a.tif", noise(50, 100), crs=crs)
    labels = on_map([*QUADS, QUADS[0] + 500], crs, art=["Jet Ski"] * 3, way=[0, 0, 0])
    found = on_map(
        [QUADS[0], QUADS[0] + [60, 0], QUADS[1]], crs, label=["jet-ski", "jet-ski", "plane"],
        score=[0.9, 0.8, 0.7], scene=["a.tif"] * 3, heading_deg=[180.0] * 3,
    )  # fmt: skip
    return [
        "eval", image, "--labels", saved(labels, folder / "labels.gpkg"), "--class-column", "art",
        "--heading-column", "way", "--detections", saved(found, folder / "found.gpkg"), "--json",
    ]  # fmt: skip


@pytest.mark.parametrize("crs", [CRS, None])
def test_errors_lie_over_their_scene(tmp_path, crs):
    scores = json.loads(run(*prepare(tmp_path, crs), "--errors", tmp_path / "e.gpkg").stdout)
    assert (scores["precision"], scores["recall"]) == (50, 50)
    assert scores["heading_mean_deg"] == pytest.approx(180, abs=1)
    assert scores["label_faults"]["off_scene"] == 1
    errors = geopandas.read_file(tmp_path / "e.gpkg", layer="errors")
    assert errors.verdict.tolist() == ["hit", "false", "miss"]
    assert (errors.crs, set(errors.label), set(errors.scene)) == (crs, {"Jet Ski"}, {"a.tif"})
    expected = on_map([QUADS[0], QUADS[0] + [60, 0], QUADS[1]], crs)
    assert errors.hausdorff_distance(expected).max() < 1e-6
    with closing(sqlite3.connect(tmp_path / "e.gpkg")) as db:
        (qml,) = db.execute("SELECT styleQML FROM layer_styles WHERE useAsDefault").fetchone()
    assert 'attr="verdict"' in qml


def test_errors_replace_nothing_else(tmp_path):
    command = prepare(tmp_path)
    project = saved(on_map(QUADS), tmp_path / "project.gpkg", layer="parcels")
    assert "--overwrite" in refusal(*command, "--errors", project)
    assert "inputs" in refusal(*command, "--errors", tmp_path / "labels.gpkg", "--overwrite")
    assert ".gpkg" in refusal(*command, "--errors", tmp_path / "e.shp")
    for _ in range(2):
        assert run(*command, "--errors", project, "--overwrite").exit_code == 0
    assert set(pyogrio.list_layers(project)[:, 0]) == {"parcels", "errors", "layer_styles"}


def test_only_the_area_of_interest_counts(tmp_path):
    aoi = saved(on_map([QUADS[0]]).buffer(1).to_crs(4326), tmp_path / "aoi.geojson")
    scores = json.loads(run(*prepare(tmp_path), "--aoi", aoi).stdout)
    assert (scores["labels"], scores["precision"], scores["recall"]) == (1, 100, 100)


def test_upright_labels_are_met_by_bounds_and_score_no_heading(tmp_path):
    slim = {"Task1_ship.txt": "a 0.9 10 11 11 10 30 19 29 20"}
    voc = write_files(tmp_path / "voc", {"a.png": IMAGE, "a.xml": VOC} | slim)
    yolo = {
        "data.yaml": YAML,
        "images/a.png": IMAGE,
        "labels/a.txt": f"{YOLO_OBB}1 0 .1 .1 0 .2 .1 .1 .2",
    }
    yolo = write_files(tmp_path / "yolo", yolo)
    scores = aerofield.evaluate(voc, detections=voc)
    assert sorted(scores["classes"]) == sorted(NAMES)
    assert (scores["map50"], scores["heading_mean_deg"]) == (50, None)
    assert aerofield.evaluate(yolo, detections=voc)["map50"] == 0


def test_a_scan_agrees_with_its_own_output_as_labels(tmp_path, scene, found):
    left, bottom, right, top = found.total_bounds
    aoi = geopandas.GeoSeries([shapely.box(left, bottom, (left + right) / 2, top)], crs=found.crs)
    scores = aerofield.evaluate(scene, labels=saved(found, tmp_path / "out.gpkg"), aoi=aoi)
    assert 0 < scores["labels"] < len(found) - found.cut.sum()
    assert scores["map50"] > 95
    assert scores["heading_within_10"] > 95


def test_dragged_rectangles_are_met_by_bounds(tmp_path):
    image = write_raster(tmp_path / "a.tif", noise(50, 100))
    found = on_map([[[10, 12], [12, 10], [40, 38], [38, 40]]], label=["ship"], score=[0.9])
    labels = found.set_geometry(found.envelope)
    detections = saved(found, tmp_path / "found.gpkg")
    assert aerofield.evaluate(image, labels=labels, detections=detections)["map50"] == 100


@pytest.mark.parametrize("kind", ["layer", "task1"])
def test_scenes_of_one_name_keep_their_own_detections(tmp_path, kind):
    for year, quad in zip((2021, 2023), QUADS, strict=True):
        corners = " ".join(map(str, quad.ravel()))
        write_files(tmp_path / str(year), {"a b.png": IMAGE, "a b.txt": f"{corners} ship 0"})
        with (tmp_path / "Task1_ship.txt").open("a") as file:
            file.write(f"{year}_a%20b 0.9 {corners}\n")
    found = on_map(QUADS, None, label=["ship"] * 2, scene=["2021/a b.png", "2023/a b.png"])
    detections = saved(found, tmp_path / "found.gpkg") if kind == "layer" else tmp_path
    for data in ([tmp_path / "2021", tmp_path / "2023"], tmp_path / "2023"):
        scores = aerofield.evaluate(data, detections=detections)
        assert (scores["precision"], scores["recall"]) == (100, 100)
    found = saved(found.assign(scene="a b.png"), tmp_path / "bare.gpkg")
    assert "Cannot tell" in refusal(
        "eval", tmp_path / "2021", tmp_path / "2023", "--detections", found
    )
