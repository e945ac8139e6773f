import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aerofield.boxes import to_quads
from aerofield.classes import ObjectClass
from aerofield.fields.layout import FieldLayout
from aerofield.models.spec import ModelSpec
from aerofield.training.data import sampling
from aerofield.training.data.augment import augment_colour
from aerofield.training.data.degrade import cast_shadows, simulate_sensor
from aerofield.training.data.sampling import Crop, CropSampler
from aerofield.training.data.shards import Annotations, Shards
from aerofield.training.data.targets import make_target
from aerofield.training.recipe import Recipe

LAYOUT = FieldLayout((ObjectClass("ship", has_front=True),))
SEEDS = st.integers(0, 10**6).map(np.random.default_rng)


def test_boxes_and_fronts_follow_their_pixels(shards, monkeypatch):
    monkeypatch.setattr(sampling, "augment_colour", lambda rgb, _: rgb)
    monkeypatch.setattr(sampling, "degrade", lambda rgb, *_: rgb)
    sampler = CropSampler(Shards(shards), ModelSpec(LAYOUT), Recipe())
    rng, seen = np.random.default_rng(0), []
    for crop in (sampler.draw(rng, 128) for _ in range(40)):
        quads = to_quads(crop.objects.boxes[crop.objects.boxes[:, 2] > 20])
        for quad in quads[((quads > 0) & (quads < 128)).all(axis=(1, 2))]:
            bow, stern = (
                share * quad[:2].mean(axis=0) + (1 - share) * quad[2:].mean(axis=0)
                for share in (0.86, 0.14)
            )
            seen.append([crop.rgb[int(y), int(x)] for x, y in (bow, stern)])
    bows, sterns = np.array(seen, int).transpose(1, 0, 2)
    assert len(seen) > 50
    assert (bows[:, 0] > bows[:, 1] + 60).all()
    assert (sterns > 180).all()


@pytest.mark.parametrize(
    ("flag", "is_positive", "has_front"), [(0, 1, 1), (1, 1, 1), (2, 0, 0), (3, 1, 0)]
)
def test_what_each_flag_teaches(flag, is_positive, has_front):
    objects = Annotations(
        np.array([[30.0, 30, 24, 12, 0]]), np.array([0]), np.array([flag]), np.array([flag != 3])
    )
    crop = Crop(np.zeros((64, 64, 3), np.uint8), objects, np.array([True]), np.ones((16, 16), bool))
    target = make_target([crop], LAYOUT, LAYOUT.bands[0], np.ones(1), np.ones(1))
    assert target.centres.max() == is_positive
    assert (target.centre_weights[7 * 16 + 7] > 0) == is_positive
    assert (target.direction_weights.sum() > 0) == has_front


def picture():
    """Grey ground, a white square around (40, 30), and no data on the left."""
    rgb = np.full((64, 64, 3), 100, np.uint8)
    rgb[24:36, 34:46], rgb[:, :16] = 220, 0
    return rgb


@given(SEEDS)
def test_colour_jitter_keeps_no_data_black_and_objects_visible(rng):
    source = picture()
    rgb = augment_colour(source, rng)
    assert (rgb.shape, rgb.dtype) == (source.shape, np.uint8)
    assert not rgb[:, :12].any()
    assert rgb[30, 40].mean() > rgb[55, 40].mean() + 25
    assert np.array_equal(source, picture())


def test_colour_jitter_is_varied_and_sometimes_grey():
    source, rng = np.full((8, 8, 3), (130, 100, 70), np.uint8), np.random.default_rng(0)
    colours = np.array([augment_colour(source, rng)[4, 4] for _ in range(400)])
    assert 0.03 < np.mean(np.ptp(colours, axis=1) == 0) < 0.12
    assert 0.1 < np.mean((colours == source[0, 0]).all(axis=1)) < 0.2
    assert colours[:, 1].min() < 30 < 140 < colours[:, 1].max()


def test_shadows_only_darken_and_are_bluish():
    source, rng = np.full((64, 64, 3), 200, np.uint8), np.random.default_rng(0)
    shaded = np.array([cast_shadows(source, rng) for _ in range(20)], int)
    assert shaded.max() == 200
    assert 0.1 < np.mean(shaded < 150) < 0.6
    assert (shaded[..., 2] >= shaded[..., 0]).all()


@given(SEEDS, st.floats(1.15, 3.2))
def test_a_coarser_sensor_moves_nothing(rng, factor):
    source = np.zeros((64, 64, 3), np.uint8)
    source[24:36, 34:46] = 220
    bright = simulate_sensor(source, factor, rng)[..., 1].astype(float).clip(40) - 40
    centre = (np.indices(bright.shape) * bright).sum(axis=(1, 2)) / bright.sum() + 0.5
    assert centre == pytest.approx([30, 40], abs=0.5)
