"""Many files: which are scanned, how they join, and what happens when one fails."""

import json
import os
from itertools import product

import geopandas
import pytest
import rasterio
import rasterio.shutil
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT

import aerofield
from aerofield.detection.detector import Detector
from aerofield.errors import IncompleteScanError, OutputError, SceneError
from aerofield.scanning.checkpoint import Checkpoint
from aerofield.tiling.raster.inputs import find_scenes
from tests.helpers import assert_same, confident, run, share_kept, utm, write_raster


@pytest.fixture
def scanned(monkeypatch):
    """The regions scanned so far. Its ``limit`` presses Ctrl-C after so many are saved."""

    class Log(list):
        limit = None

    log, put, scan = Log(), Checkpoint.put, Detector._scan

    def put_until_stopped(*arguments):
        if log.limit == 0:
            log.limit = None
            raise KeyboardInterrupt
        log.limit = log.limit and log.limit - 1
        put(*arguments)

    monkeypatch.setattr(Checkpoint, "put", put_until_stopped)
    monkeypatch.setattr(Detector, "_scan", lambda s, region: log.append(region) or scan(s, region))
    return log


def cut_up(folder, pixels, overlap, **profile):
    spans = product([(0, 600 + overlap), (600, 1040)], [(0, 430 + overlap), (430, 1440)])
    return [
        write_raster(
            folder / f"{top}_{left}.tif",
            pixels[:, top:bottom, left:right],
            utm(left, top),
            **profile,
        )
        for (top, bottom), (left, right) in spans
    ]


def test_a_folder_yields_its_scenes_and_not_their_companions(tmp_path):
    scenes = ["a.tif", "b.TIF", "deep/a.tif", "maskwa.jp2", "photo.jpg"]
    others = [
        "a.tif.ovr",
        "a.tif.msk",
        "a.jpg",
        "._a.tif",
        "b-BROWSE.JPG",
        "b_udm2.tif",
        "all.vrt",
        ".git/x.png",
    ]
    for name in scenes + others:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    expected = [str(tmp_path / name) for name in scenes]
    assert json.loads(run("info", tmp_path, "--json").stdout)["scenes"] == expected
    assert find_scenes([f"{tmp_path}/**/*a.tif", str(tmp_path / "a.tif")]) == [
        expected[0],
        expected[2],
    ]
    (tmp_path / "list.txt").write_text(f'\ufeff# mine\r\n"{expected[1]}"\r\n\r\ndeep\r\n', "utf-8")
    assert find_scenes([str(tmp_path / "list.txt")]) == expected[1:3]


@pytest.mark.parametrize("overlap", [0, 90])
def test_a_scene_cut_into_files_gives_the_objects_of_the_whole(tmp_path, pixels, found, overlap):
    files = cut_up(tmp_path, pixels, overlap)
    joined = aerofield.scan(files[::-1], tmp_path / "out.gpkg")
    assert_same(joined, found, but=["scene"])
    bounds = {file.name: rasterio.open(file).bounds for file in files}
    for name, point in zip(joined.scene, joined.centroid, strict=True):
        assert bounds[name].left <= point.x <= bounds[name].right
        assert bounds[name].bottom <= point.y <= bounds[name].top
    assert (
        geopandas.read_file(tmp_path / "out.gpkg", layer="coverage").union_all().area == 360 * 260
    )


def test_files_join_across_zones_and_resolutions(tmp_path, scene, pixels, found):
    west = write_raster(tmp_path / "west.tif", pixels[:, :, :680])
    with (
        rasterio.open(
            write_raster(tmp_path / "straight.tif", pixels[:, :, 670:], utm(670))
        ) as source,
        WarpedVRT(source, crs="EPSG:32632", add_alpha=True) as view,
    ):
        shape = 4, view.height * 3 // 4, view.width * 3 // 4
        a, _, c, _, e, f = view.transform[:6]
        transform = rasterio.Affine(
            a * view.width / shape[2], 0, c, 0, e * view.height / shape[1], f
        )
        bands = view.read(out_shape=shape, resampling=Resampling.bilinear)
    joined = aerofield.scan(
        [write_raster(tmp_path / "east.tif", bands, transform, "EPSG:32632", alpha="YES"), west]
    )
    assert share_kept(confident(found), joined) >= 0.95
    planes = joined[(joined.label == "plane") & (joined.score > 0.6)]
    assert len(planes) == 5
    assert not planes.cut.any()


def test_two_dates_need_a_decision(tmp_path, scene, pixels, found):
    later = write_raster(tmp_path / "later.tif", pixels[:, ::-1])
    with pytest.raises(SceneError, match=r"each=True.*mosaic=True"):
        aerofield.scan([scene, later])
    assert_same(aerofield.scan([scene, later], mosaic=True), found)
    both = aerofield.scan([scene, later], each=True)
    assert_same(both[both.scene == scene.name], found)
    assert len(both) > 1.8 * len(found)


def test_a_folder_gets_a_file_a_scene_and_names_do_not_collide(tmp_path, pixels):
    names = ["x/a.tif", "y/a.tif", "y/a.tiff", "b.tif"]
    for n, name in enumerate(names):
        write_raster(tmp_path / "in" / name, pixels[:, 480:780, :400], utm(999 * n))
    found = aerofield.scan(tmp_path / "in", f"{tmp_path}/out/")
    written = {
        f.name: set(geopandas.read_file(f, layer="detections").scene)
        for f in (tmp_path / "out").iterdir()
    }
    assert written == {
        "x_a.gpkg": {"x/a.tif"},
        "y_a.gpkg": {"y/a.tif"},
        "a.gpkg": {"a.tiff"},
        "b.gpkg": {"b.tif"},
    }
    assert found.scene.nunique() == 4


def damage(path):
    content = path.read_bytes()
    path.write_bytes(content[:90_000] + bytes(range(256)) * 8 + content[92_048:])
    return content


def test_bad_scenes_are_reported_and_only_they_are_retried(tmp_path, pixels, scanned):
    files = [
        write_raster(
            tmp_path / "in" / f"{n}.tif", pixels[:, 400:800, :400], utm(999 * n), compress="deflate"
        )
        for n in range(3)
    ]
    mended = damage(files[1]), files[2].read_bytes()
    files[2].write_bytes(b"junk")
    command = "scan", tmp_path / "in", "-o", tmp_path / "out.gpkg"
    result = run(*command)
    assert result.exit_code == 1
    assert "1.tif" in result.stderr and "2.tif is not an image" in result.stderr
    coverage = geopandas.read_file(tmp_path / "out.gpkg", layer="coverage").set_index("scene")
    assert coverage.status.to_dict() == {"0.tif": "scanned", "1.tif": "failed", "2.tif": "failed"}
    assert str(tmp_path) not in coverage.error["1.tif"]
    assert set(geopandas.read_file(tmp_path / "out.gpkg", layer="detections").scene) == {"0.tif"}
    assert "--overwrite" in run(*command, "--classes", "ship").stderr

    for file, content in zip(files[1:], mended, strict=True):
        file.write_bytes(content)
    scanned.clear()
    assert run(*command).exit_code == 0
    assert {source.path for region in scanned for source in region.canvas.sources} == set(
        map(str, files[1:])
    )
    assert geopandas.read_file(tmp_path / "out.gpkg", layer="detections").scene.nunique() == 3
    assert sorted(os.listdir(tmp_path)) == ["in", "out.gpkg"]


def test_a_bad_file_in_a_mosaic_spares_its_neighbours(tmp_path, pixels, found):
    files = cut_up(tmp_path, pixels, 0, compress="deflate")
    content = damage(files[1])
    with pytest.raises(IncompleteScanError) as raised:
        aerofield.scan(files, tmp_path / "out.gpkg", preview=tmp_path / "p.png")
    assert [failure["scene"] for failure in raised.value.failed] == [files[1].name]
    assert set(raised.value.detections.scene) == {files[n].name for n in (0, 2, 3)}
    files[1].write_bytes(content)
    assert_same(
        aerofield.scan(files, tmp_path / "out.gpkg", preview=tmp_path / "p.png"),
        found,
        but=["scene"],
    )


def interrupt(scanned, *arguments, **options):
    scanned.limit = 4
    with pytest.raises(KeyboardInterrupt):
        aerofield.scan(*arguments, region_tiles=1, **options)
    scanned.clear()


def test_an_interrupted_scan_keeps_the_old_output_and_resumes(tmp_path, scene, found, scanned):
    aerofield.scan(scene, output := tmp_path / "out.gpkg", classes="plane", region_tiles=1)
    regions, before = len(scanned), output.read_bytes()
    interrupt(scanned, scene, output, overwrite=True)
    assert output.read_bytes() == before
    assert_same(aerofield.scan(scene, output, overwrite=True, region_tiles=1), found)
    assert len(scanned) == regions - 4
    assert os.listdir(tmp_path) == ["out.gpkg"]


@pytest.mark.parametrize("change", ["source", "precision", "min_score", "overlap", "aoi", "damage"])
def test_progress_is_not_reused_after_a_change(tmp_path, pixels, found, scanned, change):
    inner, output = write_raster(tmp_path / "inner.tif", pixels), tmp_path / "out.gpkg"
    rasterio.shutil.copy(inner, scene := tmp_path / "a.vrt", driver="VRT")
    interrupt(scanned, scene, output)
    everywhere = geopandas.GeoSeries([found.union_all().envelope.buffer(99)], crs=found.crs)
    values = {"precision": "fp32", "min_score": 0.2, "overlap": 64, "aoi": everywhere}
    options = {change: values[change]} if change in values else {}
    if change == "source":
        times = inner.stat()
        os.utime(write_raster(inner, pixels[::-1]), ns=(times.st_atime_ns, times.st_mtime_ns))
    if change == "damage":
        os.truncate(tmp_path / "out.gpkg.progress", 3000)
    aerofield.scan(scene, output, region_tiles=1, **options)
    resumed = len(scanned)
    aerofield.scan(scene, region_tiles=1, **options)
    assert len(scanned) == 2 * resumed


def test_a_full_disk_loses_no_progress(tmp_path, scene, found, scanned, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OutputError, match="No space"):
        patch.setattr(os, "fsync", full)
        aerofield.scan(scene, tmp_path / "out.gpkg")
    assert os.listdir(tmp_path) == ["out.gpkg.progress"]
    scanned.clear()
    assert_same(aerofield.scan(scene, tmp_path / "out.gpkg"), found)
    assert not scanned


def test_a_second_run_to_one_output_is_turned_away(tmp_path, scene):
    first = Checkpoint(tmp_path / "out.gpkg.progress")
    with pytest.raises(OutputError, match="Another scan"):
        aerofield.scan(scene, tmp_path / "out.gpkg")
    assert first.path.exists()
    first.close()


@pytest.mark.parametrize("region_tiles", [1, 2])
def test_region_size_changes_nothing(scene, region_tiles):
    options = {"min_score": 0.05, "tile": 416}
    assert_same(
        aerofield.scan(scene, region_tiles=region_tiles, **options),
        aerofield.scan(scene, **options),
    )
