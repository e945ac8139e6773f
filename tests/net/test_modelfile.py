import json

import pytest
from safetensors.numpy import load, save_file

from aerofield.classes import DOTA_CLASSES
from aerofield.errors import ModelError
from aerofield.net.modelfile import load_model, save_model


def test_the_default_model_is_small_and_states_its_terms():
    model = load_model()
    assert len(model.content) <= 12e6
    assert "non-commercial" in model.spec.licence.lower()
    assert model.spec.layout.classes == DOTA_CLASSES


def test_a_model_survives_saving(tmp_path):
    model, path = load_model(), tmp_path / "copy.safetensors"
    save_model(path, model.spec, model.build())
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
