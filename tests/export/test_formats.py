import csv
import json
import sqlite3
import zipfile
from contextlib import closing
from dataclasses import replace
from xml.etree import ElementTree

import geopandas
import numpy as np
import pyogrio
import pytest
import shapely

import aerofield
from aerofield.demo.scene import CRS
from aerofield.errors import AerofieldError, IncompleteScanError
from aerofield.export import table
from aerofield.geo.vector_paths import readable
from aerofield.models.modelfile import load_model, write_model
from aerofield.net.fieldnet import build_net, pack_model
from tests.helpers import assert_same, noise, quads_of, share_kept, utm, write_raster

COLUMNS = [
    "label",
    "score",
    "heading_deg",
    "heading_conf",
    "axis_deg",
    "length_m",
    "width_m",
    "lon",
    "lat",
    "cut",
    "scene",
    "id",
    "geometry",
]
SUFFIXES = ["gpkg", "geojson", "parquet", "fgb", "shp", "csv"]


def read(path):
    if path.suffix == ".parquet":
        return geopandas.read_parquet(path)
    with readable(path) as plain:
        return geopandas.read_file(plain, layer="detections" if path.suffix == ".gpkg" else None)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_each_format_holds_the_objects(tmp_path, scene, found, suffix):
    aerofield.scan(scene, tmp_path / f"out.{suffix}")
    written = read(tmp_path / f"out.{suffix}")
    assert written.crs == {"geojson": "EPSG:4326", "csv": None}.get(suffix, CRS)
    assert len(written) == len(found)
    assert share_kept(found, written if written.crs else written.set_crs(CRS), 0.99) == 1
    names = {"heading": "heading_deg", "head_conf": "heading_conf"}
    assert [names.get(name, name) for name in written if name != "WKT"] == COLUMNS == list(found)
    assert all(file.name.startswith("out.") for file in tmp_path.iterdir())
    assert sorted(map(int, written.id)) == found.id.tolist() == list(range(1, len(found) + 1))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_no_objects_is_a_valid_empty_layer(tmp_path, suffix):
    aerofield.scan(write_raster(tmp_path / "a.tif", noise(9, 9) * 0), tmp_path / f"out.{suffix}")
    assert read(tmp_path / f"out.{suffix}").empty


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_many_batches_make_one_layer(tmp_path, pixels, monkeypatch, suffix):
    monkeypatch.setattr(table, "ROWS_AT_ONCE", 30)
    scenes = [
        write_raster(tmp_path / f"{n}.tif", pixels[:, 480:780, :400], utm(n * 999))
        for n in range(3)
    ]
    found = aerofield.scan(scenes, tmp_path / f"out.{suffix}")
    assert sorted(read(tmp_path / f"out.{suffix}").scene) == found.scene.tolist()
    assert found.scene.nunique() == 3


def test_geojson_follows_the_standard(tmp_path, scene):
    aerofield.scan(scene, tmp_path / "out.geojson")
    collection = json.loads((tmp_path / "out.geojson").read_text())
    assert "crs" not in collection
    assert all(
        shapely.geometry.shape(f["geometry"]).exterior.is_ccw for f in collection["features"]
    )


def test_an_image_with_no_crs_is_not_passed_off_as_wgs84(tmp_path, pixels):
    path = write_raster(tmp_path / "a.tif", pixels[:, :400, :400], crs=None)
    for suffix in ("parquet", "gpkg", "fgb", "shp"):
        aerofield.scan(path, tmp_path / f"out.{suffix}")
        assert read(tmp_path / f"out.{suffix}").crs is None
    with pytest.raises(AerofieldError, match="no CRS"):
        aerofield.scan(path, tmp_path / "out.geojson")


def test_task1_files_are_in_the_scenes_own_pixels(tmp_path, scene, found):
    aerofield.scan(scene, tmp_path / "out.zip")
    with zipfile.ZipFile(tmp_path / "out.zip") as archive:
        assert len(archive.namelist()) == 15
        stem, score, *corners = archive.read("Task1_plane.txt").decode().splitlines()[0].split()
    best = found[found.label == "plane"].head(1)
    assert (stem, float(score)) == ("drawn", best.score.item())
    expected = (quads_of(best)[0] - [utm().c, utm().f]) / [utm().a, utm().e]
    assert np.allclose(np.array(corners, float), expected.ravel(), atol=0.01)


def test_scenes_in_different_systems_land_in_wgs84(tmp_path, scene, pixels, found):
    other = write_raster(tmp_path / "other.tif", pixels, crs="EPSG:32718")
    both = aerofield.scan([scene, other], tmp_path / "out.gpkg")
    assert both.crs == read(tmp_path / "out.gpkg").crs == "EPSG:4326"
    assert np.allclose(
        shapely.get_coordinates(shapely.centroid(both.geometry.array)),
        both[["lon", "lat"]],
        atol=1e-7,
        rtol=0,
    )
    with pytest.raises(AerofieldError, match="no place on the map"):
        aerofield.scan([scene, write_raster(tmp_path / "plain.tif", noise(9, 9), crs=None)])


def test_a_geopackage_says_what_was_scanned_and_how(tmp_path, scene, found):
    aerofield.scan(scene, path := tmp_path / "any name.gpkg")
    assert_same(read(path), found)
    (row,) = geopandas.read_file(path, layer="coverage").itertuples()
    assert (row.scene, row.status, row.geometry.area) == ("drawn.tif", "scanned", 360 * 260)
    assert row.pixel_size_m == pytest.approx(0.25, abs=0.001)
    metadata = pyogrio.read_info(path, layer="detections")["layer_metadata"]
    assert metadata["aerofield_version"] == aerofield.__version__
    assert metadata["model_licence"] == load_model().spec.licence
    assert json.loads(metadata["settings"])["tile"] == 416


def test_overwriting_keeps_other_layers_and_styles(tmp_path, scene, found):
    path, parcels = tmp_path / "out.gpkg", found.head(3)[["geometry"]]
    parcels.to_file(path, layer="parcels")
    aerofield.scan(scene, path, overwrite=True, classes="plane")
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("INSERT INTO layer_styles (f_table_name, styleName) VALUES ('parcels', 'mine')")
    aerofield.scan(scene, path, overwrite=True)
    assert_same(geopandas.read_file(path, layer="parcels"), parcels)
    assert_same(read(path), found)
    styles = pyogrio.read_dataframe(path, layer="layer_styles")
    assert sorted(styles.f_table_name) == ["coverage", "detections", "parcels"]


@pytest.mark.parametrize("layer", ["detections", "Coverage"])
def test_a_layer_of_our_name_that_is_not_ours_is_never_replaced(tmp_path, scene, found, layer):
    found.to_file(path := tmp_path / "out.gpkg", layer=layer)
    before = path.read_bytes()
    with pytest.raises(AerofieldError, match="did not write"):
        aerofield.scan(scene, path, overwrite=True)
    assert path.read_bytes() == before


def test_a_file_held_open_is_left_alone_and_the_result_kept(tmp_path, scene, found):
    aerofield.scan(scene, path := tmp_path / "out.gpkg", classes="plane")
    with closing(sqlite3.connect(path)) as qgis:
        qgis.executescript("PRAGMA journal_mode = WAL; CREATE TABLE edits AS SELECT 7")
        with pytest.raises(IncompleteScanError, match=r"out-2\.gpkg"):
            aerofield.scan(scene, path, overwrite=True)
        assert qgis.execute("SELECT * FROM edits").fetchall() == [(7,)]
    assert set(read(path).label) == {"plane"}
    assert_same(read(tmp_path / "out-2.gpkg"), found)


def test_a_replaced_shapefile_keeps_no_stale_parts(tmp_path, scene):
    aerofield.scan(scene, tmp_path / "out.shp")
    (tmp_path / "out.qix").touch()
    aerofield.scan(
        write_raster(tmp_path / "a.tif", noise(9, 9), crs=None),
        tmp_path / "out.shp",
        overwrite=True,
    )
    assert {f.suffix for f in tmp_path.glob("out.???")} == {".shp", ".shx", ".dbf", ".cpg"}


def test_awkward_names_stay_text(tmp_path, pixels):
    name, model = """=l'avión <b> & "co"; --""", load_model()
    classes = (replace(model.spec.layout.classes[0], name=name), *model.spec.layout.classes[1:])
    spec = replace(model.spec, layout=replace(model.spec.layout, classes=classes))
    write_model(tmp_path / "m.safetensors", pack_model("m", spec, build_net(model)))
    scene = write_raster(tmp_path / "é d'a" / "=1+1 ü [x]!.tif", pixels[:, :400, :400])
    for suffix in ("gpkg", "csv", "shp"):
        aerofield.scan(
            scene, scene.with_suffix(f".{suffix}"), model=tmp_path / "m.safetensors", classes=[name]
        )
    for suffix in (".gpkg", ".shp"):
        assert read(scene.with_suffix(suffix)).loc[0, ["label", "scene"]].tolist() == [
            name,
            scene.name,
        ]
    with closing(sqlite3.connect(scene.with_suffix(".gpkg"))) as db:
        (qml,) = db.execute("SELECT styleQML FROM layer_styles").fetchone()
    assert ElementTree.fromstring(qml).find(".//category").get("value") == name
    with scene.with_suffix(".csv").open(encoding="utf-8-sig") as file:
        row = next(csv.DictReader(file))
    assert (row["label"], row["scene"]) == (f"'{name}", f"'{scene.name}")
