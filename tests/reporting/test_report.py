import json
import shutil

import numpy as np
import pyogrio
import pytest
import shapely
from affine import Affine

import aerofield
from aerofield.counting.sites import Frame
from aerofield.demo.scene import CRS, GSD, NORTH, WEST
from aerofield.export.record import record_file
from aerofield.reporting import api, content
from aerofield.tiling.raster.source import ReadOptions, describe
from tests.counting.results import layer
from tests.helpers import linear_rpcs, noise, refusal, run, utm, write_raster
from tests.reporting.pages import embedded, picture

pytestmark = pytest.mark.filterwarnings("ignore::aerofield.AerofieldWarning")


def scanned(folder, *scenes, **options):
    aerofield.scan(list(scenes), folder / "out.gpkg", **options)
    return folder / "out.gpkg"


def report(found, **options):
    path = found.with_suffix(".html")
    return path, aerofield.report(found, path, overwrite=True, **options)


def test_the_overview_is_the_scenes_own_pixels_under_the_boxes(tmp_path, saved, pixels):
    printed = json.loads(run("report", saved, "-o", tmp_path / "r.html", "--json").stdout)
    data, objects = embedded(tmp_path / "r.html"), pyogrio.read_dataframe(saved, layer="detections")
    assert printed["objects"] == printed["objects_on_map"] == printed["close_ups"] == len(objects)
    (site,) = data["sites"]
    assert site["metres"] == pytest.approx(GSD, rel=1e-3)
    first = picture(tmp_path / "r.html", site["tiles"][0]["picture"])
    assert np.abs(first - pixels[:, :1024, :1024].transpose(1, 2, 0).astype(int)).mean() < 2.5
    assert [one["id"] for one in data["objects"]] == objects["id"].tolist()
    in_pixels = (objects.centroid.get_coordinates() - [WEST, NORTH]) / [GSD, -GSD]
    drawn = np.reshape([one["quad"] for one in data["objects"]], (-1, 4, 2)).mean(axis=1)
    assert np.abs(drawn - site["bounds"][:2] - in_pixels.to_numpy()).max() < 0.2
    assert str(saved.parent) not in (tmp_path / "r.html").read_text("utf-8")


PLACES = {
    "rotated": {"transform": utm() @ Affine.rotation(30)},
    "degrees": {"transform": Affine(4e-6, 0, 10, 0, -2e-6, 60), "crs": "EPSG:4326"},
    "antimeridian": {"transform": Affine(2e-6, 0, 179.9995, 0, -2e-6, 0), "crs": "EPSG:4326"},
    "rpcs": {"crs": None, "rpcs": linear_rpcs((300, 300), (300, 300), (0.0007, 0.001))},
    "nowhere": {"crs": None},
}


@pytest.mark.parametrize("place", PLACES)
def test_a_close_up_is_centred_on_its_object_however_the_scene_is_placed(tmp_path, place):
    bands = noise(600, 600) // 4
    bands[:, 96:104, 396:404] = 255
    scene = write_raster(tmp_path / "a.tif", bands, **PLACES[place])
    where = describe(str(scene), ReadOptions()).georeference
    point = shapely.points(where.to_map(np.array([[400.0, 100.0]])))
    aerofield.report(layer(point, where.crs, label=["spot"]), tmp_path / "r.html", imagery=scene)
    (close_up,) = embedded(tmp_path / "r.html")["gallery"]
    is_white = picture(tmp_path / "r.html", close_up["picture"]).min(axis=2) > 200
    assert np.argwhere(is_white).mean(axis=0) + 0.5 == pytest.approx([96, 96], abs=1)
    assert close_up["quad"] == [96, 96]


def test_north_leans_towards_the_central_meridian():
    east_of_it = Frame.at(np.array([660_000.0, 6_650_000.0]), CRS)
    assert east_of_it.north_deg == pytest.approx(-2.48, abs=0.02)
    assert east_of_it.points(np.array([660_100.0, 6_650_000.0])) == pytest.approx(
        [100, 0], abs=0.05
    )


def test_imagery_is_followed_when_moved_with_the_result_and_missed_when_gone(tmp_path, pixels):
    scene = write_raster(tmp_path / "job" / "images" / "a.tif", pixels[::-1, :400])
    scanned(tmp_path / "job", scene, bands=(3, 2, 1))
    found = shutil.move(tmp_path / "job", tmp_path / "moved") / "out.gpkg"
    page, made = report(found)
    assert (made.notes, made.close_ups) == ([], made.objects)
    tile = picture(page, embedded(page)["sites"][0]["tiles"][0]["picture"])
    assert tile.mean(axis=(0, 1)) == pytest.approx(pixels[:, :400, :1024].mean(axis=(1, 2)), abs=1)

    renamed = shutil.move(found.parent / "images" / "a.tif", tmp_path / "renamed.tif")
    page, made = report(found)
    assert "The imagery of a.tif was not found" in made.notes[0]
    assert "The imagery of a.tif was not found" in page.read_text("utf-8")
    assert (made.objects_on_map, made.close_ups, made.plots) == (made.objects, 0, 0)
    assert report(found, imagery=renamed)[1].plots > 0
    elsewhere = write_raster(tmp_path / "a.tif", pixels, utm(col=50_000))
    line = refusal("report", found, "-o", tmp_path / "r.html", "--imagery", elsewhere)
    assert "does not show the ground" in line


def test_an_address_in_a_result_is_not_opened(tmp_path, scene, monkeypatch):
    aerofield.scan(scene, path := tmp_path / "a.geojson")
    side_file = record_file(path)
    record = json.loads(side_file.read_text()) | {
        "imagery": {scene.name: ["https://example.invalid/a.tif"]}
    }
    side_file.write_text(json.dumps(record))
    monkeypatch.setattr("aerofield.reporting.imagery.describe", lambda *_: pytest.fail("opened"))
    assert "was not found" in report(path)[1].notes[0]


def test_adjoining_scenes_are_one_site_and_scattered_ones_sit_side_by_side(tmp_path, pixels):
    scenes = [
        write_raster(tmp_path / "west.tif", pixels[:, :400, :700]),
        write_raster(tmp_path / "east.tif", pixels[:, :400, 700:], utm(col=700)),
        write_raster(tmp_path / "far.tif", pixels[:, :400], crs="EPSG:32755"),
    ]
    page, made = report(scanned(tmp_path, *scenes))
    boxes = [shapely.box(*site["bounds"]) for site in embedded(page)["sites"]]
    assert len(boxes) == 2
    assert 0 < boxes[0].distance(boxes[1]) < 500
    assert "side by side" in page.read_text("utf-8")
    assert made.close_ups == made.objects >= 10
    assert sum(len(plot["objects"]) for plot in embedded(page)["plots"]) == made.objects


def test_a_large_result_is_sampled_to_fit_and_says_so(tmp_path, saved, monkeypatch):
    monkeypatch.setattr(content, "MAP_OBJECTS", 60)
    monkeypatch.setattr(content, "CLOSE_UPS", 40)
    monkeypatch.setattr(api, "MAX_BYTES", 400_000)
    made = aerofield.report(saved, page := tmp_path / "r.html")
    assert (made.objects_on_map, made.close_ups) == (60, 40)
    assert page.stat().st_size == made.bytes <= 400_000
    assert f"a sample of 60 of the {made.objects} objects" in page.read_text("utf-8")
    data = embedded(page)
    assert sum(data["classes"][one["class"]]["name"] == "plane" for one in data["gallery"]) == 5
    assert all(data["objects"][one["on_map"]]["id"] == one["id"] for one in data["gallery"])


def test_a_scan_that_found_nothing_still_has_plots_to_check(tmp_path):
    grey = np.full((3, 600, 600), 90, np.uint8) + noise(600, 600) // 64
    _, made = report(scanned(tmp_path, write_raster(tmp_path / "a.tif", grey)), grid=50)
    assert (made.objects, made.close_ups) == (0, 0)
    assert made.plots > 1


def test_a_failed_scene_is_named(tmp_path, scene):
    (tmp_path / "broken.tif").write_text("no raster")
    with pytest.raises(aerofield.IncompleteScanError):
        scanned(tmp_path, scene, tmp_path / "broken.tif")
    page, made = report(tmp_path / "out.gpkg")
    assert made.notes == ["1 of 2 scenes failed, and are not counted."]
    assert "broken.tif" in page.read_text("utf-8")
    assert str(tmp_path) not in page.read_text("utf-8")


def test_the_notebook_finds_a_files_imagery_and_takes_an_array(found, pixels):
    assert "not found" not in aerofield.show(found).page
    of_array = aerofield.scan(pixels, transform=utm(), crs=CRS)
    assert "not found" in aerofield.show(of_array).page
    assert "not found" not in aerofield.show(of_array, imagery=pixels, transform=utm()).page
