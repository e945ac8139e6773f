"""The progress file: damaged, foreign, and what it must not hold."""

import os
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from aerofield.detection.detector import RegionResult
from aerofield.errors import OutputError
from aerofield.rfa.ellipses import Ellipses
from aerofield.scanning.checkpoint import Checkpoint

URL = "https://example.invalid/a.tif?signature=hunter2"
PAGE = 4096


def region(count):
    rng = np.random.default_rng(count)
    ellipses = Ellipses.of_boxes(rng.uniform(1, 9, (count, 5)), np.zeros(count), rng.random(count))
    return RegionResult(ellipses, {URL: shapely.box(0, 0, 9, 9 + count)})


REGIONS = {f"key{count}": region(count) for count in (0, 3, 20, 90, 200)}


def save_all(path):
    checkpoint = Checkpoint(path)
    for key, result in REGIONS.items():
        checkpoint.put(key, result, "cpu")
    checkpoint.close(keep=True)
    return path.read_bytes()


@pytest.fixture(scope="module")
def content(tmp_path_factory):
    return save_all(tmp_path_factory.mktemp("saved") / "out.progress")


def resume(path):
    """Go on as a scan would, check every region, and return how many were reused."""
    with closing(Checkpoint(path)) as checkpoint:
        reused = [key for key in REGIONS if checkpoint.device_of(key) == "cpu"]
        for key, result in REGIONS.items():
            if key not in reused:
                checkpoint.put(key, result, "cpu")
        for key, result in REGIONS.items():
            loaded = checkpoint.get(key, [URL])
            assert np.array_equal(loaded.ellipses.votes, result.ellipses.votes)
            assert np.array_equal(loaded.ellipses.scores, result.ellipses.scores)
            assert loaded.footprints == result.footprints
        checkpoint.claim(path, "command")
    return len(reused)


def test_a_sound_file_is_reused_and_holds_no_secret(tmp_path, content):
    assert b"hunter2" not in content
    (tmp_path / "out.progress").write_bytes(content)
    assert resume(tmp_path / "out.progress") == len(REGIONS)


def test_any_zeroed_page_or_lost_tail_is_made_again(tmp_path, content):
    for start in range(0, len(content), PAGE):
        zeroed = content[:start] + bytes(PAGE) + content[start + PAGE :]
        for damaged in (zeroed, content[: start + 100]):
            (tmp_path / "out.progress").write_bytes(damaged)
            resume(tmp_path / "out.progress")
            assert not os.listdir(tmp_path)


@settings(max_examples=150)
@given(data=st.data())
def test_any_changed_bytes_are_noticed(tmp_path_factory, content, data):
    # SQLite keeps a page's bookkeeping at its start, and fills it from its end.
    page = data.draw(st.integers(0, len(content) // PAGE - 1))
    start = max(0, page * PAGE + data.draw(st.integers(-400, 120) | st.integers(0, PAGE - 9)))
    junk = data.draw(st.binary(min_size=1, max_size=8))
    path = tmp_path_factory.mktemp("damaged") / "out.progress"
    path.write_bytes(content[:start] + junk + content[start + len(junk) :])
    resume(path)
    assert not path.exists()


@pytest.mark.parametrize("kind", ["text", "one letter", "database", "folder"])
def test_another_file_of_that_name_is_left_alone(tmp_path, kind):
    path = tmp_path / "out.gpkg.progress"
    if kind == "database":
        with closing(sqlite3.connect(path)) as db:
            db.execute("CREATE TABLE notes (text)")
    elif kind == "folder":
        path.mkdir()
    else:
        path.write_text("sheet 12 is checked" if kind == "text" else "x")
    before = path.is_dir() or path.read_bytes()
    first = Checkpoint(path)
    first.put("key3", REGIONS["key3"], "cpu")
    with pytest.raises(OutputError, match="Another scan"):
        Checkpoint(path)
    first.close(keep=True)
    assert resume(path) == 1
    assert os.listdir(tmp_path) == [path.name]
    assert (path.is_dir() or path.read_bytes()) == before
