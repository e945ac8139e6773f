"""``aerofield.scan`` and ``aerofield.scan_to_file``, as a Python caller meets them."""

import pickle

import geopandas
import pytest

import aerofield
from tests.helpers import assert_same, refusal, utm, write_raster


def test_the_frame_is_plain_and_carries_its_summary_and_coverage(tmp_path, found):
    assert type(found) is geopandas.GeoDataFrame
    assert found.summary.counts == found.label.value_counts().to_dict()
    assert (found.summary.objects, found.summary.warnings) == (len(found), [])
    assert found.summary.area_km2 == pytest.approx(found.coverage.area.sum() / 1e6, rel=0.002)
    assert found.coverage[["scene", "status"]].to_numpy().tolist() == [["drawn.tif", "scanned"]]
    assert found.coverage.crs == found.crs
    found.to_parquet(tmp_path / "copy.parquet")


def test_a_class_that_is_left_out_gives_a_warning(tmp_path, pixels):
    path = write_raster(tmp_path / "a.tif", pixels[:, :300, :300], utm(gsd=2))
    with pytest.warns(aerofield.AerofieldWarning, match="small-vehicle") as caught:
        summary = aerofield.scan(path).summary
    assert "small-vehicle" in summary.left_out
    assert caught.pop(aerofield.AerofieldWarning).filename == __file__


def test_a_loaded_model_can_write_only_the_file(tmp_path, scene, found):
    options = aerofield.ScanOptions(model=aerofield.load_model("default"))
    summary = aerofield.scan_to_file(scene, tmp_path / "out.gpkg", options)
    assert (summary.counts, summary.outputs) == (found.summary.counts, [str(tmp_path / "out.gpkg")])
    written = geopandas.read_file(tmp_path / "out.gpkg", layer="detections")
    assert_same(written, found)


def test_scenes_on_and_off_the_map_can_share_a_folder_but_not_a_layer(tmp_path, pixels):
    window = pixels[:, 480:780, :400]
    geo = write_raster(tmp_path / "geo.tif", window)
    plain = write_raster(tmp_path / "plain.tif", window, crs=None)
    with pytest.warns(aerofield.AerofieldWarning, match="frame has no CRS"):
        both = aerofield.scan([geo, plain], f"{tmp_path}/out/")
    assert both.crs is None
    for name in ("geo", "plain"):
        written = geopandas.read_file(tmp_path / "out" / f"{name}.gpkg", layer="detections")
        assert list(both.geometry[both.scene == f"{name}.tif"]) == list(written.geometry) != []
    with pytest.raises(aerofield.OptionError, match="give a folder"):
        aerofield.scan([geo, plain])


def test_an_incomplete_scan_survives_pickling(tmp_path, scene, found):
    with pytest.raises(aerofield.IncompleteScanError) as raised:
        aerofield.scan([scene, tmp_path / "missing.tif"])
    copy = pickle.loads(pickle.dumps(raised.value))
    assert_same(copy.detections, found)
    assert [failure["scene"] for failure in copy.failed] == ["missing.tif"]
    assert (str(copy), copy.summary) == (str(raised.value), raised.value.summary)


@pytest.mark.parametrize(
    "mistake",
    [
        {"min_score": object()},
        {"tile": "416"},
        {"tile": None},
        {"workers": 1.5},
        {"classes": 3},
        {"model": None},
        {"client": "tcp://127.0.0.1"},
        {"preview": True},
        {"output": 3},
    ],
    ids=lambda mistake: next(iter(mistake)),
)
def test_a_value_of_the_wrong_type_names_its_keyword(scene, mistake):
    with pytest.raises(aerofield.OptionError, match=f"{next(iter(mistake))}="):
        aerofield.scan(scene, **mistake)


def test_a_message_spells_options_as_its_reader_types_them(tmp_path, scene):
    line = refusal("scan", scene, "-o", tmp_path / "out.gpkg", "--each", "--mosaic")
    assert "--each and --mosaic" in line
    with pytest.raises(aerofield.OptionError, match="each=True and mosaic=True"):
        aerofield.scan(scene, each=True, mosaic=True)
