import json
import os
import shutil
import subprocess
import sys

import click
import pytest

from aerofield.cli.main import main
from tests.helpers import COMMAND, noise, refusal, run, write_raster


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    whole = write_raster(tmp_path / "a.tif", noise(300, 300), tiled=True).read_bytes()
    picture = write_raster(tmp_path / "a.png", noise(300, 300), crs=None, driver="PNG").read_bytes()
    files = {
        "cut.tif": whole[: len(whole) // 2],
        "cut.png": picture[: len(picture) // 2],
        "empty.tif": b"",
        "words.tif": b"not an image",
        "old.gpkg": b"precious",
        "old.dbf": b"precious",
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "link.png").symlink_to("a.png")
    (tmp_path / "nothing").mkdir()
    write_raster(tmp_path / "raster.gpkg", noise(300, 300), driver="GPKG")
    return tmp_path


MISTAKES = {
    "scan missing.tif -o o.gpkg": "No such file",
    "scan cut.tif -o o.gpkg": "truncated",
    "scan cut.png -o o.gpkg": "damaged or incomplete",
    "scan cut.png -o folder/": "damaged or incomplete",
    "scan empty.tif -o o.gpkg": "not an image",
    "scan words.tif -o o.gpkg": "not an image",
    "scan nothing -o o.gpkg": "no scenes",
    "scan *.jp2 -o o.gpkg": "no scenes",
    "scan a.tif -o no/such/o.gpkg": "Cannot write",
    "scan a.tif -o a.tif/o.gpkg": "Cannot write",
    "scan a.tif -o o.docx": ".gpkg",
    "scan a.tif -o old.gpkg": "--overwrite",
    "scan a.tif -o old.shp": "--overwrite",
    "scan raster.gpkg -o raster.gpkg --overwrite": "one of the inputs",
    "scan a.tif -o o.gpkg --fields a.tif --overwrite": "one of the inputs",
    "scan a.png -o o.gpkg --preview link.png --overwrite": "one of the inputs",
    "scan a.tif -o old.gpkg --aoi old.gpkg --overwrite": "one of the inputs",
    "scan a.tif -o o.gpkg --aoi words.tif": "vector file",
    "scan a.tif -o o.gpkg --preview p.doc": ".png",
    "scan a.tif -o o.gpkg --bands 1,2,9": "no band 9",
    "scan a.tif -o o.gpkg --bands 1,2": "three band numbers",
    "scan a.tif -o o.gpkg --bands rgb": "3,2,1",
    "scan a.tif -o o.gpkg --stretch 9,1": "--stretch",
    "scan a.tif -o o.gpkg --gsd nan": "--gsd",
    "scan a.tif -o o.gpkg --min-score 50": "0 to 1",
    "scan a.tif -o o.gpkg --tile 100": "multiple of 32",
    "scan a.tif -o o.gpkg --overlap 400": "half a tile",
    "scan a.tif -o o.gpkg --device gpu": "cuda",
    "scan a.tif -o o.gpkg --device cuda:77": "--device c",
    "scan a.tif -o o.gpkg --model nope": "default",
    "scan a.tif -o o.gpkg --model a.tif": "not a whole aerofield model",
    "scan a.tif -o o.gpkg --each --mosaic": "give one",
    "scan a.tif -o o.gpkg --workers 0": "1 or more",
    "scan a.tif": "--output",
    "eval nothing": "not a data set",
    "train nothing -o m.safetensors": "not a data set",
    "train nothing -o m.pt": ".safetensors",
    "train a.tif -o m.safetensors": "--labels",
    "train a.tif --labels missing.gpkg -o m.safetensors": "check the path",
    "train a.tif --labels words.tif -o m.safetensors": "vector file",
    "train a.tif --labels old.gpkg -o m.safetensors --base nope": "no model nope",
    "train a.tif -o m.safetensors --class-column kind": "--labels",
    "train a.tif -o m.safetensors --recipe missing.toml": "recipe",
    "tile cut.tif -o patches": "truncated",
    "tile a.tif -o old.gpkg --overwrite": "old.gpkg",
    "info missing.tif": "No such file",
    "demo -o a.tif": "Cannot write",
}


@pytest.mark.parametrize(("command", "words"), MISTAKES.items())
def test_a_mistake_gets_one_line_and_costs_nothing(here, command, words):
    def snapshot():
        return {path: path.is_file() and path.read_bytes() for path in here.rglob("*")}

    before = snapshot()
    assert words in refusal(*command.split())
    assert snapshot() == before


def test_the_summary_for_people_and_for_scripts(tmp_path, scene, found):
    result = run("scan", scene, "-o", tmp_path / "a.gpkg")
    assert f"{len(found)} objects in 0.094 km2" in result.stdout
    assert "bands 1,2,3" in result.stdout
    assert "Scanning on" in result.stderr and "left" in result.stderr
    report = json.loads(run("scan", scene, "-o", tmp_path / "b.gpkg", "--json").stdout)
    assert report["counts"] == found.label.value_counts().to_dict()
    assert (report["crs"], report["failed"]) == ("EPSG:32631", [])
    assert report["area_km2"] == pytest.approx(0.0937, abs=0.0002)


def test_info_explains_a_scene_and_a_model(scene):
    assert "EPSG:32631" in run("info", scene).stdout
    assert "bands 3,2,1 (as asked)" in run("info", scene, "--bands", "3,2,1").stdout
    assert len(json.loads(run("info", "default", "--json").stdout)["classes"]) == 15


def test_a_narrow_console_does_not_crash_on_a_name(tmp_path, scene):
    path = shutil.copy(scene, tmp_path / "東京.tif")
    command = [*COMMAND, "scan", path, "-o", tmp_path / "東京.gpkg"]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert rb"\u6771\u4eac.gpkg" in printed


def test_globs_are_left_to_aerofield_on_windows_too(monkeypatch):
    monkeypatch.setattr(click.Group, "main", lambda _, **options: options)
    assert main()["windows_expand_args"] is False


def test_help_imports_nothing_heavy():
    code = "import sys; from aerofield.cli.main import main; print(*sys.modules)"
    assert "numpy" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()


def test_the_demo_finds_what_it_drew(tmp_path):
    printed = run("demo", "-o", tmp_path / "demo").stdout
    assert "drawn, not photographed" in printed
    assert all(line in printed for line in ("5  plane", "6  storage-tank", "4  tennis-court"))
    assert {file.suffix for file in (tmp_path / "demo").iterdir()} == {
        ".tif",
        ".gpkg",
        ".png",
        ".html",
    }
    assert "report.html" in printed.splitlines()[-1]
