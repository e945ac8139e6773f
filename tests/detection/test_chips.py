import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from aerofield.boxes import to_quads
from aerofield.detection import chips

SIDES, ANGLES = st.floats(20, 200), st.floats(-7, 7)


def framed(length, width, angle, is_mirrored=False):
    box = np.array([[500.0, 400, length, width, angle]])
    return box, chips.frames_around(box) * [1, 1, 1, -1 if is_mirrored else 1, 1]


@given(SIDES, SIDES, ANGLES, st.booleans(), st.floats(-0.1, 0.1), st.integers(0, 3))
def test_a_box_comes_back_from_its_chip_with_its_front(length, width, angle, flip, slip, turns):
    box, frame = framed(length, width, angle, flip)
    box = chips.quarter_turned(box + np.array([5, -3, 2, 1, slip]), np.array([turns]))
    back = chips.from_chip(chips.to_chip(box, frame), frame)
    np.testing.assert_allclose(to_quads(back), to_quads(box), atol=1e-6)


@given(SIDES, SIDES, ANGLES, st.booleans(), st.sampled_from([1, 2]))
def test_a_box_and_its_front_follow_their_pixels(length, width, angle, flip, reduction):
    box, frame = framed(length, width, angle, flip)
    frame[:, :2] += 4
    scene = np.zeros((1000 // reduction, 1000 // reduction, 3), np.uint8)
    quad = to_quads(box)[0] / reduction
    front_half = np.concatenate([quad[:2], (quad[1::-1] + quad[2:]) / 2])
    for shape, colour in ((quad, (255, 0, 0)), (front_half, (255, 255, 0))):
        cv2.fillPoly(scene, [((shape - 0.5) * 16).astype(np.int32)], colour, shift=4)
    reads = [lambda span, _: scene[span.top :, span.left :]]
    (rgb,) = chips.extract_chips(reads, frame, np.array([reduction]))
    (seen,) = chips.to_chip(box, frame)
    whole, front = (np.argwhere(rgb[..., band] > 127).mean(axis=0)[::-1] + 0.5 for band in (0, 1))
    assert whole == pytest.approx(seen[:2], abs=2.5)
    assert (front - whole) @ [np.cos(seen[4]), np.sin(seen[4])] > 0.15 * seen[2]


def test_no_chip_reaches_beyond_what_its_region_may_read():
    box, frame = framed(chips.MAX_LENGTH, chips.MAX_LENGTH, np.pi / 4)
    around_any_peak = (
        shapely.Point(box[0, :2]).buffer(chips.MAX_REACH - chips.MAX_LENGTH / 4).envelope
    )
    assert around_any_peak.contains(shapely.Polygon(to_quads(frame)[0]))


def test_haze_and_darkness_are_evened_out_and_no_data_stays_black():
    clear = np.random.default_rng(0).integers(40, 200, (96, 96, 3), np.uint8)
    hazy, dark = clear // 3 + 150, clear // 3
    for rgb in (clear, hazy, dark):
        rgb[:30] = 0
    for rgb in (hazy, dark):
        assert (
            np.abs(
                chips.normalize_contrast(rgb).astype(int) - chips.normalize_contrast(clear)
            ).max()
            <= 3
        )
    assert not chips.normalize_contrast(hazy)[:30].any()
    assert not chips.normalize_contrast(0 * clear).any()
