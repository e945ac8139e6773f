import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime, least_squares

from aerofield.boxes import to_box_frame
from aerofield.rfa.paper.ellipse_fit import (
    GUESS_WEIGHT,
    RESTRAINT,
    EllipseProblems,
    fit_ellipses,
    initial_guess,
)
from aerofield.rfa.paper.min_area import min_area_boxes
from aerofield.rfa.paper.ransac import inliers
from aerofield.rfa.paper.samples import Samples

ALPHA = 2.5
BOXES = np.array(
    [[0.3, -0.4, 30, 12, 0.5], [2, -1, 14, 8, -1], [-0.2, 0.1, 6, 3, 1.2], [0, 0.4, 10, 18, 0]]
)
IS_UPRIGHT = np.array([False, False, False, True])


def squared_distances(box, x, y):
    along, across = to_box_frame(np.array([box]), x, y)
    return (2 * along / box[2]) ** 2 + (2 * across / box[3]) ** 2


def sampled(boxes, noise=0.0, floor=0.15):
    rng, parts = np.random.default_rng(0), []
    x, y = np.mgrid[-20.0:21, -20:21].reshape(2, -1)
    for number, box in enumerate(boxes):
        heights = np.exp(-ALPHA * squared_distances(box, x, y))
        heights += noise * rng.uniform(-1, 1, len(x))
        parts.append(Samples(np.full(len(x), number), x, y, heights)[heights >= floor])
    return Samples.concat(parts)


def as_box(unknowns):
    return np.array([*unknowns[:2], *2 * np.exp(unknowns[2:4]), unknowns[4]])


def written_out(unknowns, own, guess, restraint):
    """One object's residuals, straight from the equations."""
    distances = squared_distances(as_box(unknowns), own.x, own.y) + unknowns[5]
    misfits = (distances + np.log(own.heights) / ALPHA) * own.heights
    central = restraint * (unknowns[0] ** 2 + unknowns[1] ** 2)
    return np.array([*misfits, central, *GUESS_WEIGHT * (unknowns - guess)])


@given(seed=st.integers(0, 1000))
def test_the_derivatives_are_the_numerical_ones(seed):
    samples, never = sampled(BOXES[1:3], noise=0.05), np.zeros(2, bool)
    guess = initial_guess(samples, never, ALPHA)
    problems = EllipseProblems(samples, never, guess, ALPHA, RESTRAINT)
    unknowns = guess + np.random.default_rng(seed).normal(0, 0.3, guess.shape)
    curvatures, slopes = problems.normal_equations(unknowns)
    for n, at in enumerate(unknowns):
        is_own = samples.objects == n
        given_ = samples[is_own], guess[n], RESTRAINT
        jacobian = approx_fprime(at, written_out, 1e-8, *given_)
        residuals = written_out(at, *given_)
        assert np.allclose(problems.jacobian(unknowns).T[is_own], jacobian[:-7], atol=1e-5)
        assert np.allclose(curvatures[n], jacobian.T @ jacobian, atol=1e-4)
        assert np.allclose(slopes[n], jacobian.T @ residuals, atol=1e-4)
        assert problems.costs(unknowns)[n] == pytest.approx(residuals @ residuals)


@pytest.mark.parametrize("restrained", [False, True])
def test_the_batch_agrees_with_scipy(restrained):
    samples = sampled(BOXES, noise=0.08)
    fitted = fit_ellipses(samples, IS_UPRIGHT, ALPHA, restrained)
    for n, guess in enumerate(initial_guess(samples, IS_UPRIGHT, ALPHA)):
        free = np.array([1, 1, 1, 1, not IS_UPRIGHT[n], 1])
        given_ = free, samples[samples.objects == n], guess, RESTRAINT * restrained
        best = least_squares(
            lambda at, free, *rest: written_out(at * free, *rest), guess, method="lm", args=given_
        )
        assert np.allclose(fitted[n], as_box(best.x * free), atol=0.01)


def test_a_clean_field_gives_its_boxes():
    fitted = fit_ellipses(sampled(BOXES), IS_UPRIGHT, ALPHA, False)
    assert np.allclose(fitted, BOXES, atol=0.03)
    assert fitted[IS_UPRIGHT, 4] == 0


def test_the_restraint_pulls_the_centre_to_the_peak():
    samples = sampled(BOXES[1:2])
    free, held = (fit_ellipses(samples, IS_UPRIGHT[:1], ALPHA, on)[0] for on in (False, True))
    assert np.hypot(*held[:2]) < np.hypot(*free[:2]) - 0.05


def test_ransac_sets_a_neighbours_cells_aside():
    samples, never = sampled(BOXES[:1], noise=0.02), IS_UPRIGHT[:1]
    is_foreign = (samples.x > 6) & (samples.y > 4)
    samples.heights[is_foreign] = 0.8
    kept = inliers(samples, never, ALPHA)
    assert np.array_equal(kept, ~is_foreign)
    plain, robust = (fit_ellipses(s, never, ALPHA, False)[0] for s in (samples, samples[kept]))
    assert np.abs(robust - BOXES[0]).max() < 0.2 < 2 < np.abs(plain - BOXES[0]).max()


@given(angle=st.floats(0, np.pi))
def test_the_smallest_box_has_the_objects_size_and_shapelys_area(angle):
    samples = sampled([[0.3, 0.2, 50, 16, angle]], floor=0.3)
    (box,) = min_area_boxes(samples, IS_UPRIGHT[:1], ALPHA, False, spacing=1)
    assert np.allclose(np.sort(box[2:4]), [16, 50], atol=2)
    (bare,) = min_area_boxes(samples, IS_UPRIGHT[:1], -np.log(0.3), False, spacing=0)
    smallest = shapely.oriented_envelope(shapely.multipoints(np.c_[samples.x, samples.y]))
    assert bare[2] * bare[3] == pytest.approx(smallest.area, rel=0.05)
