from dataclasses import fields

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import aerofield
from aerofield.classes import DOTA_CLASSES
from aerofield.errors import OptionError
from aerofield.fields.layout import FieldLayout
from aerofield.models.modelfile import load_model
from aerofield.models.spec import NetConfig
from aerofield.training.recipe import (
    SCAN_KEYS,
    Fields,
    LoupeRecipe,
    Recipe,
    choose_recipe,
    read_recipe,
)
from tests.helpers import ROOT

LAYOUT = FieldLayout(DOTA_CLASSES)


def read(tmp_path, text):
    (tmp_path / "r.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_recipe(tmp_path / "r.toml").for_layout(LAYOUT)


@pytest.mark.parametrize("path", sorted(ROOT.glob("recipes/*.toml")), ids=lambda path: path.name)
def test_each_shipped_recipe_opens(path):
    assert read_recipe(path).for_layout(LAYOUT) != Recipe()


def test_the_accurate_model_has_its_recipe():
    recipe, spec = read_recipe(ROOT / "recipes" / "accurate.toml"), load_model("accurate").spec
    assert recipe.scan == {key: getattr(spec, key) for key in recipe.scan} != {}
    assert (recipe.loupe.classes, recipe.loupe.views) == (spec.loupe.classes, spec.loupe.views)


def test_the_manual_has_every_key():
    manual = (ROOT / "docs" / "training.md").read_text()
    keys = [key.name for table in (Recipe, LoupeRecipe) for key in fields(table)]
    assert [
        k for k in (*keys, *SCAN_KEYS) if f"`{k}`" not in manual and f"[{k}]" not in manual
    ] == []


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("stepz = 3", "no key stepz"),
        ("net.width = 3", "no key net.width"),
        ("scan.speed = 1", "no key scan.speed"),
        ("= =", "line 1"),
        ("crop = 100", "crop"),
        ("crop = 4096\nbatch_size = 4096", "pixels"),
        ("steps = 'many'", "steps"),
        ("steps = 1.5", "steps"),
        ("steps = true", "steps"),
        ("steps = 100_000_000", "steps"),
        ("seed = -1", "seed"),
        ("zoom = 2", "zoom"),
        ("zoom = [1, 2, 3]", "zoom"),
        ("zoom = [2, 1]", "zoom"),
        ("zoom = [1e-9, 1]", "zoom"),
        ("subdivisions = 99", "subdivisions"),
        ("learning_rate = 'fast'", "learning_rate"),
        ("learning_rate = nan", "learning_rate"),
        ("fields.softmax = true", "softmax"),
        ("net = 1", "net"),
        ("net.widths = [1.5]", "net.widths"),
        ("net.widths = [9, 9, 9, 1_000_000]", "widths"),
        ("thresholds.plane = 'high'", "thresholds.plane"),
        ("thresholds.plane = 50", "thresholds.plane"),
        ("thresholds.plnae = 0.5", "did you mean plane"),
        ("emphasis.whale = 2", "'whale', which is not a class"),
        ("scan.views = 9", "scan.views"),
        ("scan.gsd_range = 0.3", "gsd_range"),
        ("scan.gsd_range = [0.4, 0.2]", "finest, coarsest"),
        ("scan.passes = []", "scan.passes"),
        ("scan.passes = [{reduction = 1}, {reduction = 3}]", "reduction"),
        ("scan.passes = [{min_length = 3}]", "reduction"),
        ("scan.passes = [{reduction = 1, max_length = inf}]", "max_length"),
        ("scan.passes = [{reduction = 1, min_length = 9, max_length = 8}]", "min_length"),
        ("scan.passes = [{reduction=1, cue={reduction=4, height=1, classes=['x']}}]", "'x'"),
        ("loupe.classes = 'plane'", "loupe.classes"),
        ("loupe.views = 9", "loupe.views"),
        ("loupe.emphasis.plane = 0", "loupe.emphasis.plane"),
        pytest.param("a." * 40_000 + "a = 1", "dots", id="a long key"),
        pytest.param("a = " + "[" * 40_000, "recursion", id="deep lists"),
        pytest.param("#" * 200_000, "bytes", id="a large file"),
    ],
)
def test_a_bad_recipe_is_refused_with_its_key(tmp_path, text, words):
    with pytest.raises(OptionError, match=words):
        read(tmp_path, text)


def test_classes_may_be_spelt_as_people_write_them(tmp_path):
    recipe = read(tmp_path, 'emphasis."Small Vehicle" = 2\nloupe.classes = ["PLANE"]')
    assert (recipe.emphasis, recipe.loupe.classes) == ({"small-vehicle": 2}, ("plane",))


def test_a_recipe_from_python_is_held_to_the_same_limits():
    assert choose_recipe(aerofield.Recipe(steps=np.int64(5), zoom=[1, 2])).zoom == (1, 2)
    with pytest.raises(OptionError, match="batch_size"):
        choose_recipe(aerofield.Recipe(batch_size=0))
    with pytest.raises(OptionError, match="steps"):
        choose_recipe(None, steps=-1)


TABLES = {"": Recipe, "loupe.": LoupeRecipe, "fields.": Fields, "net.": NetConfig}
KEYS = [prefix + key.name for prefix, table in TABLES.items() for key in fields(table)]
KEYS += [f"scan.{key}" for key in SCAN_KEYS] + ["thresholds.plane", "emphasis.ship"]
INNER_KEYS = ["reduction", "min_length", "max_length", "cue", "height", "classes", "stride"]
SCALARS = (
    st.integers(-2, 40).map(str)
    | st.integers().map(str)
    | st.floats().map(str)
    | st.sampled_from(["true", "false", "'plane'", "'votes'", "''", '"a\\nb"', "1979-05-27"])
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner, max_size=4).map(lambda items: f"[{', '.join(items)}]")
        | st.dictionaries(st.sampled_from(INNER_KEYS), inner, max_size=3).map(
            lambda table: f"{{{', '.join(map(' = '.join, table.items()))}}}"
        )
    ),
    max_leaves=6,
)
TEXTS = st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=2).map(
    lambda table: "\n".join(map(" = ".join, table.items()))
)


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(TEXTS | st.binary(max_size=30))
def test_any_file_gives_a_recipe_or_one_line(tmp_path, text):
    try:
        recipe = read(tmp_path, text)
    except OptionError as error:
        assert len(str(error).splitlines()) == 1
    else:
        assert choose_recipe(recipe) == recipe
