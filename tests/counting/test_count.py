import json
import shutil
import sqlite3

import geopandas
import pandas
import pyogrio
import pytest
import shapely
from affine import Affine

import aerofield
from tests.counting.results import box, layer, values
from tests.helpers import refusal, run, utm, write_raster

pytestmark = pytest.mark.filterwarnings("ignore::aerofield.AerofieldWarning")

CAR = "small-vehicle"
APRON, CAR_PARK, LAWN = box(0, -100, 360, 0), box(5, -190, 100, -121), box(137, -130, 143, -120)
ELSEWHERE = box(1000, 0, 1100, 100)


@pytest.fixture
def zones(tmp_path):
    frame = layer(
        [APRON, CAR_PARK, LAWN, ELSEWHERE],
        name=["apron", "=1+1", "café", None],
        number=pandas.array([2**53 + 1, 2, None, 4], "Int64"),
    )
    frame.to_crs(4326).to_file(tmp_path / "zones.gpkg")
    return tmp_path / "zones.gpkg"


def expected(found, label=CAR):
    centres = found[found.label == label].centroid
    return [*(int(centres.within(zone).sum()) for zone in (APRON, CAR_PARK, LAWN)), None]


@pytest.mark.parametrize("name", ["a.geojson", "a.parquet", "a.fgb", "a.shp", "a.csv", "folder/"])
def test_every_format_gives_the_same_table(tmp_path, scene, saved, found, zones, name):
    aerofield.scan(scene, f"{tmp_path}/{name}")
    counts, usual = aerofield.count(tmp_path / name, by=zones), aerofield.count(saved, by=zones)
    assert values(counts.table[CAR]) == expected(found)
    pandas.testing.assert_frame_equal(counts.table, usual.table)
    assert counts.to_dict() == usual.to_dict()


def test_what_scan_returns_is_counted_with_its_coverage(found, zones):
    assert values(aerofield.count(found, by=zones).table[CAR]) == expected(found)
    # Some of its rows cannot say where there is none.
    part = aerofield.count(found[found.label == CAR], by=zones)
    assert values(part.table[CAR]) == [count or None for count in expected(found)]
    assert "does not say what ground was scanned" in str(part)


def test_the_command_prints_and_writes(tmp_path, saved, found, zones):
    printed = run("count", saved, "--by", zones, "-o", tmp_path / "out.csv").stdout
    assert f"{len(found)} objects in 0.094 km2" in printed
    assert "in 4 zones, 3 scanned, 1 not scanned" in printed
    table = pandas.read_csv(tmp_path / "out.csv", dtype=str, keep_default_na=False)
    assert table["name"].tolist() == ["apron", "'=1+1", "café", ""]
    assert table["number"].tolist() == [str(2**53 + 1), "2", "", "4"]
    assert table["plane"].tolist() == ["5", "0", "0", ""]
    summary = json.loads(run("count", saved, "--json", "--classes", "Plane,bridge").stdout)
    assert (summary["objects"], summary["counts"]) == (5, {"plane": 5, "bridge": 0})


@pytest.mark.parametrize("suffix", [".gpkg", ".geojson", ".parquet", ".fgb", ".shp"])
def test_null_survives_every_table_format(tmp_path, saved, zones, suffix):
    path = tmp_path / f"out{suffix}"
    aerofield.count(saved, path, by=zones)
    table = (
        geopandas.read_parquet(path) if suffix == ".parquet" else geopandas.read_file(path, layer=0)
    )
    assert values(table.sort_values("plane")["plane"]) == [0, 0, 5, None]


@pytest.mark.parametrize(
    "name", ["latin.shp", "z.shp.zip", "z.kml", "z.geojson", "z.parquet", "own.gpkg"]
)
def test_zones_as_people_save_them(tmp_path, saved, name):
    frame = layer(
        [APRON, LAWN], Name=["café", "lawn"], day=pandas.to_datetime(["2024-05-01", None])
    )
    frame, path = frame.set_geometry(frame.force_3d(12)), tmp_path / name
    if name == "latin.shp":
        frame[["Name", "geometry"]].to_file(path, encoding="latin1")
        path.with_suffix(".cpg").unlink()
    elif name == "own.gpkg":
        frame.to_file(shutil.copy(saved, path), layer="parcels")
    elif name == "z.parquet":
        frame.to_parquet(path)
    else:
        frame[["Name", "geometry"] if name != "z.geojson" else list(frame)].to_crs(4326).to_file(
            path
        )
    table = aerofield.count(saved, tmp_path / "out.gpkg", by=path).table
    assert table[["Name", "plane"]].to_numpy().tolist() == [["café", 5], ["lawn", 0]]


def test_without_zones_the_table_is_one_row(tmp_path, saved):
    aerofield.count(saved, tmp_path / "out.gpkg")
    table = geopandas.read_file(tmp_path / "out.gpkg", layer="counts")
    assert table[["plane", "bridge", "scanned"]].to_numpy().tolist() == [[5, 0, 1]]


def test_parcels_that_were_the_area_of_interest_are_scanned(tmp_path, scene, found):
    parcels = layer([shapely.affinity.rotate(zone, 3) for zone in (CAR_PARK, LAWN)]).to_crs(4326)
    aerofield.scan(scene, tmp_path / "cars.gpkg", aoi=parcels, classes=[CAR])
    table = aerofield.count(tmp_path / "cars.gpkg", by=parcels).table
    assert list(table) == [CAR, "scanned", "geometry"]
    assert table["scanned"].tolist() == [1, 1]
    assert table[CAR][0] > 50
    assert table[CAR][1] == 0


@pytest.mark.parametrize("is_old", [False, True])
def test_a_class_too_small_to_see_is_null(tmp_path, pixels, zones, is_old):
    coarse = write_raster(tmp_path / "coarse.tif", pixels[:, ::8, ::8], utm(gsd=2))
    aerofield.scan(coarse, path := tmp_path / "out.gpkg")
    if is_old:  # as version 0.2.0 wrote it
        database = sqlite3.connect(path)
        database.executescript("ALTER TABLE coverage DROP classes; ALTER TABLE detections DROP id")
        database.close()
    counts = aerofield.count(path, by=zones)
    assert counts.counts[CAR] is None
    assert values(counts.table[CAR]) == [None] * 4
    assert values(counts.table["bridge"]) == [0, 0, 0, None]


def test_an_old_result_that_another_program_rewrote_keeps_its_zeros(tmp_path, found, zones):
    found.drop(columns="id").to_file(tmp_path / "a.gpkg", layer="detections")
    found.coverage.drop(columns="classes").to_file(tmp_path / "a.gpkg", layer="coverage")
    assert values(aerofield.count(tmp_path / "a.gpkg", by=zones).table[CAR]) == expected(found)


def test_a_geojson_across_the_antimeridian_keeps_its_coverage(tmp_path, pixels):
    x, y = layer([shapely.Point(180, 10)], 4326).to_crs(32660).get_coordinates().iloc[0]
    place = Affine(0.25, 0, x - 200, 0, -0.25, y)
    scene = write_raster(tmp_path / "a.tif", pixels[:, :400], place, "EPSG:32660")
    (tmp_path / "broken.tif").write_text("no raster")
    with pytest.raises(aerofield.IncompleteScanError):
        aerofield.scan([scene, tmp_path / "broken.tif"], tmp_path / "a.geojson")
    halves = [shapely.box(west, 9.9992, west + 0.001, 9.9999) for west in (179.999, -180, 0)]
    counts = aerofield.count(tmp_path / "a.geojson", by=layer(halves, 4326))
    assert counts.area_km2 == pytest.approx(0.036, rel=0.01)
    assert counts.table["scanned"].tolist() == [1, 1, 0]
    assert values(counts.table["plane"]) == [2, 2, None]


def test_a_total_says_if_some_scenes_could_not_show_its_class(tmp_path, scene, pixels):
    coarse = write_raster(tmp_path / "coarse.tif", pixels[:, ::8, ::8], utm(col=9000, gsd=2))
    (note,) = aerofield.count(aerofield.scan([scene, coarse]), classes=[CAR, "plane"]).notes
    assert note == f"Some scenes are too coarse to show {CAR}, and count none."


def test_a_csv_that_lost_its_side_file_goes_by_longitude_and_latitude(tmp_path, found, zones):
    found.to_wkt().rename(columns={"geometry": "WKT"}).to_csv(tmp_path / "old.csv", index=False)
    table = aerofield.count(tmp_path / "old.csv", by=zones).table
    assert values(table[CAR]) == [count or None for count in expected(found)]


def test_corrections_by_hand_count_by_their_geometry(tmp_path, saved, found, zones):
    path, triangle = shutil.copy(saved, tmp_path), shapely.Polygon(LAWN.exterior.coords[:3])
    shapes = [LAWN, triangle, LAWN, LAWN, None]
    drawn = layer(shapes, label=[CAR, " Small Vehicle", "tent", None, CAR])
    pyogrio.write_dataframe(drawn, path, layer="detections", append=True)
    counts = aerofield.count(path, by=zones)
    assert counts.table.loc[2, [CAR, "tent", "unlabelled"]].tolist() == [2, 1, 1]
    assert values(counts.table["tent"]) == [None, None, 1, None]
    assert counts.objects == len(found) + 4
    assert counts.notes == ["Rows with no geometry are not counted: 1."]


def test_scenes_with_no_crs_count_in_their_pixels(tmp_path, pixels, zones):
    found = aerofield.scan(write_raster(tmp_path / "a.tif", pixels, crs=None), tmp_path / "a.gpkg")
    top = layer([shapely.box(0, -400, 1440, 0)], crs=None)
    assert values(aerofield.count(tmp_path / "a.gpkg", by=top).table["plane"]) == [5]
    assert (
        aerofield.count(tmp_path / "a.gpkg", grid=500).table[CAR].sum()
        == (found.label == CAR).sum()
    )
    assert "no place on the Earth" in refusal("count", tmp_path / "a.gpkg", "--by", zones)


def test_ground_scanned_twice_is_pointed_out(tmp_path, scene):
    aerofield.scan([scene, shutil.copy(scene, tmp_path / "b.tif")], tmp_path / "a.gpkg", each=True)
    counts = aerofield.count(tmp_path / "a.gpkg", by=layer([APRON]))
    assert counts.table[["plane", "scanned"]].to_numpy().tolist() == [[10, 1]]
    assert "overlap" in counts.notes[0]


MISTAKES = {
    "count none.gpkg": "There is no none.gpkg",
    "count text.txt": "Cannot read text.txt",
    "count zones.gpkg": "no column `label`",
    "count empty": "holds no GeoPackages",
    "count a.gpkg --by none.shp": "There is no none.shp",
    "count a.gpkg --by points.gpkg": "holds no polygons",
    "count a.gpkg --by zones.gpkg --grid 5": "use one",
    "count a.gpkg --classes lorry": "no class 'lorry'",
    "count a.gpkg --checks text.txt": "not a whole checks file",
    "count a.gpkg --checks none.json": "Cannot read none.json",
    "count a.gpkg -o out.doc": "no extension of a table",
    "count a.gpkg -o points.gpkg": "--overwrite",
    "count a.gpkg -o a.gpkg --overwrite": "one of the inputs",
    "count a.gpkg --by zones.gpkg -o zones.gpkg --overwrite": "one of the inputs",
    "report a.gpkg -o out.pdf": ".html",
    "report a.gpkg -o out.html --plots 5000": "--plots",
    "report a.gpkg -o out.html --imagery none.tif": "none.tif",
}


@pytest.mark.parametrize(("command", "words"), MISTAKES.items())
def test_a_mistake_gets_one_line_and_costs_nothing(
    tmp_path, monkeypatch, saved, zones, command, words
):
    monkeypatch.chdir(tmp_path)
    shutil.copy(saved, "a.gpkg")
    (tmp_path / "text.txt").write_text("hello")
    (tmp_path / "empty").mkdir()
    layer([LAWN.centroid]).to_file("points.gpkg")
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    assert words in refusal(*command.split())
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")} == before
