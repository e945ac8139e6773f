"""What a scan does with its knowledge of the scale, and of the classes that are asked for."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

import aerofield
from aerofield.classes import ObjectClass
from aerofield.detection.detector import RegionResult
from aerofield.detection.postprocess import postprocess
from aerofield.detection.selection import parse_min_score
from aerofield.detection.settings import Settings
from aerofield.detection.sizes import scale_looks_wrong
from aerofield.detection.visibility import refuse_too_coarse, unreliable_classes, visible_classes
from aerofield.errors import AerofieldWarning, OptionError, SceneError
from aerofield.fields.layout import FieldLayout
from aerofield.models.spec import GsdLevel, ModelSpec
from aerofield.rfa.ellipses import Ellipses
from aerofield.tiling.raster.source import ReadOptions, describe
from tests.helpers import noise, refusal, utm, write_raster

CAR, SHIP, BRIDGE = range(3)
CLASSES = (
    ObjectClass("car", typical_length_m=4.6, length_range_m=(3, 9)),
    ObjectClass("ship", length_range_m=(4, 400)),
    ObjectClass("bridge"),
)
LEVELS = (
    GsdLevel(0.3, f1={"car": 0.9, "ship": 0.9, "bridge": 0.3}),
    GsdLevel(0.6, thresholds={"car": 0.2}, f1={"car": 0.6, "ship": 0.9, "bridge": 0.3}),
    GsdLevel(1.0, f1={"car": 0.1, "ship": 0.8, "bridge": 0.2}),
)
SPEC = ModelSpec(FieldLayout(CLASSES), thresholds={"car": 0.4, "ship": 0.4}, by_gsd=LEVELS)


@pytest.fixture
def source_at(tmp_path):
    def make(gsd):
        path = write_raster(tmp_path / f"{gsd}.tif", noise(200, 200), utm(gsd=gsd))
        return describe(str(path), ReadOptions())

    return make


def candidates(*rows):
    """Each row is a class, a length in pixels and a score. They all lie at one place."""
    class_ids, lengths, scores = np.array(rows, float).T
    return Ellipses.of_boxes(
        np.array([[99, 99, n, n / 2.5, 0] for n in lengths]), class_ids, scores
    )


def reported(source, found, wanted=(True, True, True), **settings):
    settings = Settings(**settings)
    canvas = settings.plan_canvas([source], SPEC)
    region = RegionResult(found, {source.path: shapely.box(0, 0, 200, 200)})
    objects = postprocess(canvas, [region], SPEC, settings, np.array(wanted), ()).objects
    return objects.class_ids.tolist()


def test_a_class_that_is_not_asked_for_takes_no_object(source_at):
    both = candidates((SHIP, 15, 0.8), (CAR, 15, 0.7))
    assert reported(source_at(0.3), both) == [SHIP]
    assert reported(source_at(0.3), both, wanted=(True, False, False)) == [CAR]


def test_a_class_of_impossible_size_takes_no_object(source_at):
    assert reported(source_at(0.3), candidates((SHIP, 12, 0.8), (CAR, 12, 0.7))) == [CAR]
    assert reported(source_at(0.3), candidates((CAR, 9, 0.9))) == []
    assert reported(source_at(0.3), candidates((CAR, 31, 0.9))) == []


def test_thresholds_follow_the_imagerys_pixel_size_and_not_the_scans(source_at):
    faint = candidates((CAR, 15, 0.3))
    assert reported(source_at(0.3), faint) == []
    assert reported(source_at(0.55), faint, resolution=0.3) == [CAR]


def test_a_score_for_one_class_leaves_the_others_their_thresholds():
    assert Settings("Ship=0.7").thresholds(SPEC).tolist() == [0.4, 0.7, 0.3]
    assert Settings({"car": 0}).thresholds(SPEC).tolist() == [0.01, 0.4, 0.3]
    assert Settings(0.6).thresholds(SPEC.at_gsd(0.6)).tolist() == [0.6] * 3


@pytest.mark.parametrize(
    "text", ["1.5", "nan", "ship", "ship=", "=0.4", "a=0.1,A=0.2", "0.3,a=0.4"]
)
def test_a_wrong_score_is_refused(text):
    with pytest.raises(OptionError, match="is not a score"):
        parse_min_score(text)


@given(st.text("ab=,. 01-e", max_size=12))
def test_any_text_is_a_score_or_is_refused(text):
    try:
        parsed = parse_min_score(text)
    except OptionError:
        return
    assert all(0 <= s <= 1 for s in (parsed.values() if isinstance(parsed, dict) else [parsed]))


def test_a_class_is_left_out_where_the_model_finds_almost_none(source_at):
    coarse = source_at(1.0)
    assert visible_classes(coarse, SPEC).tolist() == [False, True, True]
    with pytest.raises(SceneError, match=r"to show a car.*0\.6 m or finer"):
        refuse_too_coarse(coarse, SPEC, np.array([True, False, False]))


def test_enlarging_by_hand_brings_a_class_back(source_at):
    assert visible_classes(source_at(1.0), SPEC.at_resolution(0.3)).all()
    assert not visible_classes(source_at(1.0), SPEC.at_resolution(1.0)).all()


def test_a_class_is_unreliable_if_the_scale_is_the_cause_or_it_was_asked_for(source_at):
    assert not unreliable_classes(source_at(0.3), SPEC, None).any()
    assert unreliable_classes(source_at(0.6), SPEC, None).tolist() == [True, False, False]
    named = np.array([False, True, True])
    assert unreliable_classes(source_at(0.6), SPEC, named).tolist() == [False, False, True]


def test_the_scale_is_doubted_only_on_enough_evidence():
    cars = [candidates((CAR, 15, 0.9))] * 12
    assert scale_looks_wrong(cars, SPEC, 0.1)
    assert not scale_looks_wrong(cars, SPEC, 0.3)
    assert not scale_looks_wrong(cars[:3], SPEC, 0.1)
    assert not scale_looks_wrong(cars, SPEC, None)


def test_a_scan_says_when_the_pixel_size_may_be_wrong(scene):
    model = aerofield.load_model()
    huge = tuple(replace(kind, length_range_m=(500, 900)) for kind in model.spec.layout.classes)
    model = model.with_spec(replace(model.spec, layout=replace(model.spec.layout, classes=huge)))
    with pytest.warns(AerofieldWarning, match="drawn.tif have an impossible size"):
        assert aerofield.scan(scene, model=model).empty


def test_resolution_sets_the_scale_of_the_scan(source_at):
    canvas = Settings(resolution=0.25).plan_canvas([source_at(1.0)], SPEC)
    assert canvas.shape == pytest.approx((800, 800), abs=1)
    assert (canvas.gsd, canvas.source_gsd) == pytest.approx((0.25, 1.0), rel=1e-3)


def test_a_resolution_or_a_score_that_cannot_be_used_is_refused(scene, tmp_path):
    plain, out = write_raster(tmp_path / "plain.tif", noise(64, 64), crs=None), tmp_path / "o.csv"
    assert "--gsd" in refusal("scan", plain, "-o", out, "--resolution", 0.3)
    assert "more than 8 times" in refusal("scan", scene, "-o", out, "--resolution", 0.001)
    assert "pixel size in metres" in refusal("scan", scene, "-o", out, "--resolution", -1)
    assert "did you mean plane?" in refusal("scan", scene, "-o", out, "--min-score", "plnae=0.4")
