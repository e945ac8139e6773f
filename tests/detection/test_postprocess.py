"""Merging a canvas in batches gives exactly what merging it whole does."""

from unittest.mock import patch

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from aerofield.detection import postprocess as module
from aerofield.detection.detector import RegionResult
from aerofield.detection.settings import Settings
from aerofield.models.modelfile import load_model
from aerofield.rfa.ellipses import Ellipses
from aerofield.tiling.canvas import plan_canvas
from aerofield.tiling.raster.source import ReadOptions, describe

SPEC = load_model().spec
RIVALS = [SPEC.layout.names.index(name) for name in ("small-vehicle", "large-vehicle", "ship")]


@pytest.fixture(scope="module")
def canvas(scene):
    return plan_canvas([describe(str(scene), ReadOptions())])


def postprocess(canvas, parts, at_once):
    ground = {canvas.sources[0].path: shapely.box(0, 0, 999, 999)}
    results = [RegionResult(part, ground) for part in parts]
    wanted = np.ones(len(SPEC.layout.names), bool)
    with patch.object(module, "BOXES_AT_ONCE", at_once):
        return module.postprocess(canvas, results, SPEC, Settings(min_score=0), wanted, []).objects


def assert_equal(one, other):
    for name, column in vars(one).items():
        np.testing.assert_array_equal(column, getattr(other, name))


@given(seed=st.integers(0, 9999), at_once=st.integers(3, 60))
def test_batches_and_regions_change_nothing(canvas, seed, at_once):
    rng = np.random.default_rng(seed)
    boxes = rng.uniform([100, 100, 18, 9, 1.4], [120, 500, 22, 11, 1.7], (300, 5))
    boxes[:4, 2:4] *= 8
    found = Ellipses.of_boxes(boxes, rng.choice(RIVALS, 300), rng.choice([0.5, 0.7, 0.9], 300))
    whole = postprocess(canvas, [found], 10**6)
    assert 50 < len(whole) < 280
    parts = [found[rows] for rows in np.array_split(rng.permutation(300), 4)]
    assert_equal(postprocess(canvas, parts, at_once), whole)


def test_a_chain_of_duplicates_is_resolved_from_its_far_end(canvas):
    """Each box overlaps only its neighbours, and the best is last, so it decides all the pairs."""
    boxes = np.array([[100, 100 + 8 * n, 20, 10, np.pi / 2] for n in range(61)], float)
    found = Ellipses.of_boxes(boxes, np.full(61, RIVALS[0]), np.linspace(0.6, 0.9, 61))
    whole = postprocess(canvas, [found], 10**6)
    assert len(whole) == 31
    assert_equal(postprocess(canvas, [found], 5), whole)


def test_a_canvas_with_no_regions_has_no_objects(canvas):
    assert len(postprocess(canvas, [], 5)) == 0
