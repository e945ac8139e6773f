import json
import shutil
from dataclasses import asdict, replace

import numpy as np
import pytest
import torch
from safetensors.numpy import load, load_file, save_file

import aerofield
from aerofield.classes import DOTA_CLASSES
from aerofield.errors import ModelError
from aerofield.fields.layout import FieldLayout
from aerofield.models import modelfile
from aerofield.models.modelfile import load_model, shipped_models, write_model, write_variant
from aerofield.models.spec import NetConfig
from aerofield.models.typed_json import from_json
from aerofield.net.fieldnet import FieldNet, build_net, pack_model
from aerofield.runtime.ship import ship
from tests.helpers import confident, share_kept
from tests.net.networks import as_if_trained, packed, small_net


def test_the_default_model_is_small_and_states_its_terms():
    model = load_model()
    assert len(model.content) <= 12e6
    assert "non-commercial" in model.spec.licence.lower()
    classes = model.spec.layout.classes
    assert tuple(replace(kind, length_range_m=None) for kind in classes) == DOTA_CLASSES
    assert all(k.length_range_m[0] < k.typical_length_m < k.length_range_m[1] for k in classes)


def test_all_that_ships_holds_one_copy_of_the_weights():
    sizes = sorted(path.stat().st_size for path in shipped_models().values())
    assert sum(sizes) < 15e6
    assert sum(sizes[:-1]) < 1e5


def test_a_variant_opens_from_anywhere_and_is_saved_whole(tmp_path):
    copy = shutil.copy(shipped_models()["accurate"], tmp_path / "copy.safetensors")
    write_model(tmp_path / "whole.safetensors", load_model(copy))
    whole = load_model(tmp_path / "whole.safetensors")
    assert whole.spec == load_model("accurate").spec != load_model().spec
    np.testing.assert_equal(load_file(tmp_path / "whole.safetensors"), load(load_model().content))


def test_a_variant_of_weights_that_are_not_installed_is_refused(tmp_path):
    model = packed(small_net())
    write_variant(tmp_path / "v.safetensors", model.spec, model)
    with pytest.raises(ModelError, match="not installed"):
        load_model(tmp_path / "v.safetensors")


def test_shipping_keeps_one_copy_and_refuses_other_weights(tmp_path, monkeypatch):
    model = packed(small_net())
    variant = replace(model.with_spec(replace(model.spec, views=4)), name="accurate")
    with pytest.raises(ModelError, match="other weights"):
        ship(packed(as_if_trained(small_net())), [variant], tmp_path)
    assert not list(tmp_path.iterdir())
    ship(model, [variant], tmp_path)
    monkeypatch.setattr(modelfile, "SHIPPED", tmp_path)
    assert load_model().content == model.content
    assert load_model("accurate").content == variant.content


@pytest.mark.parametrize("version", [1, 2, 3])
def test_an_older_format_gives_the_same_detections(scene, tmp_path, version):
    model = load_model()
    spec = replace(model.spec, sharpening=2.0, loupe=model.spec.loupe if version == 3 else None)
    weights = load(model.content) if version == 3 else model.weights
    saved = asdict(spec) | {"format_version": version}
    if version < 3:
        del saved["loupe"]
    if version == 1:  # every head had a 3 x 3 kernel
        first = weights["heads.0.0.0.weight"]
        weights["heads.0.0.0.weight"] = np.pad(first, [(0, 0), (0, 0), (1, 1), (1, 1)])
        del saved["net"]["head_kernels"], saved["sharpening"]
    save_file(weights, tmp_path / "old.safetensors", {"aerofield": json.dumps(saved)})
    write_model(tmp_path / "new.safetensors", model.with_spec(spec))
    old, new = (
        aerofield.scan(
            scene, model=tmp_path / f"{name}.safetensors", device="cpu", precision="fp32"
        )
        for name in ("old", "new")
    )
    assert len(old) == len(new) > 100
    assert share_kept(new, old, 0.999) == 1


def test_the_accurate_model_finds_what_the_default_does(scene, found):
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
