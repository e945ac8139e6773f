from dataclasses import replace

import numpy as np
import pytest

import aerofield
from aerofield.errors import OptionError
from aerofield.models.modelfile import load_model
from aerofield.training.data.shards import Shards
from aerofield.training.loupe.batches import CELLS, LoupeBatches
from aerofield.training.loupe.mining import Proposals
from aerofield.training.loupe.train import loupe_spec
from aerofield.training.recipe import Fields, LoupeRecipe
from tests.training.ships import quick


def test_a_loupe_mends_a_hasty_model_and_can_be_handed_on(data, tmp_path):
    recipe = replace(quick(150), loupe=LoupeRecipe(steps=150, batch_size=16))
    model = aerofield.train(data, tmp_path / "a.safetensors", recipe=recipe, device="torch-cpu")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.safetensors", "a.training.png"]
    still = replace(quick(1), turn_rate=0, encoder_turn_rate=0, learning_rate=0)
    still = replace(still, base=str(model), keep_statistics=True)
    bare, kept = (
        aerofield.train(data, tmp_path / f"{name}.safetensors", recipe=own, device="torch-cpu")
        for name, own in (("b", still), ("c", replace(still, loupe=LoupeRecipe(views=4))))
    )
    assert load_model(bare).spec.loupe is None
    assert load_model(kept).loupe().content == load_model(model).loupe().content
    without, with_it = (aerofield.evaluate(data, m, device="torch-cpu") for m in (bare, kept))
    assert with_it["map75"] > without["map75"] + 10
    assert with_it["heading_median_deg"] < 0.7 * without["heading_median_deg"]


def test_a_sighting_of_a_label_votes_for_it_and_one_of_open_sea_is_false(shards):
    ship = Shards(shards).truths[0].objects.boxes[9]
    boxes = np.array([ship, ship + np.array([25, 25, 0, 0, 0])])
    suspects = Proposals(np.zeros(2, int), boxes, np.zeros(2, int), np.ones(2))
    batches = LoupeBatches(shards, loupe_spec(Shards(shards).spec), quick(1), (), 0, suspects)
    target = batches._target(suspects.scenes, boxes, boxes * [1, 1, 2, 2, 1])
    middles = [CELLS // 2, CELLS + CELLS // 2]
    assert np.flatnonzero(target.centre_weights).tolist() == middles
    assert target.centres[middles, 0].tolist() == [1, 0]
    assert target.voter_cells.tolist() == middles[:1]
    square_and_level = [0, 0, np.log(48 / 32), 0, 0, 1, 0, 1, 0, 1, 0]
    assert target.votes[0].tolist() == pytest.approx(square_and_level, abs=1e-5)


def test_labels_alone_serve_if_the_first_network_saw_nothing(shards):
    none = Proposals(np.empty(0, int), np.empty((0, 5)), np.empty(0, int), np.empty(0))
    spec = loupe_spec(Shards(shards).spec)
    ((pictures, (target,)),) = LoupeBatches(shards, spec, quick(1), range(8), 0, none)[0]
    assert len(pictures) == 8
    assert len(target.voter_cells) >= 6


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"loupe": LoupeRecipe()}, "give the .loupe. some steps"),
        ({"loupe": LoupeRecipe(5, classes=("whale",))}, "whale, which the data lacks"),
        ({"loupe": LoupeRecipe(5), "fields": Fields(edges=False)}, "edges = true"),
    ],
)
def test_a_loupe_that_cannot_be_made_is_refused_before_training(shards, tmp_path, changes, words):
    with pytest.raises(OptionError, match=words):
        aerofield.train(shards, tmp_path / "m.safetensors", recipe=replace(quick(9**9), **changes))
