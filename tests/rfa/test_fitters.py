import json
import subprocess
import sys
from dataclasses import replace

import pyogrio
import pytest
import rasterio

from aerofield.detection.regions import margin
from aerofield.detection.settings import Settings
from aerofield.errors import OptionError
from aerofield.models.modelfile import load_model
from aerofield.rfa import parse_rfa
from aerofield.scanning import executor, options
from tests.helpers import noise, refusal, run, write_raster
from tests.perfect import PAPER_SPEC, SPEC, PerfectRuntime


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "must start with a fitter"),
        ("ransac,ellipse", "must start with a fitter"),
        ("ellipse,ransack", "no switch 'ransack'"),
        ("ellipse,min-area", "no switch 'min-area'"),
        ("min-area,ransac", "it takes resize, restraint, best-class"),
        ("votes,resize", "it takes best-class"),
        ("votes", "needs an Edge Field"),
    ],
)
def test_a_bad_choice_is_refused(text, complaint):
    with pytest.raises(OptionError, match=complaint):
        parse_rfa(text, PAPER_SPEC.layout)


def test_spelling_does_not_change_the_settings():
    assert Settings(rfa="Ellipse, resize,ransac,resize") == Settings(rfa="ellipse,ransac,resize")


def test_two_regions_share_only_one_row_of_tiles():
    assert margin(SPEC, Settings()) == 144
    assert margin(PAPER_SPEC, Settings()) <= Settings.tile // 2 - Settings.overlap


def test_choosing_a_fitter_imports_nothing_heavy():
    heavy = "{'rasterio', 'pyproj', 'pyogrio', 'shapely', 'skimage', 'scipy'}"
    code = f"import sys, aerofield.rfa; assert not {heavy} & set(sys.modules)"
    subprocess.check_call([sys.executable, "-c", code])


@pytest.fixture
def scan_command(tmp_path, monkeypatch):
    """A scan of one ship by a flawless model that has no Edge Field."""
    runtime = PerfectRuntime([[100, 80, 60, 24, 1]], ["ship"], PAPER_SPEC.layout)
    monkeypatch.setattr(options, "load_model", lambda _: replace(load_model(), spec=PAPER_SPEC))
    monkeypatch.setattr(executor, "load_runtime", lambda *_: runtime)
    return "scan", write_raster(tmp_path / "a.tif", noise(200, 200)), "-o", tmp_path / "a.gpkg"


@pytest.mark.parametrize("rfa", [None, "min-area,resize"])
def test_the_output_names_its_fitter(scan_command, rfa):
    assert run(*scan_command, *(["--rfa", rfa] if rfa else [])).exit_code == 0
    layer = pyogrio.read_info(scan_command[-1], layer="detections")
    metadata = (layer["dataset_metadata"] or {}) | (layer["layer_metadata"] or {})
    assert layer["features"] == 1
    assert json.loads(metadata["settings"])["rfa"] == (rfa or PAPER_SPEC.rfa)


def test_fields_are_written_without_an_edge_field(scan_command, tmp_path):
    assert run(*scan_command, "--fields", tmp_path / "fields.tif").exit_code == 0
    with rasterio.open(tmp_path / "fields.tif") as fields:
        assert fields.read(PAPER_SPEC.layout.names.index("ship") + 1)[20, 25] > 0.9


@pytest.mark.parametrize(("rfa", "complaint"), [("votes", "Edge Field"), ("oval", "min-area")])
def test_the_command_refuses_in_one_line(scan_command, tmp_path, rfa, complaint):
    assert complaint in refusal(*scan_command, "--rfa", rfa)
    assert [path.name for path in tmp_path.iterdir()] == ["a.tif"]
