"""A scan's outputs cost the user nothing that was there."""

import json
import os
import shutil
import sqlite3
import zipfile
from contextlib import closing

import geopandas
import pytest
import rasterio.shutil

from aerofield.scanning.checkpoint import Checkpoint
from tests.helpers import refusal, run, utm, write_raster


@pytest.fixture(autouse=True)
def folder(tmp_path, pixels, monkeypatch):
    """Two small scenes of a car park, in ``c/`` under the current folder."""
    monkeypatch.chdir(tmp_path)
    for number, name in enumerate("ab"):
        write_raster(tmp_path / "c" / f"{name}.tif", pixels[:, 480:700, :300], utm(300 * number))
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "scan c -o c.gpkg --fields c/b.tif",
        "scan outer.vrt -o c.gpkg --fields c/a.tif",
        "scan /vsizip/img.zip/a.tif -o img.zip",
        "scan photos/a.jpg -o photos/a.shp",
        "scan photos -o c.gpkg --preview photos/a.jpg",
    ],
)
def test_no_output_replaces_what_an_input_needs(folder, pixels, command):
    rasterio.shutil.copy("c/a.tif", "inner.vrt", driver="VRT")
    inner = (folder / "inner.vrt").read_text()
    (folder / "outer.vrt").write_text(inner.replace("c/a.tif", "inner.vrt"))
    with zipfile.ZipFile("img.zip", "w") as archive:
        archive.write("c/a.tif", "a.tif")
    write_raster(folder / "photos/a.jpg", pixels[:, :99, :99], driver="JPEG", worldfile="YES")
    (folder / "photos/a.prj").write_text(rasterio.CRS.from_epsg(32631).to_wkt())
    before = contents(folder)
    assert "one of the inputs" in refusal(*command.split(), "--overwrite")
    assert contents(folder) == before


def test_corrections_are_kept_and_an_unedited_result_is_not(folder):
    command = "scan", "c", "-o", "found.gpkg", "--overwrite", "--json"
    run(*command)
    assert json.loads(run(*command).stdout)["kept"] == {}
    with closing(sqlite3.connect("found.gpkg")) as db, db:
        db.execute("DELETE FROM detections WHERE fid > 2")
    summary = json.loads(run(*command).stdout)
    kept = summary["kept"]["found.gpkg"]
    assert len(geopandas.read_file(kept, layer="detections")) == 2 < summary["objects"]
    assert any(kept in note for note in summary["notes"])


def test_a_file_that_appears_during_the_scan_stays(folder, monkeypatch):
    put, output = Checkpoint.put, folder / "found.csv"
    monkeypatch.setattr(Checkpoint, "put", lambda *a: put(*a) or output.write_text("mine"))
    result = run("scan", "c", "-o", "found.csv")
    assert (result.exit_code, output.read_text()) == (1, "mine")
    assert "found-2.csv" in result.stderr
    assert "small-vehicle" in (folder / "found-2.csv").read_text("utf-8-sig")


def test_the_old_file_of_a_scene_that_now_fails_is_moved_away(folder):
    run("scan", "c", "-o", "out/")
    old = (folder / "out/b.gpkg").read_bytes()
    (folder / "c/b.tif").write_bytes(b"junk")
    result = run("scan", "c", "-o", "out/", "--overwrite", "--json")
    assert result.exit_code == 1
    assert [path.name for path in (folder / "out").glob("*.gpkg")] == ["a.gpkg"]
    (kept,) = json.loads(result.stdout)["kept"].values()
    assert (folder / kept).read_bytes() == old


@pytest.mark.parametrize("output", ["out.gpkg", "out/"])
def test_a_latin_1_name_does_not_end_a_batch(folder, output):
    try:
        shutil.move("c/b.tif", os.fsdecode(b"c/caf\xe9.tif"))
    except (OSError, UnicodeError):
        pytest.skip("this file system takes only Unicode names")
    summary = json.loads(run("scan", "c", "-o", output, "--json").stdout)
    assert summary["scenes"] == 2
    assert all("rename" in failure["error"] for failure in summary["failed"])
    assert "a.tif" in set(geopandas.read_file(summary["outputs"][0], layer="detections").scene)
