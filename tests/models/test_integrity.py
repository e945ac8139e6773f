import json
import zlib
from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load, save

from aerofield.errors import ModelError
from aerofield.models import integrity
from aerofield.models.modelfile import load_model

PAGE = 4096


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged") / "model.safetensors"


@pytest.fixture(scope="module")
def model():
    default = load_model()
    return default.with_spec(default.spec)


def in_format_3(model, weights=None):
    saved = asdict(model.spec) | {"format_version": 3, "licence": "Mine"}
    return save(weights or load(model.content), {"aerofield": json.dumps(saved)})


def opens(path, content):
    path.write_bytes(content)
    try:
        return bool(load_model(path))
    except ModelError:
        return False


def overwritten(content, place, new):
    return content[:place] + new + content[place + len(new) :]


@given(st.integers(0, 200) | st.integers(0, 20_000) | st.integers(0, 8_000_000), st.integers(0, 7))
def test_any_flipped_bit_is_noticed(model, path, place, bit):
    flipped = bytes([model.content[place] ^ 1 << bit])
    assert not opens(path, overwritten(model.content, place, flipped))


def test_the_message_says_that_it_is_damaged(model, path):
    assert opens(path, model.content)
    path.write_bytes(overwritten(model.content, 500 * PAGE, bytes(PAGE)))
    with pytest.raises(ModelError, match=r"damaged.*copy it again"):
        load_model(path)


@pytest.mark.parametrize("filler", [b"\x00", b"\xff"])
def test_a_lost_page_is_noticed_without_a_checksum(model, path, filler):
    content = in_format_3(model)
    assert opens(path, content)
    for place in range(10 * PAGE, len(content) - PAGE, 130 * PAGE):
        assert not opens(path, overwritten(content, place, filler * PAGE))


def test_dead_filters_and_zero_biases_are_no_damage(model, path):
    weights = load(model.content)
    weights["heads.2.0.0.weight"][3:9] = 0
    weights["decoder.mixers.3.0.0.weight"][:] = 0
    for name in [name for name in weights if name.endswith(("bias", "tracked"))]:
        weights[name] = np.zeros_like(weights[name])
    assert opens(path, in_format_3(model, weights))


def test_a_released_file_is_known_to_the_bit(model, path, monkeypatch):
    content = in_format_3(model)
    header = content[: integrity.header_end(content)]
    monkeypatch.setitem(integrity.RELEASED, zlib.crc32(header), zlib.crc32(content))
    assert opens(path, content)
    assert not opens(path, content[:-2] + bytes([content[-2] ^ 1]) + content[-1:])
