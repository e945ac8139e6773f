"""Train, in real QGIS."""

import json

import geopandas
import pytest
import rasterio
import shapely

from aerofield.demo.scene import CRS
from aerofield.models.modelfile import load_model
from tests.qgis_plugin.profile import extent_of, written
from tests.qgis_plugin.tile_server import serving


def drawn(shapes, kind, name):
    """An unsaved scratch layer."""
    source = f"{kind}?crs={CRS}&field=note:string"
    draw = [(shape.wkt, {}) for shape in shapes]
    return {"vector": source, "provider": "memory", "name": name, "draw": draw}


@pytest.fixture(scope="module")
def planes(found):
    return found[found.label == "plane"].geometry


def test_boxes_drawn_over_a_web_layer_train_a_model_that_scans_it(qgis, scene, planes, tmp_path):
    model = tmp_path / "jets.safetensors"
    with serving(scene) as server:
        labels = drawn(planes, "Polygon", "jets")
        seen = qgis.run("train", INPUT=server.layer("xyz"), LABELS=labels, STEPS=1, OUTPUT=model)
        extent = extent_of(planes.iloc[0].bounds, CRS)
        scanned = qgis.run("scan", INPUT=server.layer("xyz"), EXTENT=extent, MODEL=model)
    assert seen["results"] == {"OUTPUT": str(model)}, seen["error"]
    assert list(load_model(model).spec.layout.names) == ["jets"]
    assert list(written(scanned, "coverage").status) == ["scanned"]
    assert "Licence" in seen["log"]
    assert seen["temp"] == []
    assert not any("|" in warning for warning in seen["warnings"])


def test_points_and_their_area_reach_the_command(qgis, stand_in, scene, planes):
    area = shapely.box(*planes.total_bounds)
    with serving(scene) as server:
        qgis.run(
            "train", command=stand_in, INPUT=server.layer("xyz"), BASE="imagenet",
            LABELS=drawn(planes.centroid, "Point", "a/b"), AREA=drawn([area], "Polygon", "area"),
            CLASS_FIELD="note",
        )  # fmt: skip
    arguments = json.loads(stand_in.with_name("given.json").read_text())["arguments"]
    assert arguments[:3] == ["train", "--class-column=note", "--base=imagenet"]
    labels = geopandas.read_file(stand_in.with_name("a_b.gpkg"))
    assert labels.crs == CRS
    assert sorted(labels.geometry.x) == pytest.approx(sorted(planes.centroid.x), abs=1e-3)
    (given,) = geopandas.read_file(stand_in.with_name("area.gpkg")).to_crs(3857).geometry
    with rasterio.open(stand_in.with_name("imagery.tif")) as dataset:
        assert shapely.box(*dataset.bounds).contains(given)
