from dataclasses import replace

import geopandas
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import aerofield
from aerofield.boxes import from_quads
from aerofield.classes import ObjectClass
from aerofield.export.style import class_colour
from aerofield.labels import Flag, LabelledScene, Labels
from aerofield.training import api, recipe
from aerofield.training.calibration import count_threshold
from aerofield.training.data.plan import infer_classes
from aerofield.training.data.points import with_nominal_boxes
from aerofield.training.data.split import hold_out
from tests.helpers import noise, run, write_raster
from tests.training.ships import TORCH
from tests.training.tents import CRS, draw_camp

RECIPE = """
base = "imagenet"
pretrained = false
keep_statistics = false
steps = 100
batch_size = 8
crop = 96
turn_rate = 0.02
encoder_turn_rate = 0.02
learning_rate = 0.01
net = { encoder = "test_resnet", widths = [16, 16, 16, 16], head_widths = [16, 16, 16] }
"""


@pytest.fixture(scope="module")
def camp(tmp_path_factory):
    """A model trained on clicked tents, what `train` said, and another camp with its tents."""
    folder = tmp_path_factory.mktemp("points")
    for seed, name in enumerate(("scene", "other")):
        tents = draw_camp(folder / f"{name}.tif", seed).to_crs(CRS)
        tents[["class"]].set_geometry(tents.centroid).to_file(folder / f"{name}.gpkg")
    (folder / "r.toml").write_text(RECIPE)
    options = "--labels", folder / "scene.gpkg", "--recipe", folder / "r.toml", "--device", TORCH
    said = run("train", folder / "scene.tif", "-o", folder / "m.safetensors", *options, "-q").stdout
    return folder, {"model": folder / "m.safetensors", "device": TORCH}, said


def test_points_are_learnt_and_counted(camp):
    folder, model, said = camp
    scores = aerofield.evaluate(
        folder / "other.tif", labels=folder / "other.gpkg", match_distance=1.5, **model
    )
    assert "Held out: F1" in said
    assert scores["f1"] > 90
    assert abs(scores["count_error"]) < 10


@pytest.mark.parametrize("suffix", [".gpkg", ".geojson", ".parquet", ".shp"])
def test_the_result_claims_no_size_or_angle(camp, tmp_path, suffix):
    folder, model, _ = camp
    found = aerofield.scan(folder / "other.tif", path := tmp_path / f"found{suffix}", **model)
    assert set(found.geom_type) == {"Point"}
    unknown = ["length_m", "width_m", "axis_deg", "heading_deg", "heading_conf"]
    assert found[unknown].isna().all(axis=None)
    assert found.to_crs(4326).geometry.x.to_numpy() == pytest.approx(found.lon, abs=1e-7)
    scores = aerofield.evaluate(folder / "other.tif", detections=path, labels=folder / "other.gpkg")
    assert scores["found"] == len(found)
    assert scores["f1"] > 90


def test_points_are_drawn_counted_and_reported(camp, tmp_path):
    folder, model, _ = camp
    path, picture = tmp_path / "found.gpkg", tmp_path / "found.png"
    found = aerofield.scan(folder / "other.tif", path, preview=picture, **model)
    assert (np.array(Image.open(picture)) == class_colour(0)).all(axis=2).sum() > 10 * len(found)
    assert 'type="marker"' in geopandas.read_file(path, layer="layer_styles").styleQML[0]
    assert f'"Tent": {len(found)}' in run("count", path, "--json").stdout
    assert run("report", path, "-o", tmp_path / "report.html", "-q").exit_code == 0


def test_an_empty_result_is_a_layer_of_points_too(camp, tmp_path):
    aerofield.scan(camp[0] / "other.tif", tmp_path / "none.gpkg", min_score=1, **camp[1])
    layers = geopandas.list_layers(tmp_path / "none.gpkg").set_index("name")
    assert layers.geometry_type["detections"] == "Point"


def grid_of_points(across, spacing, gsd=None, image=None):
    centres = (np.indices((across, across)).reshape(2, -1).T + 0.5) * spacing
    count = len(centres)
    labels = Labels.without_heading(np.tile(centres, 4), ["tree"] * count, [0] * count)
    return LabelledScene(image, labels, points=True, pixel_axes=gsd and np.diag([gsd, -gsd]))


@pytest.mark.parametrize(
    ("spacing", "gsd", "side"),
    [
        (13, 0.6, 13),
        (3, 0.6, 8),
        (500, 0.6, 24),
        (100, 0.02, 100),
        (900, 0.02, 250),
        (90, None, 24),
    ],
)
def test_a_points_square_follows_their_spacing(spacing, gsd, side):
    scene = grid_of_points(3, spacing, gsd)
    boxes = from_quads(with_nominal_boxes([scene])[0].labels.quads)
    assert boxes[:, :2] == pytest.approx(scene.labels.centres)
    assert boxes[:, 2:4] == pytest.approx(side)


def test_a_class_takes_its_shape_from_its_labels_and_not_from_its_base():
    (points,) = with_nominal_boxes([grid_of_points(3, 10)])
    boxed = ObjectClass("tree", has_front=True, typical_length_m=9, length_range_m=(8, 10))
    (clicked,) = infer_classes([points], [boxed], are_vectors=True)
    assert clicked == ObjectClass("tree", is_round=True, is_point=True)
    assert infer_classes([replace(points, points=False)], [clicked], True) == (ObjectClass("tree"),)


@given(st.lists(st.integers(6, 99), unique=True), st.integers(1, 30))
def test_the_threshold_makes_the_count_right_if_any_can(percents, labels):
    scores = np.array(percents) / 100
    assert np.sum(scores >= count_threshold(scores, labels)) == min(labels, len(scores))


def test_many_labels_are_held_out_from_all_over_their_ground(tmp_path):
    scene = grid_of_points(60, 10, image=write_raster(tmp_path / "a.tif", noise(600, 600)))
    (train,), (val,) = hold_out([replace(scene, area=shapely.box(0, 0, 600, 600))])
    is_held = (val.labels.flags != Flag.CUT).reshape(60, 60)
    assert (train.area & val.area).area < 0.01 * val.area.area
    for part in (is_held[:30], is_held[30:], is_held[:, :30], is_held[:, 30:]):
        assert part.mean() == pytest.approx(0.2, abs=0.05)


@pytest.mark.parametrize(("many", "crop", "is_frozen"), [(50, 160, False), (500, 256, True)])
def test_many_points_get_a_fuller_training(tmp_path, monkeypatch, many, crop, is_frozen):
    def fit(shards, settings, *_):
        assert (settings.crop, settings.keep_statistics, settings.steps) == (crop, is_frozen, 7)
        raise KeyboardInterrupt

    monkeypatch.setattr(recipe, "MANY_POINTS", many)
    monkeypatch.setattr(api, "fit", fit)
    clicks = draw_camp(tmp_path / "scene.tif").to_crs(CRS).centroid.to_frame("geometry")
    paths = tmp_path / "scene.tif", tmp_path / "m.safetensors"
    with pytest.raises(KeyboardInterrupt):
        aerofield.train(*paths, labels=clicks, steps=7)
