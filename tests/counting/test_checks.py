import json
import shutil

import pyogrio
import pytest

import aerofield
from aerofield.errors import DatasetError
from tests.counting.results import box, layer
from tests.reporting.pages import checks_of

CAR = "small-vehicle"


@pytest.fixture(scope="module")
def page(tmp_path_factory, saved):
    path = tmp_path_factory.mktemp("checks") / "report.html"
    aerofield.report(saved, path, classes=CAR)
    return path


@pytest.fixture
def count(tmp_path, saved):
    def counted(checks, found=saved, **options):
        (tmp_path / "checks.json").write_text(json.dumps(checks), "utf-8-sig")
        return aerofield.count(found, checks=tmp_path / "checks.json", **options)

    return counted


def test_checking_every_plot_gives_the_exact_total(count, page, found):
    checks, cars = checks_of(page, 1000), (found.label == CAR).sum()
    checks["plots"][-1]["missed"] = [{"label": CAR}] * 3
    counts = count(checks)
    total = counts.checked.classes[CAR]
    assert (total.checked, total.low, total.estimate, total.high) == (cars, *[cars + 3] * 3)
    assert counts.table.loc[0, [CAR, f"{CAR}_estimate"]].tolist() == [cars, cars + 3]
    assert list(counts.checked.classes) == [CAR]
    assert "not checked for" in counts.notes[0]


def test_a_few_flawless_plots_do_not_make_the_total_sure(count, page):
    total = count(checks_of(page, 3)).checked.classes[CAR]
    assert total.low < 0.9 * total.found < total.estimate < 1.1 * total.found < total.high


def test_plots_after_a_skipped_one_are_left_out(count, page):
    checks = checks_of(page, 6)
    checks["plots"][2]["checked"] = False
    counts = count(checks)
    assert counts.checked == count(checks_of(page, 2)).checked
    assert counts.notes[0] == "Plot 3 is not checked, so 3 checked after it are left out."


def test_the_same_result_in_another_format_is_accepted(tmp_path, count, page, scene):
    aerofield.scan(scene, tmp_path / "a.geojson")
    checks = checks_of(page, 4)
    assert count(checks, tmp_path / "a.geojson").checked == count(checks).checked


def test_another_result_is_refused(tmp_path, count, page, saved, scene):
    aerofield.scan(scene, tmp_path / "stricter.gpkg", min_score=0.8)
    aerofield.scan(scene, tmp_path / "planes.gpkg", classes="plane")
    added, moved = shutil.copy(saved, tmp_path / "a.gpkg"), shutil.copy(saved, tmp_path / "m.gpkg")
    car = layer([box(10, -10, 14, -8)], label=[CAR])
    pyogrio.write_dataframe(car, added, layer="detections", append=True)
    objects = pyogrio.read_dataframe(saved, layer="detections")
    objects.set_geometry(objects.translate(5)).to_file(moved, layer="detections")
    for other in (tmp_path / "stricter.gpkg", tmp_path / "planes.gpkg", added, moved):
        with pytest.raises(DatasetError, match="made for another result"):
            count(checks_of(page, 4), other)


DAMAGE = {
    "Plot 1 .* is not checked": lambda checks: checks["plots"][0].update(checked=False),
    "out of order": lambda checks: checks["plots"].pop(1),
    "impossible": lambda checks: checks["plots"][0].update(chance=float("nan")),
    "more false": lambda checks: checks["plots"][0].update(false=[{"label": CAR}] * 999),
    "not a whole": lambda checks: checks["plots"][0].update(missed=3),
    "later aerofield": lambda checks: checks.update(aerofield_checks=2),
}


@pytest.mark.parametrize(("words", "damage"), DAMAGE.items())
def test_a_damaged_file_is_refused(count, page, words, damage):
    checks = checks_of(page, 4)
    damage(checks)
    with pytest.raises(DatasetError, match=words):
        count(checks)
