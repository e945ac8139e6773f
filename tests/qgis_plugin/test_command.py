"""How the plugin runs the command, seen from a stand-in for it, in real QGIS."""

import json
import shutil

import psutil
import pytest


def given(stand_in):
    return json.loads(stand_in.with_name("given.json").read_text())


def test_the_command_gets_only_what_was_chosen(qgis, stand_in, scene):
    qgis.run(
        "scan", command=stand_in, INPUT=scene, MODEL="accurate", BANDS="3,2,1", NODATA=0,
        CLASS_THRESHOLDS="ship=0.3", RESOLUTION=0.25,
    )  # fmt: skip
    assert [word for word in given(stand_in)["arguments"] if "--output=" not in word] == [
        "scan", "--model=accurate", "--min-score=ship=0.3", "--resolution=0.25", "--nodata=0",
        "--bands=3,2,1", "--overwrite", "--json", "--", str(scene),
    ]  # fmt: skip


def test_the_command_gets_none_of_qgiss_variables(qgis, stand_in, scene):
    qgis.run("scan", command=stand_in, INPUT=scene)
    environment = given(stand_in)["environment"]
    ours = [name for name in environment if name.startswith(("PYTHON", "GDAL", "PROJ", "QT", "QG"))]
    assert ours == ["PYTHONIOENCODING"]
    assert "AEROFIELD_CACHE" in environment


def test_progress_follows_the_bar(qgis, stand_in, scene):
    seen = qgis.run("scan", command=stand_in, INPUT=scene, CLASSES="crash")
    assert seen["progress"] == [25, 50, 75]
    assert "Looking" in seen["log"].splitlines()


def test_cancel_stops_even_a_stubborn_process_and_its_child(qgis, stand_in, scene):
    seen = qgis.run("scan", command=stand_in, INPUT=scene, CLASSES="hang", cancel=True)
    assert seen["error"] == "Cancelled"
    assert seen["seconds"] < 15
    assert seen["temp"] == seen["layers"] == []
    for pid in filter(psutil.pid_exists, given(stand_in)["pids"]):
        assert psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ({"CLASSES": "crash"}, "status 1 and no result (MemoryError: no room): check"),
        ({"command": ""}, "no aerofield command on the PATH: install aerofield, and set"),
        ({"command": "/moved/aerofield"}, "no aerofield command at /moved/aerofield: install"),
        ({"command": shutil.which("true")}, "is not aerofield: install"),
        ({"EXTENT": "1,1,2,3"}, "The extent has no area"),
        ({"THRESHOLD": 0.5, "CLASS_THRESHOLDS": "ship=0.3"}, "two kinds of threshold"),
        ({"OUTPUT": "out.shp"}, "out.shp is not a GeoPackage"),
    ],
)
def test_a_failure_is_one_line(qgis, stand_in, scene, case, words):
    error = qgis.run("scan", **{"command": stand_in, "INPUT": scene} | case)["error"]
    assert words in error
    assert "\n" not in error.strip()
