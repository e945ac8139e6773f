import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import aerofield
from aerofield.errors import DatasetError
from aerofield.models.calibration import logit, sigmoid
from aerofield.models.modelfile import load_model
from aerofield.training.calibration import SLOPE_RANGE, fit_platt
from tests.helpers import refusal, run
from tests.training.ships import TORCH
from tests.training.tents import draw_camp


def outcomes(slope, intercept):
    rng = np.random.default_rng(0)
    scores = rng.uniform(0.05, 0.95, 5000)
    return scores, rng.random(len(scores)) < sigmoid(slope * logit(scores) + intercept)


@given(st.floats(0.6, 3), st.floats(-2, 2))
def test_platt_scaling_finds_how_often_a_score_is_right(slope, intercept):
    lines = fit_platt(np.full(5000, "a"), *outcomes(slope, intercept))
    assert lines["a"] == pytest.approx([slope, intercept], abs=0.25)


def test_a_slope_at_its_limit_gets_the_intercept_that_suits_it():
    scores, is_right = outcomes(20, -20)
    slope, intercept = fit_platt(np.full(5000, "a"), scores, is_right)["a"]
    assert slope == SLOPE_RANGE[1]
    assert sigmoid(slope * logit(scores) + intercept).sum() == pytest.approx(is_right.sum(), 0.01)


def assert_same_weights(first, second):
    assert first.weights.keys() == second.weights.keys()
    for name, weight in first.weights.items():
        np.testing.assert_array_equal(weight, second.weights[name], name)


def test_calibrating_again_changes_nothing(data, hasty, tmp_path):
    again = aerofield.calibrate(hasty, data, tmp_path / "m.safetensors", device=TORCH)
    assert load_model(hasty).spec.score_lines
    assert load_model(again).spec == load_model(hasty).spec
    assert list(tmp_path.iterdir()) == [again]


def test_a_recipe_changes_how_a_model_scans_but_not_its_weights(data, hasty, tmp_path):
    (tmp_path / "r.toml").write_text("scan.views = 2\nloupe.views = 2\nthresholds.Ship = 0.9")
    options = "--recipe", tmp_path / "r.toml", "--device", TORCH, "-q"
    said = run("calibrate", hasty, data, "-o", tmp_path / "m.safetensors", *options).stdout
    before, after = load_model(hasty), load_model(tmp_path / "m.safetensors")
    assert "ship (64 labels), threshold 0.9" in said
    assert (after.spec.views, after.spec.loupe.views) == (2, 2)
    assert after.spec.score_lines != before.spec.score_lines
    assert_same_weights(before, after)


def test_a_step_at_no_learning_rate_calibrates_too(data, hasty, tmp_path):
    """The manual of 0.2.0 gives this recipe."""
    rates = "turn_rate = 0\nencoder_turn_rate = 0\nlearning_rate = 0\n"
    (tmp_path / "r.toml").write_text(
        f"steps = 1\n{rates}keep_statistics = true\ncrop = 64\n[loupe]"
    )
    path = aerofield.train(
        data, tmp_path / "m.safetensors", recipe=tmp_path / "r.toml", base=hasty, device=TORCH
    )
    assert_same_weights(load_model(hasty), load_model(path))
    assert load_model(path).spec.thresholds == load_model(hasty).spec.thresholds


def test_classes_with_no_label_stay_as_they_were(data, tmp_path):
    path = aerofield.calibrate("default", data, tmp_path / "m.safetensors", device=TORCH)
    before, after = load_model().spec, load_model(path).spec
    assert after.training["held_out"]["labels"] == {"ship": 64}
    assert {n for n, line in before.score_lines.items() if line != after.score_lines[n]} <= {"ship"}
    assert after.thresholds | {"ship": 0} == before.thresholds | {"ship": 0}


def test_labels_of_other_classes_are_refused(hasty, tmp_path):
    labels = draw_camp(tmp_path / "camp.tif")
    labels.to_file(tmp_path / "tents.gpkg")
    with pytest.raises(DatasetError, match="any of ship"):
        aerofield.calibrate(
            hasty, tmp_path / "camp.tif", tmp_path / "m.safetensors", labels=tmp_path / "tents.gpkg"
        )


def test_the_model_is_not_its_own_output(data, hasty):
    assert "input" in refusal("calibrate", hasty, data, "-o", hasty, "--overwrite")
