"""Matching by centre and by distance. A pixel is 0.25 m."""

import json
from dataclasses import replace

import geopandas
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

import aerofield
from aerofield.errors import OptionError
from aerofield.labels import LabelledScene, Labels, upright_quads
from aerofield.metrics.centres import match_by_distance
from aerofield.metrics.matching import Predictions, Verdict
from aerofield.models.modelfile import load_model
from tests.datasets.samples import on_map, saved
from tests.helpers import noise, run, write_raster


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    return write_raster(tmp_path_factory.mktemp("image") / "a.tif", noise(60, 400))


def boxes(rows):
    """From rows of a class, a centre's column, and a length in pixels; the first scores best."""
    names, x, lengths = map(np.array, zip(*rows, strict=True))
    bounds = np.column_stack([x - lengths / 2, 0 * x + 26, x + lengths / 2, 0 * x + 34])
    return on_map(upright_quads(bounds), label=names, score=np.linspace(0.9, 0.1, len(x)))


def points(rows):
    frame = boxes(rows)
    return frame.set_geometry(frame.centroid)


def cars(*columns):
    return [("car", x, 16) for x in columns]


def score(folder, image, labels, found, **options):
    detections = saved(found, folder / "found.gpkg")
    return aerofield.evaluate(image, labels=labels, detections=detections, **options)


BY_CENTRE = {
    "a poor box with a low score is found": (
        cars(50, 100),
        [("car", 50, 4), ("car", 107, 40)],
        2,
        0,
    ),
    "within half a metre of the box": (cars(50, 100), cars(59.8, 110.2), 1, 1),
    "a repeat is false": (cars(50), cars(50, 51), 1, 1),
    "the nearest free label": (cars(50, 58), cars(53, 52), 2, 0),
    "best first": (cars(50, 66), cars(57, 45), 1, 1),
    "a car on a lorry is ignored": ([*cars(50), ("lorry", 150, 60)], cars(50, 150), 1, 0),
    "but not in a harbour": ([*cars(50), ("harbor", 200, 200)], cars(50, 150), 1, 1),
    "a cut label is ignored": (cars(50, 398), cars(50, 396), 1, 0),
}


@pytest.mark.parametrize(("labels", "found", "true", "false"), BY_CENTRE.values(), ids=BY_CENTRE)
@pytest.mark.parametrize("classes", [None, "Car"])
def test_by_centre(tmp_path, image, labels, found, true, false, classes):
    scores = score(tmp_path, image, boxes(labels), boxes(found), match="centre", classes=classes)
    own = scores["classes"]["car"]
    assert (own["true_positives"], own["false_positives"]) == (true, false)
    assert (own["found"], own["ignored"]) == (true + false, len(found) - true - false)
    assert classes is None or list(scores["classes"]) == ["car"]


def test_the_figures_and_their_table(tmp_path, image):
    labels = saved(boxes(cars(50, 100, 150, 200)), tmp_path / "cars.gpkg")
    found = saved(boxes(cars(50, 100, 300, 150)), tmp_path / "found.gpkg")
    command = ["eval", image, "--labels", labels, "--detections", found, "--match", "centre"]
    lines = run(*command, "--min-score", 0.2).stdout.splitlines()
    assert lines[1].split() == ["car", "4", "3", "-25.0", "66.7", "50.0", "57.1"]
    assert json.loads(run(*command, "--json").stdout)["f1"] == 75


def test_by_centre_counts_just_what_a_scan_reports(scene, found):
    scores = aerofield.evaluate(scene, labels=found.drop(columns="cut"), match="centre")
    assert (scores["f1"], scores["count_error"]) == (100, 0)
    assert scores["found"] + scores["ignored"] == len(found)


@pytest.mark.parametrize("shapes", [points, boxes])
@pytest.mark.parametrize(("distance", "true"), [(None, 2), (1, 1), (7, 3)])
def test_points_are_matched_by_distance(tmp_path, image, shapes, distance, true):
    """The labels are 10 m apart; the detections are 0.5, 4 and 6 m from theirs."""
    labels, found = points(cars(50, 90, 130)), shapes(cars(52, 74, 154))
    scores = score(tmp_path, image, labels, found, match_distance=distance)
    assert (scores["metric"], scores["true_positives"]) == ("distance", true)
    assert (scores["match_distance"], scores["match_unit"]) == (distance or 5, "m")


def test_saved_points_are_matched_to_boxes_by_centre(tmp_path, image):
    errors = tmp_path / "errors.gpkg"
    scores = score(tmp_path, image, boxes(cars(50, 90)), points(cars(52, 200)), errors=errors)
    assert (scores["metric"], scores["f1"]) == ("centre", 50)
    layer = geopandas.read_file(errors, layer="errors")
    assert layer.verdict.tolist() == ["hit", "false", "miss"]
    assert shapely.is_valid(layer.geometry).all()


def test_labels_with_no_class_are_those_of_a_model_with_one(tmp_path, image):
    labels = points(cars(50, 90)).geometry
    assert score(tmp_path, image, labels, points(cars(50, 90)))["f1"] == 100


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"match": "iou"}, "not by overlap"),
        ({"match": "nearest"}, "iou or centre"),
        ({"match_distance": -1}, "above 0"),
        ({"match_distance": 1e6}, "match anything"),
        ({"device": "cpu"}, "already scanned"),
        ({"nonsense": 1}, "nonsense"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(tmp_path, image, options, words):
    with pytest.raises(OptionError, match=words):
        score(tmp_path, image, points(cars(50, 90)), points(cars(50)), **options)


@given(st.integers(0, 2**32), st.integers(0, 30), st.integers(0, 30))
def test_distance_matching_is_one_to_one_and_leaves_no_free_pair(seed, label_count, found_count):
    random = np.random.default_rng(seed)
    truth, found = (
        random.integers(0, 12, (n, 2)).astype(float) for n in (label_count, found_count)
    )
    labels = Labels.without_heading(np.tile(truth, 4), ["a"] * label_count, [0] * label_count)
    quads, names = np.repeat(found[:, None], 4, axis=1), np.full(found_count, "a")
    predictions = Predictions(quads, names, *random.random((3, found_count)))
    matches = match_by_distance(predictions, LabelledScene(None, labels, points=True), 2.5)
    is_true, is_near = matches.at_50 == Verdict.TP, np.hypot(*(found[:, None] - truth).T).T <= 2.5
    taken = matches.matches[is_true]
    assert len(set(taken)) == len(taken)
    assert is_near[is_true, taken].all()
    assert not np.delete(is_near[~is_true], taken, axis=1).any()


def test_a_model_of_points_is_scored_by_centre(scene, found):
    model = load_model("default")
    classes = [replace(k, is_point=True, has_front=False) for k in model.spec.layout.classes]
    spec = replace(model.spec, layout=replace(model.spec.layout, classes=tuple(classes)))
    scores = aerofield.evaluate(scene, replace(model, spec=spec), labels=found)
    assert (scores["metric"], scores["heading_mean_deg"]) == ("centre", None)
    assert scores["recall"] > 80


def test_errors_among_the_labels_are_not_read_back_as_labels(tmp_path, image):
    (folder := tmp_path / "labels").mkdir()
    saved(boxes(cars(50, 90)), folder / "cars.gpkg")
    options = {"match": "centre", "errors": folder / "out.gpkg", "overwrite": True}
    for _ in range(2):
        assert score(tmp_path, image, folder, boxes(cars(50)), **options)["labels"] == 2
