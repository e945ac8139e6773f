import csv
import json
import os
import resource
import sqlite3
import zipfile
from contextlib import closing
from dataclasses import replace

import geopandas
import numpy as np
import pandas
import pyogrio
import pytest
import shapely
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st

from aerofield.demo.scene import CRS
from aerofield.errors import AerofieldError, OutputError
from aerofield.export import table
from aerofield.export.formats import reserve_table, write_table
from aerofield.export.record import CoverageRow, ScanRecord, read_record, record_file
from aerofield.files import Outputs
from aerofield.geo.vector_paths import readable
from tests.export.made_up import RECORD, made_up, write
from tests.helpers import quads_of, turn_between, utm
from tests.perfect import LAYOUT

SUFFIXES = ["gpkg", "geojson", "parquet", "fgb", "shp", "csv"]


def read(path):
    if path.suffix == ".parquet":
        with path.open("rb") as file:
            return geopandas.read_parquet(file)
    with readable(path) as plain:
        return pyogrio.read_dataframe(plain, layer=0)


@settings(max_examples=15)
@given(st.lists(st.integers(0, 20), min_size=1, max_size=4), st.integers(1, 30))
def test_a_file_does_not_depend_on_its_batches(tmp_path_factory, counts, rows_at_once):
    folder = tmp_path_factory.mktemp("batches")
    canvases = [made_up(folder / f"{n}.tif", count, n) for n, count in enumerate(counts)]
    names = {str(folder / f"{n}.tif"): f"{n}.tif" for n in range(len(counts))}
    whole = table.detections_frame(canvases, LAYOUT, names, canvases[0].canvas.crs)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(table, "ROWS_AT_ONCE", rows_at_once)
        write(folder / "out.parquet", canvases)
    pandas.testing.assert_frame_equal(read(folder / "out.parquet"), whole)
    assert whole.id.tolist() == list(range(1, sum(counts) + 1))


@pytest.mark.parametrize(
    "transform", [utm(), utm() @ Affine.scale(1, -1)], ids=["usual", "mirrored"]
)
def test_geojson_rings_run_anticlockwise_from_the_front_edge(tmp_path, transform):
    write(tmp_path / "out.geojson", [made_up(tmp_path / "a.tif", 20, transform=transform)])
    written = read(tmp_path / "out.geojson")
    assert written.exterior.is_ccw.all()
    quads = quads_of(written.to_crs(CRS))
    east, north = (quads[:, :2].mean(axis=1) - quads.mean(axis=1)).T
    assert turn_between(np.degrees(np.arctan2(east, north)), written.heading_deg).max() < 3


def test_task1_tells_scenes_apart_in_one_word_each(tmp_path):
    names = ["2021/a.tif", "2023/a.tif", "b.tif", "b.png", "new quay.tif", "new_quay.tif"]
    write(tmp_path / "out.zip", [made_up(tmp_path / f"{n}.tif", 1) for n in range(6)], names)
    with zipfile.ZipFile(tmp_path / "out.zip") as archive:
        lines = [line.split() for line in archive.read("Task1_plane.txt").decode().splitlines()]
    assert [len(words) for words in lines] == [10] * 6
    expected = ["2021_a", "2023_a", "b.tif", "b.png", "new%20quay", "new_quay"]
    assert [words[0] for words in lines] == expected


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_record_comes_back_from_a_moved_folder_without_secrets(tmp_path, suffix):
    failed = CoverageRow("b.tif", "https://me:pass@host/b.tif?sig=SECRET", None, None, [], "404")
    write(tmp_path / f"job/out.{suffix}", [made_up(tmp_path / "job/in/a.tif", 3)], failed=[failed])
    moved = (tmp_path / "job").rename(tmp_path / "moved")
    coverage, record = read_record(moved / f"out.{suffix}")
    assert replace(record, imagery={}, crs=None) == RECORD
    assert record.imagery == {
        "0.tif": [str(tmp_path / "job/in/a.tif"), str(moved / "in/a.tif")],
        "b.tif": ["https://host/b.tif"],
    }
    assert coverage.crs == CRS
    assert coverage.crs == record.crs
    assert coverage.status.tolist() == ["scanned", "failed"]
    assert coverage.classes.tolist() == [["plane", "båt"], []]
    assert (coverage.geometry[0].area, coverage.geometry[1]) == (16 * 16, None)
    assert not any(b"SECRET" in file.read_bytes() for file in moved.glob("out.*"))


def test_a_result_that_predates_classes_and_imagery_is_read(tmp_path):
    write(path := tmp_path / "out.gpkg", [made_up(tmp_path / "a.tif", 3)], ["a.tif"])
    old = {"aerofield_version": "0.2.0", "settings": '{"thresholds": {"plane": 0.4}}'}
    read(path).drop(columns="id").to_file(tmp_path / "old.gpkg", layer="detections", metadata=old)
    coverage = pyogrio.read_dataframe(path, layer="coverage").drop(columns="classes")
    coverage.to_file(tmp_path / "old.gpkg", layer="coverage")
    coverage, record = read_record(tmp_path / "old.gpkg")
    assert (coverage.classes.tolist(), record.version) == ([None], "0.2.0")
    assert record.imagery == {"a.tif": [str(tmp_path / "a.tif")]}
    read(path).to_file(tmp_path / "old.fgb")
    assert read_record(tmp_path / "old.fgb") == (None, ScanRecord(version=None))


JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=3),
    lambda values: (
        st.lists(values, max_size=2)
        | st.dictionaries(st.sampled_from(["scene", "geometry", "classes"]), values)
    ),
    max_leaves=5,
)


@given(JSON | st.dictionaries(st.sampled_from(["coverage", "imagery", "crs", "settings"]), JSON))
def test_any_side_file_gives_a_record_or_one_line(tmp_path_factory, document):
    path = tmp_path_factory.mktemp("side") / "out.csv"
    record_file(path).write_text(json.dumps(document))
    try:
        assert isinstance(read_record(path)[1], ScanRecord)
    except AerofieldError as error:
        assert "out.csv.aerofield" in str(error)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_names_that_are_not_utf8_are_written(tmp_path, suffix):
    name = os.fsdecode(b"caf\xe9")
    (tmp_path / name).mkdir()
    path = tmp_path / name / f"{name}.{suffix}"
    for _ in range(2):
        assert not write(path, [made_up(tmp_path / "a.tif", 2)], [f"{name}.tif"]).kept
    assert read(path).scene.tolist() == ["caf%E9.tif"] * 2
    assert read_record(path)[0].scene.tolist() == ["caf%E9.tif"]


def test_the_side_file_of_a_deleted_result_is_not_in_the_way(tmp_path):
    write(path := tmp_path / "out.csv", canvases := [made_up(tmp_path / "a.tif", 5)])
    path.unlink()
    outputs = write(path, canvases, overwrite=False)
    assert (outputs.written, outputs.kept) == ([path], {})


def test_a_corrected_geopackage_is_kept(tmp_path):
    write(path := tmp_path / "out.gpkg", canvases := [made_up(tmp_path / "a.tif", 5)])
    assert len(read(path)) == 5
    assert not write(path, canvases).kept
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("DELETE FROM detections WHERE id = 2")
    kept = write(path, canvases).kept[path]
    assert (read(path).id.tolist(), read(kept).id.tolist()) == ([1, 2, 3, 4, 5], [1, 3, 4, 5])


def test_a_shapefile_is_kept_whole_if_one_part_was_edited(tmp_path):
    write(path := tmp_path / "out.shp", canvases := [made_up(tmp_path / "a.tif", 5)])
    table = path.with_suffix(".dbf")
    table.write_bytes(table.read_bytes().replace(b"plane", b"glide", 1))
    kept = write(path, canvases).kept[path]
    assert (read(kept).label[0], read(path).label[0]) == ("glide", "plane")
    assert read_record(kept)[1].model == "m"


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("suffix", [*SUFFIXES, "zip"])
def test_a_file_cut_near_its_end_does_not_replace_a_good_one(tmp_path, suffix):
    """A limit on the size of files makes writes fail in GDAL and SQLite as a full disk does."""
    canvases, folder = [made_up(tmp_path / "a.tif", 200)], tmp_path / "out"
    folder.mkdir()
    write(path := folder / f"out.{suffix}", canvases)
    before = {file: file.read_bytes() for file in folder.iterdir()}
    size, limits = max(map(len, before.values())), resource.getrlimit(resource.RLIMIT_FSIZE)
    for missing in (3, 500, 4096, size // 2):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size - missing, limits[1]))
        try:
            with pytest.raises(OutputError, match="has room"):
                write(path, canvases)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert {file: file.read_bytes() for file in folder.iterdir()} == before


ZONES = geopandas.GeoDataFrame(
    {
        "fid": ["a", "a", None],
        "geom": [1.5, 2, 3],
        "=name": ["=1+1", "b\nc", None],
        "Ship": [["x"], 7, None],
        "ship": pandas.array([-3, None, 0], "Int64"),
    },
    geometry=[shapely.box(0, 0, 1, 1), shapely.MultiPolygon([shapely.box(2, 2, 3, 3)]), None],
    crs="EPSG:4326",
)


def write_zones(path, frame):
    with Outputs() as outputs:
        reserve_table(outputs, path, "counts")
        write_table(outputs, path, frame, "counts", "<qgis/>")


@pytest.mark.parametrize("suffix", SUFFIXES[:-1])
def test_a_table_keeps_awkward_columns_and_nulls(tmp_path, suffix):
    write_zones(path := tmp_path / f"zones.{suffix}", ZONES)
    written = read(path)
    assert list(written) == ["fid", "geom", "=name", "Ship", "ship_", "geometry"]
    assert written.ship_.astype("Int64").tolist() == [-3, pandas.NA, 0]
    assert (written.fid.tolist()[:2], written.Ship.tolist()[:2]) == (["a", "a"], ["['x']", "7"])
    assert shapely.equals(written.geometry.array[:2], ZONES.geometry.array[:2]).all()


def test_a_csv_table_has_whole_numbers_and_no_formulas(tmp_path):
    write_zones(path := tmp_path / "zones.csv", ZONES)
    with path.open(encoding="utf-8-sig", newline="") as file:
        columns = {name: values for name, *values in zip(*csv.reader(file), strict=True)}
    assert (columns["'=name"], columns["ship_"]) == (["'=1+1", "b\nc", ""], ["-3", "", "0"])
    assert columns["WKT"][0].startswith("MULTIPOLYGON")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_table_needs_no_geometry(tmp_path, suffix):
    write_zones(path := tmp_path / f"totals.{suffix}", pandas.DataFrame({"ship": [4]}))
    written = pandas.read_parquet(path) if suffix == "parquet" else read(path)
    assert written.ship.astype(int).tolist() == [4]
