import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aerofield.errors import OutputError
from aerofield.files import KEPT_FOLDER, Outputs, unique_stems
from aerofield.files.layers import MARK


def write(path, content=b"new", overwrite=True, inputs=(), meanwhile=lambda: None):
    with Outputs(overwrite, inputs) as outputs:
        outputs.reserve(path)
        with outputs.write(path) as draft:
            draft.write_bytes(content)
            meanwhile()
    return outputs


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file())
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def test_an_unedited_output_is_replaced_without_a_trace(tmp_path):
    write(path := tmp_path / "a.txt", b"old")
    path.chmod(0o640)
    outputs = write(path)
    assert os.listdir(tmp_path) == ["a.txt"]
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o640)
    assert (outputs.written, outputs.notes(), outputs.errors()) == ([path], [], [])


def test_nothing_is_replaced_unasked(tmp_path):
    write(path := tmp_path / "a.txt", b"old")
    with pytest.raises(OutputError, match="overwrite=True"):
        write(path, overwrite=False)
    assert contents(tmp_path) == {"a.txt": b"old"}


@pytest.mark.parametrize("when", ["before", "during", "with its time put back"])
def test_an_edited_output_is_kept(tmp_path, when):
    write(path := tmp_path / "a.txt", b"old")
    status = path.stat()
    if when != "during":
        path.write_bytes(b"fix")
    if when == "with its time put back":
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    outputs = write(path, meanwhile=lambda: when == "during" and path.write_bytes(b"fix"))
    assert (path.read_bytes(), outputs.kept[path].read_bytes()) == (b"new", b"fix")
    assert str(outputs.kept[path]) in outputs.notes()[0]


def test_kept_files_do_not_replace_each_other(tmp_path):
    for content in (b"1", b"2", b"3"):
        (tmp_path / "a.txt").write_bytes(content)
        write(tmp_path / "a.txt")
    assert sorted(contents(tmp_path / KEPT_FOLDER).values()) == [b"1", b"2", b"3"]


def test_a_file_that_appears_meanwhile_stays_and_so_does_the_result(tmp_path):
    path = tmp_path / "a.txt"
    outputs = write(path, overwrite=False, meanwhile=lambda: path.write_bytes(b"theirs"))
    assert contents(tmp_path) == {"a.txt": b"theirs", "a-2.txt": b"new"}
    assert "a-2.txt" in outputs.errors()[0]


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_an_input_is_not_replaced_under_any_name(tmp_path, link):
    (scene := tmp_path / "scene.tif").write_bytes(b"pixels")
    link(scene, tmp_path / "out.tif")
    with pytest.raises(OutputError, match="input"):
        write(tmp_path / "out.tif", inputs=["https://example.com/a.tif", None, scene])
    assert scene.read_bytes() == b"pixels"


def test_an_input_learnt_of_later_is_protected_from_a_shapefiles_parts(tmp_path):
    (tmp_path / "a.prj").write_bytes(b"the image's")
    with Outputs(overwrite=True) as outputs:
        outputs.reserve(tmp_path / "a.shp")
        with pytest.raises(OutputError, match=r"a\.prj is one of the inputs"):
            outputs.protect([tmp_path / "a.prj"])


@pytest.mark.parametrize("name", ["", "missing/a.txt", "pipe"])
def test_a_path_that_cannot_be_written_is_refused_before_the_work(tmp_path, name):
    os.mkfifo(tmp_path / "pipe")
    with Outputs(overwrite=True) as outputs, pytest.raises(OutputError):
        outputs.reserve(tmp_path / name)


def test_a_second_run_is_refused_until_the_first_is_killed(tmp_path):
    script = (
        "import pathlib, aerofield.files\n"
        "with aerofield.files.Outputs() as outputs:\n"
        f"    outputs.reserve(path := pathlib.Path({str(tmp_path / 'a.txt')!r}))\n"
        "    with outputs.write(path): input('ready\\n')"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as first:
        first.stdout.readline()
        with pytest.raises(OutputError, match="Another run"):
            write(tmp_path / "a.txt")
        first.kill()
    write(tmp_path / "a.txt")
    assert os.listdir(tmp_path) == ["a.txt"]


def test_a_folder_has_one_lock_and_is_removed_if_left_empty(tmp_path):
    with Outputs() as outputs:
        outputs.reserve_folder(folder := tmp_path / "out")
        for number in range(9):
            outputs.reserve(folder / f"{number}.gpkg")
        assert len(os.listdir(folder)) == 1
        with Outputs() as second, pytest.raises(OutputError, match="Another run"):
            second.reserve_folder(folder)
    assert not os.listdir(tmp_path)


def add_layer(path, name, description=MARK):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("CREATE TABLE IF NOT EXISTS gpkg_contents (table_name, description)")
        db.execute(f"CREATE TABLE IF NOT EXISTS {name} (value)")
        db.execute("INSERT INTO gpkg_contents VALUES (?, ?)", (name, description))


def write_layer(path, name, meanwhile=lambda: None):
    with Outputs(overwrite=True) as outputs:
        outputs.reserve(path, layers=[name])
        with outputs.write(path) as draft:
            add_layer(draft, name)
            meanwhile()
    return outputs


def test_adding_a_layer_keeps_no_copy_unless_the_file_changes_meanwhile(tmp_path):
    add_layer(path := tmp_path / "a.gpkg", "parcels", "")
    assert not write_layer(path, "detections").kept
    assert not write_layer(path, "detections").kept
    assert write_layer(path, "errors", meanwhile=lambda: add_layer(path, "roads", "")).kept


def test_edits_that_another_command_carried_over_are_still_kept(tmp_path):
    write_layer(path := tmp_path / "a.gpkg", "detections")
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("INSERT INTO detections VALUES ('drawn')")
    write_layer(path, "errors")
    with closing(sqlite3.connect(write_layer(path, "detections").kept[path])) as db:
        assert db.execute("SELECT * FROM detections").fetchall() == [("drawn",)]


def write_folder(folder, names, earlier=()):
    with Outputs(overwrite=True) as outputs:
        outputs.reserve_whole_folder(folder)
        with outputs.write_folder(folder, lambda old: [old / name for name in earlier]) as draft:
            for name in names:
                (draft / name).parent.mkdir(exist_ok=True)
                (draft / name).write_bytes(b"ours")
    return outputs


NAMES = st.sets(st.sampled_from(["a", "b", ".git/c", "images/d", "images/e", "val/f"]))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(old=NAMES, theirs=NAMES, new=NAMES)
def test_replacing_a_folder_loses_nothing_added_or_edited(tmp_path_factory, old, theirs, new):
    parent = tmp_path_factory.mktemp("folders")
    write_folder(folder := parent / "p", old)
    for name in theirs:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(b"theirs")
    outputs = write_folder(folder, new, earlier=old)
    displaced = theirs & (old | new)
    expected = dict.fromkeys(theirs - displaced, b"theirs") | dict.fromkeys(new, b"ours")
    assert contents(folder) == expected
    if displaced:
        assert contents(outputs.kept[folder]) == dict.fromkeys(displaced, b"theirs")
    else:
        assert os.listdir(parent) == ["p"]
    shutil.rmtree(parent)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text("aA_./:\udce9", max_size=5), max_size=8))
def test_stems_are_distinct_file_names(names):
    stems = unique_stems({str(number): name for number, name in enumerate(names)}).values()
    assert len({stem.lower().encode() for stem in stems}) == len(names)
    assert all(Path(f"{stem}.txt").name == f"{stem}.txt" for stem in stems)
