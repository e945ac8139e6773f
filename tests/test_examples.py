import json
import re
import shlex
import shutil
import subprocess
import sys

import geopandas
import pandas
import pytest

from tests.counting.results import box, layer, values
from tests.helpers import ROOT, assert_same, run
from tests.reporting.pages import checks_of, embedded


def example(name, *arguments):
    return subprocess.check_output(
        [sys.executable, ROOT / "examples" / name, *arguments], text=True
    )


@pytest.fixture(scope="module")
def batch(tmp_path_factory, scene):
    folder = tmp_path_factory.mktemp("batch")
    shutil.copy(scene, folder)
    return folder / "out.gpkg", example("batch.py", folder, folder / "out.gpkg", "1")


def test_the_batch_script(batch, found):
    output, printed = batch
    assert f"{len(found)} objects" in printed
    assert_same(geopandas.read_file(output, layer="detections"), found)


def test_cars_per_parcel_with_a_checked_total(tmp_path, scene, found):
    car_park, lawn = box(5, -190, 100, -121), box(137, -130, 143, -120)
    layer([car_park, lawn, box(500, 0, 600, 100)]).to_crs(4326).to_file(tmp_path / "p.gpkg")
    job = ("cars_per_parcel.py", scene, tmp_path / "p.gpkg", tmp_path / "job")
    assert "interval" not in example(*job)
    cars = found[found.label == "small-vehicle"].centroid.within(car_park).sum()
    counts = geopandas.read_file(tmp_path / "job" / "parcels.gpkg", layer="counts")["small-vehicle"]
    assert values(counts) == [cars, 0, None]

    checks = checks_of(tmp_path / "job" / "report.html", 100)
    checks["plots"][0]["missed"] = [{"label": "small-vehicle"}]
    (tmp_path / "job" / "checks.json").write_text(json.dumps(checks))
    assert f"{cars + 1}  small-vehicle, 95% interval {cars + 1} to {cars + 1}" in example(*job)
    assert "Corrected total" in (tmp_path / "job" / "report.html").read_text("utf-8")


def test_an_inventory_of_aircraft(tmp_path, scene):
    example("aircraft_inventory.py", scene, tmp_path)
    inventory = pandas.read_csv(tmp_path / "inventory.csv")
    assert inventory["label"].tolist() == ["plane"] * 5
    assert inventory["length_m"].is_monotonic_decreasing
    assert {one["id"] for one in embedded(tmp_path / "report.html")["gallery"]} == {
        *inventory["id"]
    }


def test_the_manuals_commands_for_those_jobs(tmp_path, monkeypatch, scene):
    monkeypatch.chdir(tmp_path)
    for name in ("town.tif", "airport.tif"):
        shutil.copy(scene, name)
    layer([box(5, -190, 100, -121)]).to_file("parcels.gpkg")
    commands = re.findall("^aerofield (.*)", (ROOT / "docs" / "jobs.md").read_text("utf-8"), re.M)
    for command in commands:
        if "--checks" in command:
            (tmp_path / "checks.json").write_text(
                json.dumps(checks_of(tmp_path / "report.html", 2))
            )
        assert run(*shlex.split(command)).exit_code == 0
    assert "95% interval" in (tmp_path / "report.html").read_text("utf-8").partition("</header>")[0]
    ids = {one["id"] for one in embedded(tmp_path / "inventory.html")["gallery"]}
    assert ids == {*pandas.read_csv("aircraft.csv")["id"]} == {1, 2, 3, 4, 5}
