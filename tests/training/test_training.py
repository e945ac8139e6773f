import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file

import aerofield
from aerofield.boxes import to_quads
from aerofield.classes import ObjectClass
from aerofield.errors import OptionError
from aerofield.fields.layout import FieldLayout
from aerofield.models.modelfile import load_model
from aerofield.models.spec import ModelSpec
from aerofield.net.fieldnet import FieldNet, build_net
from aerofield.training import loop
from aerofield.training.data import sampling
from aerofield.training.data.batches import Batches
from aerofield.training.data.sampling import Crop, CropSampler
from aerofield.training.data.shards import Annotations, Shards
from aerofield.training.data.targets import make_target
from aerofield.training.recipe import Recipe, read_recipe
from aerofield.training.trainer import Trainer
from tests.helpers import ROOT, run
from tests.training.ships import SMALL, quick

LAYOUT = FieldLayout((ObjectClass("ship", has_front=True),))


def test_it_learns(data, tmp_path):
    model = aerofield.train(data, tmp_path / "m.safetensors", recipe=quick(400), device="cpu")
    scores = aerofield.evaluate(data, model)
    assert scores["map50"] > 80
    assert scores["heading_median_deg"] < 20
    assert load_model(model).spec.layout.names == ["ship"]
    assert sorted(tmp_path.iterdir()) == [model, tmp_path / "m.training.png"]
    assert load_model(model).spec.training["held_out"]["map50"] == pytest.approx(
        scores["map50"], abs=1
    )


def test_boxes_and_fronts_follow_their_pixels(shards, monkeypatch):
    monkeypatch.setattr(sampling, "augment_colour", lambda rgb, _: rgb)
    monkeypatch.setattr(sampling, "degrade", lambda rgb, *_: rgb)
    sampler, rng, seen = (
        CropSampler(Shards(shards), ModelSpec(LAYOUT), Recipe()),
        np.random.default_rng(0),
        [],
    )
    for crop in (sampler.draw(rng, 128) for _ in range(40)):
        quads = to_quads(crop.objects.boxes[crop.objects.boxes[:, 2] > 20])
        for quad in quads[((quads > 0) & (quads < 128)).all(axis=(1, 2))]:
            bow, stern = (
                share * quad[:2].mean(axis=0) + (1 - share) * quad[2:].mean(axis=0)
                for share in (0.86, 0.14)
            )
            seen.append([crop.rgb[int(y), int(x)] for x, y in (bow, stern)])
    bows, sterns = np.array(seen, int).transpose(1, 0, 2)
    assert len(seen) > 50
    assert (bows[:, 0] > bows[:, 1] + 60).all()
    assert (sterns > 180).all()


@pytest.mark.parametrize(
    ("flag", "is_taught", "has_front"), [(0, 1, 1), (1, 1, 1), (2, 0, 0), (3, 1, 0)]
)
def test_what_each_flag_teaches(flag, is_taught, has_front):
    objects = Annotations(
        np.array([[30.0, 30, 24, 12, 0]]), np.array([0]), np.array([flag]), np.array([flag != 3])
    )
    crop = Crop(np.zeros((64, 64, 3), np.uint8), objects, np.array([True]), np.ones((16, 16), bool))
    target = make_target([crop], LAYOUT, LAYOUT.bands[0], np.ones(1), np.ones(1))
    assert target.centres.max() == is_taught
    assert (target.centre_weights[7 * 16 + 7] > 0) == is_taught
    assert (target.direction_weights.sum() > 0) == has_front


def test_an_interrupted_run_carries_on_to_the_same_weights(shards, tmp_path, monkeypatch):
    whole = aerofield.train(shards, tmp_path / "whole.safetensors", recipe=quick(6), device="cpu")
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    step, taken = Trainer.step, []

    def interrupted(trainer, *batch):
        taken.append(trainer.steps_done)
        if len(taken) == 4:
            raise KeyboardInterrupt
        return step(trainer, *batch)

    monkeypatch.setattr(Trainer, "step", interrupted)
    with pytest.raises(KeyboardInterrupt):
        aerofield.train(shards, tmp_path / "m.safetensors", recipe=quick(6), device="cpu")
    resumed = aerofield.train(shards, tmp_path / "m.safetensors", recipe=quick(6), device="cpu")
    assert taken == [0, 1, 2, 3, 3, 4, 5]
    torch.testing.assert_close(
        *(build_net(load_model(path)).state_dict() for path in (whole, resumed))
    )


def test_shards_train_without_gdal(shards, tmp_path):
    (tmp_path / "r.toml").write_text("pretrained = false\ncrop = 64\nbatch_size = 4")
    code = (
        "import sys;"
        "sys.modules.update(dict.fromkeys(['rasterio', 'pyogrio', 'pyproj', 'shapely']));"
        "from aerofield.cli.main import main; main()"
    )
    arguments = ["train", shards, "-o", "m.safetensors", "--recipe", "r.toml", "--steps", "2"]
    subprocess.check_call([sys.executable, "-c", code, *arguments], cwd=tmp_path)
    assert "steps: 2" in run("info", tmp_path / "m.safetensors").stdout


@pytest.mark.parametrize("name", ["default", "accurate"])
def test_each_shipped_model_has_its_recipe(name):
    recipe, spec = read_recipe(ROOT / "recipes" / f"{name}.toml"), load_model(name).spec
    assert (recipe.net, recipe.steps) == (spec.net, spec.training["steps"])
    assert recipe.licence in spec.licence
    assert recipe.scan == {key: getattr(spec, key) for key in recipe.scan}
    assert (recipe.loupe.classes, recipe.loupe.views) == (spec.loupe.classes, spec.loupe.views)


def test_shards_that_name_only_their_classes_still_open(shards, tmp_path):
    (path,) = shards.iterdir()
    parts = ("boxes", "class_ids", "flags", "labelled", "index", "jpeg")
    tensors = {f"0.{part}": load_file(path)[f"0.{part}"] for part in parts}
    save_file(tensors, tmp_path / path.name, {"scenes": "1", "classes": '["ship"]'})
    old, new = (Batches(f, Shards(f).spec, quick(1), range(4), 0)[0] for f in (tmp_path, shards))
    torch.testing.assert_close(old, new)


def test_subdivisions_add_up_to_the_batch(shards):
    """With its statistics held, a batch norm no longer ties a batch's crops together."""
    spec, steps = replace(Shards(shards).spec, net=SMALL), []
    for count in (1, 4):
        recipe = replace(quick(9), subdivisions=count, keep_statistics=True)
        share = Batches(shards, spec, recipe, range(8), 0)[0]
        assert len(share) == count
        torch.manual_seed(0)
        with ThreadPoolExecutor(1) as pool:
            trainer = Trainer(FieldNet(SMALL, spec.layout), recipe, torch.device("cpu"), pool)
            steps.append(trainer.step(share))
    torch.testing.assert_close(*steps, rtol=0.01, atol=0)


def test_the_papers_network_trains_and_scans(data, tmp_path):
    paper = read_recipe(ROOT / "recipes" / "paper.toml")
    recipe = replace(paper, steps=200, crop=64, base="default", only_encoder=True)
    model = aerofield.train(data, tmp_path / "m.safetensors", recipe=recipe, device="cpu")
    assert load_model(model).spec.rfa.startswith("ellipse")
    assert aerofield.evaluate(data, model)["map50"] > 60


@pytest.mark.parametrize(
    "text",
    [
        "stepz = 3",
        "crop = 100",
        "steps = 'many'",
        "= =",
        "zoom = 2",
        "subdivisions = 99",
        "scan.views = 9",
        "scan.passes = [{reduction = 3}]",
        "scan.speed = 1",
        "fields.softmax = true",
        "net = 1",
        "steps = 1.5",
        "steps = true",
        "learning_rate = 'fast'",
        "learning_rate = nan",
        "zoom = [1, 2, 3]",
        "thresholds.plane = 'high'",
        "thresholds.plane = 50",
        "net.widths = [1.5]",
        "scan.gsd_range = 0.3",
        "scan.passes = [{min_length = 3}]",
        "loupe.classes = 'plane'",
        "loupe.views = 9",
        "loupe.emphasis.plane = 0",
    ],
)
def test_a_bad_recipe_is_refused(tmp_path, text):
    (tmp_path / "r.toml").write_text(text)
    with pytest.raises(OptionError, match="recipe"):
        read_recipe(tmp_path / "r.toml")
