"""How the plugin runs the command, seen from a stand-in for it, in real ``qgis_process``."""

import json
import sys

import psutil
import pytest

from aerofield.scanning.run import BAR
from tests.qgis_plugin.profile import HERE, Profile, needs_qgis

pytestmark = needs_qgis
OF_QGIS = {"PYTHONPATH": "/qgis/python", "GDAL_DATA": "/usr/share/gdal", "PROJ_NETWORK": "OFF"}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("qgis")


@pytest.fixture(scope="module")
def seen(home, scene):
    stand_in = home / "my programs" / "aerofield"
    stand_in.parent.mkdir()
    stand_in.write_text(f"#!{sys.executable}\n{(HERE / 'stand_in.py').read_text()}")
    stand_in.chmod(0o755)
    tiles = f"type=xyz&url={home.as_uri()}/%7Bz%7D/%7Bx%7D/%7By%7D.png"
    cases = {
        "crash": {"CLASSES": "crash", "MODEL": "accurate", "BANDS": "3,2,1"},
        "hang": {"CLASSES": "hang", "cancel": True},
        "tiles": {"INPUT": tiles, "provider": "wms"},
        "not installed": {"command": ""},
        "moved": {"command": "/moved/aerofield"},
        "flat extent": {"EXTENT": "1,1,2,3"},
        "shapefile": {"OUTPUT": "out.shp"},
    }
    cases = {name: {"INPUT": scene} | case for name, case in cases.items()}
    return Profile(home, stand_in).run_and_load(cases, BAR=BAR, **OF_QGIS)


@pytest.fixture
def given(seen, home):
    return lambda act: json.loads((home / f"{act}.json").read_text())


def test_the_command_gets_only_what_was_chosen(given, scene):
    assert [word for word in given("crash")["arguments"] if "--output=" not in word] == [
        "scan", "--classes=crash", "--model=accurate", "--bands=3,2,1", "--overwrite", "--json",
        "--", str(scene),
    ]  # fmt: skip


def test_the_command_gets_none_of_qgiss_variables(given):
    environment = given("crash")["environment"]
    ours = [name for name in environment if name.startswith(("PYTHON", "GDAL", "PROJ", "QT", "QG"))]
    assert ours == ["PYTHONIOENCODING"]
    assert "AEROFIELD_CACHE" in environment


def test_progress_follows_the_bar(seen):
    assert seen["crash"]["progress"] == [25, 50, 75]


def test_cancel_stops_even_a_stubborn_process_and_its_child_and_leaves_nothing(seen, given):
    assert seen["hang"]["seconds"] < 15
    assert seen["hang"]["temp"] == seen["hang"]["layers"] == []
    for pid in filter(psutil.pid_exists, given("hang")["pids"]):
        assert psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("crash", "status 1 and no result (MemoryError: no room): check"),
        ("hang", "The scan was cancelled"),
        ("tiles", "such as XYZ or WMS, or a virtual layer: save the area as a GeoTIFF"),
        ("not installed", "no aerofield command on the PATH: install aerofield, and set"),
        ("moved", "no aerofield command at /moved/aerofield: install"),
        ("flat extent", "The extent has no area"),
        ("shapefile", "out.shp is not a GeoPackage"),
    ],
)
def test_a_failure_is_one_line(seen, case, words):
    assert words in seen[case]["error"]
    assert "\n" not in seen[case]["error"].strip()
