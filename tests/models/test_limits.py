"""Any metadata gives a model that can scan, or one line of refusal."""

import copy
import json
from dataclasses import asdict, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import load, save_file

from aerofield.errors import ModelError
from aerofield.models.modelfile import load_model
from aerofield.models.spec import Cue, GsdLevel, Pass
from aerofield.net.fieldnet import build_net
from aerofield.runtime.readout import readouts
from tests.net.networks import packed, small_net

MISSING = object()
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.sampled_from([-1, 0, 1, 3, 32, 10**9, 10**400, 1e-300, "", "ship", "fpn", "\ud800"])
    | st.integers()
    | st.floats()
    | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=5,
)


def small_model():
    model = packed(small_net(), {f"heads.{number}.1": [0, 1] for number in range(3)})
    spec = replace(
        model.spec,
        passes=(Pass(1), Pass(2, cue=Cue(4, 0.3, ("ship",)))),
        thresholds={"ship": 0.5},
        by_gsd=(GsdLevel(0.3, thresholds={"ship": 0.4}, f1={"ship": 0.8}),),
        score_lines={"ship": [1.2, 0.1]},
    )
    model = model.with_spec(spec).with_loupe(packed(small_net(strides=(32,))), ("ship",), 1)
    saved = json.loads(json.dumps(asdict(model.spec))) | {"format_version": 3}
    weights = load(model.content)
    return saved, {name: array for name, array in weights.items() if "encoder" not in name}


SAVED, WEIGHTS = small_model()


def places(value, place=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 2)):
            yield (*place, key)
            yield from places(value[key], (*place, key))


PLACES = [*places(SAVED), ("crc32",), ("weights_sha256",), ("unknown",)]


def save_changed(path, place, value, version=3):
    saved = owner = copy.deepcopy(SAVED) | {"format_version": version}
    for key in place[:-1]:
        owner = owner[key]
    owner[place[-1]] = value
    if value is MISSING:
        del owner[place[-1]]
    save_file(WEIGHTS, path, {"aerofield": json.dumps(saved)})
    return path


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("limits") / "model.safetensors"


@settings(max_examples=300)
@given(st.sampled_from(PLACES), VALUES | st.just(MISSING), st.integers(1, 4))
def test_any_metadata_gives_a_usable_model_or_one_line(path, place, value, version):
    try:
        model = load_model(save_changed(path, place, value, version))
    except ModelError as error:
        assert "\n" not in str(error)
        assert len(str(error).encode()) < 500
        return
    spec = model.spec
    class_ids = np.arange(len(spec.layout.classes))
    assert np.isfinite(spec.score_calibration.apply(np.full(len(class_ids), 0.5), class_ids)).all()
    assert all(read.bias.shape == (spec.layout.channels,) for read in readouts(model))
    assert model.with_spec(spec).spec == spec or spec.training


@given(st.binary(max_size=40))
def test_any_bytes_are_refused(path, content):
    for start in (b"", len(content).to_bytes(8, "little")):
        path.write_bytes(start + content)
        with pytest.raises(ModelError):
            load_model(path)


@pytest.mark.parametrize(
    ("place", "value", "words"),
    [
        (("views",), 10**9, "1 to 8 views"),
        (("loupe", "views"), 10**9, "1 to 4 views"),
        (("passes",), [{"reduction": 1}] * 1000, "1 to 16 passes"),
        (("passes", 0, "reduction"), 10**6, "reductions among"),
        (("net", "widths"), [10**5] * 4, "widths from 1 to 4096"),
        (("net", "widths", 3), 4096, "do not fit"),
        (("net", "depths"), [64] * 4, "do not fit"),
        (("loupe", "model", "net", "head_widths"), [4096], "do not fit"),
        (("layout", "classes", 0, "group"), 4000, "do not fit"),
        (("gsd_range", 0), float("nan"), "cannot be nan"),
        (("licence",), "x" * 5_000_000, "4,000,000 bytes"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_small_file_cannot_ask_for_much(path, place, value, words):
    with pytest.raises(ModelError, match=words):
        load_model(save_changed(path, place, value))


def test_a_small_file_cannot_ask_for_a_huge_encoder(path):
    model = load_model(save_changed(path, ("net", "encoder"), "vit_gigantic_patch14_224"))
    with pytest.raises(ModelError, match="far larger than the model's file"):
        build_net(model)


@pytest.mark.parametrize(
    ("place", "value"), [(("gsd_range",), [0.4, 0.2]), (("thresholds",), {"plnae": 0.5})]
)
def test_slips_that_recipes_once_let_through_still_open(path, place, value):
    assert (
        json.loads(json.dumps(getattr(load_model(save_changed(path, place, value)).spec, *place)))
        == value
    )
