from dataclasses import replace

import numpy as np
import pytest

import aerofield
from aerofield.errors import OptionError
from aerofield.models.modelfile import load_model
from aerofield.runtime.devices import choose_device
from aerofield.training.data.shards import Shards
from aerofield.training.loupe import mining
from aerofield.training.loupe.batches import CELLS, LoupeBatches
from aerofield.training.loupe.mining import Proposals
from aerofield.training.loupe.train import loupe_spec
from aerofield.training.recipe import Fields, LoupeRecipe
from tests.training.ships import TORCH, quick


def test_a_loupe_mends_a_hasty_model(data, hasty, tmp_path):
    model = load_model(hasty)
    (tmp_path / "bare.safetensors").write_bytes(
        model.with_spec(replace(model.spec, loupe=None)).content
    )
    without, with_it = (
        aerofield.evaluate(data, path, device=TORCH)
        for path in (tmp_path / "bare.safetensors", hasty)
    )
    assert with_it["map75"] > without["map75"] + 10
    assert with_it["heading_median_deg"] < without["heading_median_deg"]


def test_a_loupe_is_handed_on_only_if_the_recipe_asks(shards, hasty, tmp_path):
    bare, kept = (
        load_model(aerofield.train(shards, tmp_path / name, recipe=quick(1, loupe=own), base=hasty))
        for name, own in (("a.safetensors", None), ("b.safetensors", LoupeRecipe(views=4)))
    )
    assert bare.spec.loupe is None
    assert kept.spec.loupe.views == 4
    assert kept.loupe().content == load_model(hasty).loupe().content


def test_mining_fills_the_runtimes_batches(shards, hasty, monkeypatch):
    model, sizes = load_model(hasty), []
    runtime = mining.load_runtime(model, choose_device(TORCH, None, model), mining.TILE, 1)
    runtime.batch_size, predict = 2, runtime.predict
    runtime.predict = lambda tiles, floor: sizes.append(len(tiles)) or predict(tiles, floor)
    monkeypatch.setattr(mining, "load_runtime", lambda *_: runtime)
    found = mining.mine_proposals(Shards(shards), model, TORCH, progress=False)
    ships = Shards(shards).scenes[0].objects.boxes
    apart = np.linalg.norm(ships[:, None, :2] - found.boxes[:, :2], axis=2).min(axis=1)
    assert sizes == [2]
    assert np.mean(apart < 8) > 0.8


def test_a_sighting_of_a_label_votes_for_it_and_one_of_open_sea_is_false(shards):
    ship = Shards(shards).scenes[0].objects.boxes[9]
    boxes = np.array([ship, ship + np.array([25, 25, 0, 0, 0])])
    proposals = Proposals(np.zeros(2, int), boxes, np.zeros(2, int), np.ones(2))
    batches = LoupeBatches(
        shards, loupe_spec(Shards(shards).spec), quick(1), (), proposals=proposals
    )
    target = batches._target(proposals.scenes, boxes, boxes * [1, 1, 2, 2, 1])
    middles = [CELLS // 2, CELLS + CELLS // 2]
    assert np.flatnonzero(target.centre_weights).tolist() == middles
    assert target.centres[middles, 0].tolist() == [1, 0]
    assert target.voter_cells.tolist() == middles[:1]
    square_and_level = [0, 0, np.log(48 / 32), 0, 0, 1, 0, 1, 0, 1, 0]
    assert target.votes[0].tolist() == pytest.approx(square_and_level, abs=1e-5)


def test_labels_alone_serve_if_the_first_network_saw_nothing(shards):
    none = Proposals(np.empty(0, int), np.empty((0, 5)), np.empty(0, int), np.empty(0))
    spec = loupe_spec(Shards(shards).spec)
    ((pictures, (target,)),) = LoupeBatches(shards, spec, quick(1), range(8), proposals=none)[0]
    assert len(pictures) == 8
    assert len(target.voter_cells) >= 6


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"loupe": LoupeRecipe()}, "give the .loupe. some steps"),
        ({"loupe": LoupeRecipe(5, classes=("whale",))}, "'whale', which is not a class"),
        ({"loupe": LoupeRecipe(5), "fields": Fields(edges=False)}, "edges = true"),
    ],
)
def test_a_loupe_that_cannot_be_made_is_refused_before_training(shards, tmp_path, changes, words):
    with pytest.raises(OptionError, match=words):
        aerofield.train(shards, tmp_path / "m.safetensors", recipe=quick(10**7, **changes))
