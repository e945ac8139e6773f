import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage.transform import warp

from aerofield.boxes import ANGLE, to_quads
from aerofield.fields.layout import FRONT, VOTE_CHANNELS
from aerofield.models.calibration import sigmoid
from aerofield.rfa import make_fitter, parse_rfa, reach
from aerofield.rfa.ellipses import Ellipses
from aerofield.rfa.paper import center_field
from aerofield.rfa.paper.center_field import upsample
from aerofield.tiling.grid import PixelBounds
from aerofield.tiling.mosaic import Cells
from tests.helpers import turn_between
from tests.perfect import PAPER_SPEC, SPEC, paint, scan_perfectly

LAYOUT = PAPER_SPEC.layout
SHIP = LAYOUT.names.index("ship")
FITTERS = ["ellipse", PAPER_SPEC.rfa, "min-area", "min-area,resize,restraint,best-class"]


def live(heights, fronts=(0.825, 0.565)):
    """The cells of fields (rows, cols) or (planes, rows, cols); the first plane is of ships."""
    heights = heights.reshape(-1, *heights.shape[-2:])
    planes, rows, cols = np.nonzero(heights > 0.03)
    vectors = np.zeros((len(rows), VOTE_CHANNELS))
    vectors[:, FRONT] = fronts
    return Cells(planes + SHIP, rows, cols, heights[planes, rows, cols], vectors)


def painted(*boxes):
    ships = np.full(len(boxes), SHIP)
    return paint(np.array(boxes, float), ships, LAYOUT, LAYOUT.bands[0], (60, 60))[..., SHIP]


def fitted(rfa, cells, may_peak=True, stride=4, sharpening=1):
    fit = make_fitter(parse_rfa(rfa), LAYOUT, stride, sharpening)
    return fit(cells, stride, may_peak & (cells.values > 0.2))


@pytest.mark.parametrize("rfa", FITTERS)
@settings(max_examples=6)
@given(x=st.floats(360, 440), length=st.sampled_from([30, 90, 310]), angle=st.floats(0, 6.28))
def test_an_object_on_a_seam_is_one_polygon(rfa, x, length, angle):
    box = np.array([[x, 200, length, length / 2.5, angle]])
    objects = scan_perfectly(box, ["ship"], (400, 800), PAPER_SPEC, rfa=rfa)
    assert len(objects) == 1
    slack = 1.5 if rfa.startswith("ellipse") else 6 + length / 20
    assert np.abs(to_quads(objects.boxes) - to_quads(box)).max() < slack


@pytest.mark.parametrize("rfa", FITTERS)
def test_boats_side_by_side_stay_apart(rfa):
    boats = [[40 + step, 360 - step, 48, 14, np.pi / 4] for step in np.arange(30) * 10]
    assert len(scan_perfectly(boats, ["ship"] * 30, (416, 416), PAPER_SPEC, rfa=rfa)) == 30


@pytest.mark.parametrize("rfa", FITTERS)
def test_a_round_class_is_upright(rfa):
    tank = [[99, 99, 80, 40, 0.3]]
    (box,) = scan_perfectly(tank, ["storage-tank"], (200, 200), PAPER_SPEC, rfa=rfa).boxes
    assert box[ANGLE] == 0


def test_a_square_takes_its_angle_from_its_front():
    (box,) = scan_perfectly([[99, 99, 60, 60, 2.0]], ["plane"], (200, 200), PAPER_SPEC).boxes
    assert turn_between(np.degrees(box[ANGLE]), np.degrees(2.0)) < 1


def test_every_stride_of_the_default_layout_is_fitted():
    boxes = np.array([[50, 50, 30, 16, 1], [150, 90, 80, 40, 2], [220, 280, 250, 120, 0.3]])
    objects = scan_perfectly(boxes, ["ship"] * 3, (416, 416), rfa="ellipse")
    assert np.allclose(objects.boxes[np.argsort(objects.boxes[:, 0])], boxes, atol=0.5)


@pytest.mark.parametrize(("spec", "fitter"), [(PAPER_SPEC, "ellipse"), (SPEC, "votes")])
def test_the_best_class_takes_a_cell(spec, fitter):
    nested = [[200, 200, 170, 105, 0]] * 2
    names = ["ground-track-field", "soccer-ball-field"]
    assert len(scan_perfectly(nested, names, (416, 416), spec, rfa=fitter)) == 2
    assert len(scan_perfectly(nested, names, (416, 416), spec, rfa=f"{fitter},best-class")) == 1


@pytest.mark.parametrize("rfa", FITTERS[:2])
@pytest.mark.parametrize("height", [0.35, 0.9])
def test_a_low_and_noisy_peak_is_one_object_of_the_right_size(rfa, height):
    box = [121, 118, 160, 70, 0.6]
    noise = np.random.default_rng(0).uniform(0.9, 1.1, (60, 60))
    objects = fitted(rfa, live(painted(box) * height * noise)).to_detections(LAYOUT)
    assert objects.scores == pytest.approx([height], rel=0.1)
    assert np.allclose(objects.boxes, [box], rtol=0.03)


def test_sharpening_is_undone_for_the_shape_but_not_for_the_score():
    box = [122, 118, 100, 50, 0.6]
    heights = (0.8 * painted(box)).clip(1e-6)
    sharp = sigmoid(2 * np.log(heights / (1 - heights)))
    objects = fitted("ellipse", live(sharp), sharpening=2).to_detections(LAYOUT)
    assert np.allclose(objects.boxes, [box], atol=0.1)
    assert objects.scores == sharp.max()


def test_every_cell_has_one_say_in_the_direction_however_long_its_vector():
    cells = live(painted([120, 120, 80, 30, 0]), fronts=(0.01, 0))
    cells.votes[cells.values.argmax(), FRONT] = -500, 0
    objects = fitted("ellipse", cells).to_detections(LAYOUT)
    assert abs(objects.boxes[0, ANGLE]) < 0.01
    assert 0.95 < objects.heading_conf[0] < 1


def test_nothing_is_climbed_from_below_the_ellipses_edge():
    cells = live(painted([120, 120, 80, 30, 0]) * 0.08)
    fit = make_fitter(parse_rfa("ellipse"), LAYOUT, 4)
    assert len(fit(cells, 4, cells.values > 0)) == 0


def test_upsampling_keeps_a_parabola():
    def parabola(rows, cols):
        return 1 - ((rows - 5.3) ** 2 + 2 * (cols - 4.1) ** 2) / 200

    old = live(parabola(*np.mgrid[:12, :12]))
    new, parents = upsample(old)
    inner = new.inside(PixelBounds(2, 2, 20, 20), 1)
    assert inner.sum() == 18 * 18
    assert np.allclose(new.values[inner], parabola(new.rows / 2, new.cols / 2)[inner])
    assert np.abs([new.rows - 2 * old.rows[parents], new.cols - 2 * old.cols[parents]]).max() == 1


@given(seed=st.integers(0, 1000))
def test_upsampling_sparse_cells_is_upsampling_the_whole_field(seed):
    rng = np.random.default_rng(seed)
    field = rng.uniform(0.1, 1, (2, 30, 30)) * (rng.random((2, 30, 30)) < 0.03)
    field[:, 0] = field[:, :, 0] = 0
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(center_field, "ROWS_AT_ONCE", 7)
        new, _ = upsample(live(field))
    whole = np.stack(
        [warp(p, center_field.HALVE, output_shape=(60, 60), order=3, clip=False) for p in field]
    )
    assert len(set(new.keys())) == len(new.values) >= 7 * np.count_nonzero(field)
    assert np.array_equal(new.values, whole[new.channels - SHIP, new.rows, new.cols])


@pytest.mark.parametrize("rfa", FITTERS)
@pytest.mark.parametrize("heights", [np.ones((1, 1)), np.ones((1, 90)), np.ones((50, 50))])
def test_a_plateau_gives_a_finite_box(rfa, heights):
    found = fitted(rfa, live(heights))
    assert len(found) > 0
    assert np.isfinite(found.to_detections(LAYOUT).boxes).all()


@pytest.mark.parametrize("rfa", FITTERS)
@settings(max_examples=4)
@given(seed=st.integers(0, 1000), cut=st.integers(18, 32))
def test_the_reach_holds_on_any_field(rfa, seed, cut):
    rng, stride = np.random.default_rng(seed), 16
    hills = np.kron(rng.random((2, 2, 5)), np.ones((10, 10)))
    cells = live(0.8 * hills + 0.3 * rng.random(hills.shape) ** 3 - 0.1)
    cells.votes[:] = rng.normal(size=cells.votes.shape)
    parts = []
    for owned in PixelBounds(0, 0, cut * stride, 999), PixelBounds(cut * stride, 0, 999, 999):
        near = cells.take(cells.inside(owned.padded(reach(parse_rfa(rfa), stride)), stride))
        parts.append(fitted(rfa, near, near.inside(owned, stride), stride))
    whole, divided = fitted(rfa, cells, stride=stride), Ellipses.concat(parts)
    assert len(whole) > 0
    assert sorted(whole.votes.tolist()) == sorted(divided.votes.tolist())


@pytest.mark.parametrize("rfa", FITTERS[1:3])
def test_regions_do_not_change_the_result(rfa):
    boxes = np.random.default_rng(0).uniform([0, 0, 20, 10, 0], [1300, 700, 320, 60, 6], (25, 5))
    one, many = (
        scan_perfectly(boxes, ["ship"] * 25, (700, 1300), PAPER_SPEC, rfa=rfa, region_tiles=tiles)
        for tiles in (18, 1)
    )
    assert np.array_equal(one.boxes, many.boxes)
