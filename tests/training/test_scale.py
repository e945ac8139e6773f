"""What training learns about scale: the lengths of classes, and thresholds by pixel size."""

from dataclasses import replace

import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st

import aerofield
from aerofield.boxes import to_quads
from aerofield.classes import ObjectClass
from aerofield.fields.layout import FieldLayout
from aerofield.labels import Flag, LabelledScene, Labels
from aerofield.models.spec import GsdLevel
from aerofield.training.data.lengths import length_range, with_length_ranges
from aerofield.training.gsd_levels import coarsen
from tests.helpers import write_raster

CAR = "small-vehicle"


def labels_of(lengths, name="boat", flag=Flag.ORDINARY):
    quads = to_quads(np.array([[40.0, 20, length, 2, 0] for length in lengths]))
    return Labels.without_heading(quads, [name] * len(quads), [flag] * len(quads))


@given(st.lists(st.floats(0.5, 500), min_size=1, max_size=30))
def test_a_small_sample_is_wholly_inside_its_range(lengths):
    shortest, longest = length_range([np.array(lengths)])
    assert shortest < np.quantile(lengths, 0.01) and max(lengths) < longest


def test_lengths_come_from_whole_labels_of_known_scale(tmp_path):
    layout = FieldLayout((ObjectClass("boat"), ObjectClass("pier", length_range_m=(5, 90))))
    parts = labels_of([20] * 81), labels_of([3] * 9, flag=Flag.CUT), labels_of([900])
    scenes = [LabelledScene(tmp_path, labels) for labels in parts]
    boat, pier = with_length_ranges(layout, scenes, [0.5, 0.5, None]).classes
    assert (boat.length_range_m, pier.length_range_m) == ((3.33, 30), (5, 90))


def test_coarsening_averages_the_pixels_and_moves_the_labels(tmp_path):
    stripes = np.tile(np.array([100, 200], np.uint8), (3, 60, 50))
    scene = LabelledScene(write_raster(tmp_path / "a.tif", stripes), labels_of([20]), gsd=0.25)
    coarse = coarsen(scene, 0.5, tmp_path / "b.tif")
    with rasterio.open(coarse.image) as image:
        assert image.shape == (30, 50) and image.crs is None and np.all(image.read() == 150)
    np.testing.assert_allclose(coarse.labels.quads, scene.labels.quads / 2)


def test_calibration_measures_each_pixel_size_and_later_thresholds_win(scene, found, tmp_path):
    labels, recipe = found[["label", "geometry"]], aerofield.Recipe(calibration_gsds=(0.25, 2.0))
    ground = {"labels": labels, "aoi": tuple(found.total_bounds)}
    path = aerofield.calibrate(
        "default", scene, tmp_path / "a.safetensors", recipe=recipe, **ground
    )
    model = aerofield.load_model(path)
    fine, coarse = model.spec.by_gsd
    assert fine.f1[CAR] > 0.9 and coarse.f1[CAR] == 0

    stale = GsdLevel(0.25, thresholds={CAR: 0.99, "bridge": 0.9})
    path.write_bytes(model.with_spec(replace(model.spec, by_gsd=(stale,))).content)
    again = aerofield.load_model(
        aerofield.calibrate(path, scene, tmp_path / "b.safetensors", **ground)
    )
    thresholds = again.spec.at_gsd(0.25).thresholds
    assert thresholds[CAR] <= 0.5 and thresholds["bridge"] == pytest.approx(0.9)
