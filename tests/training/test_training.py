import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
import rasterio

import aerofield
from aerofield.errors import OptionError
from aerofield.models.modelfile import load_model
from aerofield.training.recipe import read_recipe
from tests.helpers import ROOT, run, utm, write_raster
from tests.training.ships import SMALL, TORCH, quick


def test_it_learns(data, hasty):
    """On the default device, so that a trained model's export and int8 ranges are tried too."""
    spec, scores = load_model(hasty).spec, aerofield.evaluate(data, hasty, device="cpu")
    assert scores["map50"] > 80
    assert scores["heading_median_deg"] < 20
    assert spec.layout.names == ["ship"]
    assert spec.training["held_out"]["map50"] == pytest.approx(scores["map50"], abs=5)
    assert sorted(hasty.parent.iterdir()) == [hasty, hasty.with_suffix(".training.png")]


def test_shards_train_without_gdal_and_leave_a_short_log(shards, tmp_path):
    (tmp_path / "r.toml").write_text("pretrained = false\ncrop = 64\nbatch_size = 4")
    code = (
        "import sys;"
        "sys.modules.update(dict.fromkeys(['rasterio', 'pyogrio', 'pyproj', 'shapely']));"
        "from aerofield.cli.main import main; main()"
    )
    arguments = ["train", shards, "-o", "m.safetensors", "--recipe", "r.toml", "--steps", "4"]
    done = subprocess.run([sys.executable, "-c", code, *arguments], cwd=tmp_path, stderr=-1)
    assert done.returncode == 0, done.stderr
    assert 2 <= done.stderr.count(b"Training on") <= 3
    assert "steps: 4" in run("info", tmp_path / "m.safetensors").stdout


def test_the_papers_network_trains_and_scans(data, tmp_path):
    paper = read_recipe(ROOT / "recipes" / "paper.toml")
    net = replace(SMALL, head_widths=(16,), head_kernels=(3,))
    recipe = quick(200, net=net, fields=paper.fields, centre_weight=paper.centre_weight)
    model = aerofield.train(data, tmp_path / "m.safetensors", recipe=recipe, device=TORCH)
    assert load_model(model).spec.rfa.startswith("ellipse")
    assert load_model(model).spec.training["held_out"]["map50"] > 60


@pytest.fixture
def coarse(data, tmp_path):
    """The same data set at 10 m a pixel."""
    for split in ("train", "val"):
        with rasterio.open(data / split / "images" / "a.tif") as scene:
            write_raster(tmp_path / "set" / split / "images" / "a.tif", scene.read(), utm(gsd=10))
        shutil.copytree(data / split / "labelTxt", tmp_path / "set" / split / "labelTxt")
    return tmp_path / "set"


def test_a_coarse_data_set_gives_a_model_for_its_scale(coarse, tmp_path):
    model = aerofield.train(coarse, tmp_path / "m.safetensors", recipe=quick(2), device=TORCH)
    spec = load_model(model).spec
    assert spec.gsd_range[0] < 10 < spec.gsd_range[1] < spec.max_gsd
    assert spec.layout.classes[0].typical_length_m == pytest.approx(280, rel=0.01)
    assert spec.training["held_out"]["labels"] == {"ship": 64}


def test_a_max_gsd_that_shuts_out_the_data_is_refused_before_training(coarse, tmp_path):
    with pytest.raises(OptionError, match="raise the recipe's max_gsd"):
        aerofield.train(
            coarse, tmp_path / "m.safetensors", recipe=quick(10**7, scan={"max_gsd": 5})
        )
