import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from aerofield.counting.estimator import ClassSample, estimate_total
from aerofield.counting.plots import CROWDED, Plots, lay_plots
from aerofield.counting.sites import find_sites
from tests.counting.results import box, made_up


def estimate(found, true, size, seed=0):
    chances = 0.6 * found / found.sum() + 0.4 / len(found)
    drawn = Plots(None, None, None, chances).draw(size, seed)
    errors = (true - found)[drawn]
    sample = ClassSample(
        chances=chances[drawn],
        found=found[drawn],
        false=(-errors).clip(0),
        missed=errors.clip(0),
        total_found=found.sum(),
        most_found=(found / chances).max(),
        least_chance=chances.min(),
    )
    return estimate_total(sample)


def town(plots=400):
    random = np.random.default_rng(1)
    return random, random.poisson(10, plots) * (random.random(plots) < 0.6)


def evenly_missed():
    random, found = town()
    return found, found + random.poisson(0.3 * found)


def a_few_plots_wholly_false():
    random, found = town()
    return found, found * (random.random(len(found)) > 0.1)


def a_few_car_parks_missed():
    random, found = town()
    return found, found + 25 * (random.random(len(found)) < 0.04)


def lone_ships_missed_in_a_wide_sea():
    found = (np.arange(5000) < 60).astype(int)
    return found, (np.arange(5000) < 100).astype(int)


@pytest.mark.parametrize("size", [3, 10, 30])
@pytest.mark.parametrize(
    "ground",
    [
        evenly_missed,
        a_few_plots_wholly_false,
        a_few_car_parks_missed,
        lone_ships_missed_in_a_wide_sea,
    ],
)
def test_the_interval_holds_the_truth(ground, size):
    found, true = ground()
    totals = [estimate(found, true, size, seed) for seed in range(60)]
    assert np.mean([total.low <= true.sum() <= total.high for total in totals]) >= 0.95


def test_the_estimate_is_unbiased_and_more_plots_narrow_the_interval():
    found, true = evenly_missed()
    middles = [estimate(found, true, 10, seed).estimate for seed in range(200)]
    assert np.mean(middles) == pytest.approx(true.sum(), rel=0.01)
    widths = [(t := estimate(found, true, size)).high - t.low for size in (10, 30, 100, 300)]
    assert widths == sorted(widths, reverse=True)
    assert widths[2] < 0.2 * true.sum()


def test_flawless_plots_leave_the_exact_binomial_doubt():
    """With 10 of very many like plots flawless, up to 31% of the others could be wholly wrong."""
    found = np.full(100_000, 10)
    total, doubt = estimate(found, found, 10), 1 - 0.025 ** (1 / 10)
    assert total.estimate == 1_000_000
    assert [total.low / 1e6, total.high / 1e6] == pytest.approx([1 - doubt, 1 + doubt], abs=0.02)


@given(
    st.lists(st.tuples(st.integers(1, 30), st.integers(0, 60)), min_size=1, max_size=20), st.data()
)
def test_the_total_is_in_order_and_exact_once_every_plot_is_checked(plots, data):
    found, true = np.array(plots).T
    whole = estimate(found, true, len(plots))
    assert whole.low == whole.estimate == whole.high == true.sum()
    part = estimate(found, true, data.draw(st.integers(1, len(plots))))
    assert part.checked - part.false + part.missed <= part.low <= part.estimate <= part.high


@given(st.integers(0, 1000), st.integers(0, 600))
def test_plots_cover_the_ground_once_and_every_one_can_be_drawn(seed, objects):
    random = np.random.default_rng(seed)
    centres = random.normal(150, 40, (objects, 2)).clip(0, 300)
    scan = made_up(centres, footprints=[box(0, 0, 300, 300), box(5000, 0, 5200, 100)])
    sites = find_sites(scan)
    plots = lay_plots(scan, sites)
    boxes = shapely.box(*plots.bounds.T)
    for number, site in enumerate(sites):
        own = boxes[plots.sites == number]
        assert shapely.area(own).sum() == pytest.approx(site.footprint.area, rel=0.01)
        assert (site.footprint - shapely.union_all(own)).area < 1e-6
    held = plots.holders >= 0
    assert held.sum() >= np.sum((centres > 0).all(axis=1) & (centres < 300).all(axis=1))
    assert shapely.intersects_xy(
        boxes[plots.holders[held]], sites[0].frame.points(scan.centres[held])
    ).all()
    assert np.bincount(plots.holders[held], minlength=1).max() <= CROWDED
    assert plots.chances.min() > 0
    assert plots.chances.sum() == pytest.approx(1)
    assert plots.draw(3, seed).tolist() == plots.draw(8, seed)[:3].tolist()
