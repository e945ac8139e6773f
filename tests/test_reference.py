"""The reference pages, and the Python API as ``help()`` shows it."""

import dataclasses
import inspect
import pickle
import runpy

import pytest

import aerofield
from aerofield.cli.main import main
from tests.helpers import ROOT

PAGES = runpy.run_path(str(ROOT / "docs" / "make_reference.py"))["PAGES"]
EXPORTED = {name: getattr(aerofield, name) for name in aerofield.__all__}
FUNCTIONS = [name for name, item in EXPORTED.items() if inspect.isfunction(item)]
ERRORS = [name for name in EXPORTED if name.endswith("Error")]


@pytest.mark.parametrize("page", PAGES)
def test_a_reference_page_is_current(page):
    written = (ROOT / "docs" / page).read_text("utf-8")
    assert written == PAGES[page](), "run: python docs/make_reference.py"


def test_all_that_is_exported_is_shown_and_documented():
    assert {"scan", "train", "evaluate", "tile", "IncompleteScanError"} <= EXPORTED.keys()
    assert EXPORTED.keys() <= set(dir(aerofield))
    for name, item in EXPORTED.items():
        assert f"# {name}\n" in PAGES["python.md"]()
        assert item.__doc__ and not item.__doc__.startswith(f"{name}("), name


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_names_its_keywords(name):
    parameters = inspect.signature(EXPORTED[name]).parameters.values()
    assert not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)


@pytest.mark.parametrize("name", [*FUNCTIONS, "ScanOptions"])
def test_an_unknown_keyword_gets_the_known_ones(name):
    with pytest.raises(aerofield.OptionError, match="no option 'threshold': choose from"):
        EXPORTED[name](threshold=0.5)


def test_the_command_the_function_and_the_options_agree():
    fields = {field.name: field.default for field in dataclasses.fields(aerofield.ScanOptions)}
    keywords = inspect.signature(aerofield.scan).parameters
    assert {name: keywords[name].default for name in fields} == fields
    assert all(f"\n    {name}: " in inspect.getdoc(aerofield.scan) for name in keywords)
    flags = {parameter.name for parameter in main.commands["scan"].params}
    assert flags - fields.keys() == {"scenes", "output", "as_json", "quiet"}
    for parameter in main.commands["scan"].params:
        if parameter.name in ("tile", "overlap"):  # whose defaults --help must not import
            assert parameter.help.endswith(f"[default: {fields[parameter.name]}]")
    assert fields.keys() - flags == {"client", "progress", "region_tiles"}


@pytest.mark.parametrize("name", ERRORS)
def test_an_error_can_be_pickled(name):
    copy = pickle.loads(pickle.dumps(EXPORTED[name]("why")))
    assert (type(copy), str(copy)) == (EXPORTED[name], "why")
