import json
from dataclasses import asdict, replace

import numpy as np
import pytest
import torch
from safetensors.numpy import load, save_file

import aerofield
from aerofield.classes import DOTA_CLASSES
from aerofield.errors import ModelError
from aerofield.fields.layout import FieldLayout
from aerofield.models.modelfile import load_model, write_model
from aerofield.models.spec import NetConfig
from aerofield.models.typed_json import from_json
from aerofield.net.fieldnet import FieldNet, build_net, pack_model
from tests.helpers import confident, share_kept


def test_the_default_model_is_small_and_states_its_terms():
    model = load_model()
    assert len(model.content) <= 12e6
    assert "non-commercial" in model.spec.licence.lower()
    assert model.spec.layout.classes == DOTA_CLASSES


def test_the_accurate_model_finds_what_the_default_does(scene, found):
    assert len(load_model("accurate").content) <= 15e6
    assert share_kept(confident(found), aerofield.scan(scene, model="accurate")) > 0.95


def test_a_file_of_format_1_opens_whole(tmp_path):
    kind = {
        "name": "ship",
        "has_front": True,
        "is_round": False,
        "group": 0,
        "typical_length_m": 40,
    }
    net = {"encoder": NetConfig.encoder, "widths": [8] * 4, "depths": [1] * 4, "head_widths": [8]}
    band, scale = {"min_size": 0, "max_size": None}, {"min_length": 0, "max_length": None}
    saved = {
        "format_version": 1, "net": net, "passes": [{"reduction": 1} | scale],
        "layout": {"classes": [kind], "bands": [{"stride": 4} | band], "alpha": 2.5},
        "gsd_range": [0.2, 0.4], "max_gsd": 5.0, "thresholds": {"ship": 0.6},
        "int8_ranges": {}, "licence": "Mine", "training": {"steps": 3},
    }  # fmt: skip
    config = from_json(NetConfig, net | {"head_kernels": [3]})
    weights = FieldNet(config, from_json(FieldLayout, saved["layout"])).state_dict()
    arrays = {name: tensor.numpy() for name, tensor in weights.items()}
    save_file(arrays, tmp_path / "old.safetensors", {"aerofield": json.dumps(saved)})
    model = load_model(tmp_path / "old.safetensors")
    assert (model.spec.thresholds, model.spec.licence) == ({"ship": 0.6}, "Mine")
    assert (model.spec.views, model.spec.rfa, model.spec.sharpening) == (1, "votes", 2)
    assert model.spec.score_calibration.apply(np.array([0.7]), np.array([0])) == pytest.approx(0.7)
    torch.testing.assert_close(build_net(model).state_dict(), weights)


def test_a_file_of_format_2_opens_whole(tmp_path):
    model = load_model()
    saved = asdict(model.spec) | {"format_version": 2}
    del saved["loupe"]
    save_file(model.weights, tmp_path / "old.safetensors", {"aerofield": json.dumps(saved)})
    old = load_model(tmp_path / "old.safetensors")
    assert old.spec == replace(model.spec, loupe=None)
    torch.testing.assert_close(build_net(old).state_dict(), build_net(model).state_dict())


def test_a_model_survives_saving(tmp_path):
    model, path = load_model(), tmp_path / "copy.safetensors"
    own, loupe = (pack_model("", part.spec, build_net(part)) for part in (model, model.loupe()))
    write_model(path, own.with_loupe(loupe, model.spec.loupe.classes, model.spec.loupe.views))
    assert load_model(path).spec == model.spec
    saved = load(load_model(path).content)
    assert all((saved[name] == weight).all() for name, weight in load(model.content).items())


@pytest.mark.parametrize(
    ("metadata", "words"),
    [(None, "not a whole"), ({"aerofield": json.dumps({"format_version": 99})}, "upgrade")],
)
def test_a_foreign_file_is_refused(tmp_path, metadata, words):
    save_file({}, tmp_path / "m.safetensors", metadata)
    with pytest.raises(ModelError, match=words):
        load_model(tmp_path / "m.safetensors")


def test_a_truncated_file_is_refused(tmp_path):
    (tmp_path / "m.safetensors").write_bytes(load_model().content[:-100])
    with pytest.raises(ModelError, match="not a whole"):
        load_model(tmp_path / "m.safetensors")
