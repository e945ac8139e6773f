import cv2
import numpy as np
import pytest

from aerofield.tiling.raster.stretch import fit_stretch, to_squares


def fit(bands):
    return fit_stretch(to_squares(bands, np.ones(bands.shape[1:], bool)))


@pytest.fixture
def land(pixels):
    return pixels[:, :800] * 6.0 + 200


@pytest.mark.parametrize(
    ("level", "grain", "share"), [(9000, 60, 0.4), (4000, 0, 0.7), (330, 4, 0.9)]
)
@pytest.mark.parametrize("softness", [1, 41])
def test_cloud_and_sea_leave_the_land_well_exposed(land, level, grain, share, softness):
    wide = np.concatenate([land[:, ::2]] * 10, axis=2)
    rows, cols = np.indices(wide.shape[1:])
    cover = cv2.blur(
        (cols + 100 * np.sin(rows / 40) < share * wide.shape[2]) * 1.0, (softness,) * 2
    )
    veil = np.random.default_rng(0).normal(level, grain, wide.shape)
    covered = fit((wide * (1 - cover) + veil * cover).astype(np.uint16))
    sample = land.astype(np.uint16)
    change = covered.apply(sample).astype(int) - fit(sample).apply(sample)
    assert np.abs(change).mean() < 20


def test_ordinary_bytes_are_left_alone(pixels):
    assert str(fit(pixels)) == "0 to 255"


@pytest.mark.parametrize(("gain", "offset"), [(0.3, 0), (0.35, 140)])
def test_dark_and_hazy_bytes_get_their_contrast_back(pixels, gain, offset):
    dull = (pixels * gain + offset).astype(np.uint8)
    assert fit(dull).apply(dull).std() > 0.75 * pixels.std()


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int16", "uint32", "float32", "float64"])
def test_every_type_gives_the_same_picture(pixels, dtype):
    values = pixels[:, :512, :512] // 2
    scaled = values / 1000 if dtype.startswith("float") else values
    expected = fit(values.astype("int32")).apply(values.astype("int32"))
    assert (
        np.abs(fit(scaled.astype(dtype)).apply(scaled.astype(dtype)) - expected.astype(int)).max()
        <= 4
    )


@pytest.mark.parametrize("side", [1, 64])
def test_a_flat_scene_has_a_stretch(side):
    flat = np.full((3, side, side), 900, np.uint16)
    assert fit(flat).apply(flat).shape == (side, side, 3)


@pytest.mark.parametrize("fill", [-9999, 0, 32767])
def test_an_undeclared_collar_does_not_spoil_the_stretch(land, fill):
    sample = land[:, :400, :400].astype(np.int16)
    collared = np.pad(sample, ((0, 0), (90, 0), (37, 0)), constant_values=fill)
    assert np.abs(fit(collared).apply(sample).astype(int) - fit(sample).apply(sample)).mean() < 8
