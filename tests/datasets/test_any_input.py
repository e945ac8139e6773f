"""Whatever a label file holds, reading it gives labels or one line of error."""

import json
import os
import re
from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aerofield.datasets import files as label_files
from aerofield.datasets.read import read_dataset, read_labelled_scenes
from aerofield.errors import AerofieldError
from tests.datasets.exports import POINTS, ROTATED, UPRIGHT, cvat, labelme
from tests.datasets.samples import IMAGE, YOLO, write_files

EXPORTS = [*ROTATED.values(), *UPRIGHT.values(), *POINTS.values()]
TOKEN = re.compile(r'"[^"]*"|[\w.+-]+|\s+|.', re.S)
ODD_VALUES = [None, True, [], {}, [[]], [None], {"x": 1}, "", "x", -1, 0, 1e11, 1e308, 10**400]
ODD_TEXTS = [
    *map(json.dumps, ODD_VALUES),
    "",
    "nan",
    "-inf",
    "\n",
    "\0",
    '"',
    "/",
    "..",
    "*a",
    "é²",
]


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """Each label file of each export, with its folder."""
    folders = [write_files(tmp_path_factory.mktemp("export"), files) for files in EXPORTS]
    return [
        (folder, folder / name)
        for folder, files in zip(folders, EXPORTS, strict=True)
        for name, text in files.items()
        if text is not IMAGE
    ]


@contextmanager
def changed(file, content):
    original = file.read_bytes()
    file.write_bytes(content)
    try:
        yield
    finally:
        file.write_bytes(original)


def assert_labels_or_one_line(folder):
    for labels in (None, folder):
        try:
            scenes = read_labelled_scenes(folder, "val", labels)
        except AerofieldError as error:
            assert len(str(error)) < 2000
        else:
            assert all(np.isfinite(scene.labels.quads).all() for scene in scenes)


@given(st.data())
def test_any_change_of_words(written, data):
    folder, file = data.draw(st.sampled_from(written))
    tokens = TOKEN.findall(file.read_text())
    for _ in range(data.draw(st.integers(1, 3))):
        new = data.draw(st.sampled_from(ODD_TEXTS) | st.sampled_from(tokens) | st.text(max_size=4))
        tokens[data.draw(st.integers(0, len(tokens) - 1))] = new
    with changed(file, "".join(tokens).encode()):
        assert_labels_or_one_line(folder)


def places(value):
    """Every list or dict in a JSON value, with each of its keys."""
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield value, key
        yield from places(value[key])


@given(st.data())
def test_any_change_of_json_values(written, data):
    folder, file = data.draw(st.sampled_from([one for one in written if one[1].suffix == ".json"]))
    content = json.loads(file.read_text())
    parent, key = data.draw(st.sampled_from(list(places(content))))
    parent[key] = data.draw(st.sampled_from(ODD_VALUES))
    with changed(file, json.dumps(content).encode()):
        assert_labels_or_one_line(folder)


@given(st.data(), st.binary(max_size=20))
def test_any_bytes_after_any_cut(written, data, tail):
    folder, file = data.draw(st.sampled_from(written))
    content = file.read_bytes()
    with changed(file, content[: data.draw(st.integers(0, len(content)))] + tail):
        assert_labels_or_one_line(folder)


ENTITIES = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
TOO_MUCH = {
    "nested JSON": ({"a.json": '{"shapes": ' + "[" * 100_000}, "Cannot read|not valid"),
    "nested YAML": ({"a.txt": YOLO, "data.yaml": "names:\n" + "- " * 5000}, "not valid YAML"),
    "a long YAML": ({"a.txt": YOLO, "data.yaml": "names: " + "x" * 2**18}, "limit"),
    "a long name": ({"a.json": labelme(("point", [[1, 1]])).replace("boat", "x" * 999)}, "200"),
    "XML entities": (
        {"annotations.xml": f'<!DOCTYPE a [<!ENTITY e0 "x">{ENTITIES}]>{cvat("&e9;")}'},
        "correct its XML",
    ),
}


@pytest.mark.parametrize(("files", "words"), TOO_MUCH.values(), ids=TOO_MUCH)
def test_input_past_a_limit_is_refused(tmp_path, files, words):
    with pytest.raises(AerofieldError, match=words):
        read_dataset(write_files(tmp_path, {"a.png": IMAGE} | files), "val")


def test_a_huge_file_is_refused_unread(tmp_path):
    write_files(tmp_path, {"a.png": IMAGE, "a.txt": YOLO})
    os.truncate(tmp_path / "a.txt", label_files.MAX_FILE_BYTES + 1)
    with pytest.raises(AerofieldError, match="limit of 1,024 MB"):
        read_dataset(tmp_path, "val")
