import os
import shutil
import sqlite3
import sys
import zipfile

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from affine import Affine

import aerofield
from aerofield.errors import AerofieldError, SceneError
from aerofield.folders import walk_files
from aerofield.tiling.raster.dependencies import fingerprint, local_files
from aerofield.tiling.raster.inputs import find_scenes, search_scenes, short_names
from aerofield.tiling.raster.source import describe
from tests.helpers import assert_same, noise, run, utm, write_raster
from tests.tiling.rasters import AS_IT_IS, read_all, write_vrt, write_world_file

RGB = noise(300, 300)
HILL = (np.hypot(*np.indices((1, 300, 300))[1:]) * 7 + 4000).astype("float32")


def names(folder):
    return [os.path.relpath(scene, folder) for scene in find_scenes([str(folder)])]


COMPANIONS = {
    "rough heights": (np.random.default_rng(0).normal(40, 9, (1, 300, 300)).astype("float32"), {}),
    "heights in centimetres": (HILL.astype("uint16"), {}),
    "finer heights": (HILL, {"transform": utm(gsd=0.05)}),
    "heights elsewhere": (HILL.astype("int16"), {"transform": utm(5000)}),
    "cloud mask": (RGB[:1] // 128, {}),
    "eight flags": (np.ones((8, 300, 300), "uint8"), {}),
    "coloured classes": (RGB // 64 * 60, {}),
    "reduced copy": (RGB[:, ::6, ::6], {"transform": utm(gsd=1.5)}),
    "unplaced icon": (RGB[:, :90, :90], {"crs": None}),
    "analytic bands": (noise(300, 300, 4).astype("uint16"), {}),
    "our own picture": (
        RGB,
        {"edit": lambda d: d.update_tags(TIFFTAG_SOFTWARE="aerofield fields")},
    ),
}


@pytest.mark.parametrize("kind", COMPANIONS)
def test_a_companion_is_known_by_what_it_holds(tmp_path, kind):
    bands, profile = COMPANIONS[kind]
    scene, other = (
        write_raster(tmp_path / "b.tif", RGB),
        write_raster(tmp_path / "A.TIF", bands, **profile),
    )
    found = search_scenes([str(tmp_path)])
    assert (found.scenes, list(found.passed_over)) == ([str(scene)], [str(other)])
    assert "A.TIF" in found.notes()[0]
    assert find_scenes([str(other)]) == [str(other)]


@pytest.mark.parametrize(
    ("name", "bands", "transform"),
    [
        ("later.tif", noise(300, 300, seed=1), utm()),
        ("1954.tif", RGB[:1], utm()),
        ("pan.tif", noise(900, 900, 1).astype("float32"), utm(gsd=0.08)),
        ("blank.tif", RGB * 0, utm(300)),
        ("radiance.tif", RGB[:1].astype("float32"), utm(300)),
        ("site_overview.tif", RGB, utm(900)),
        ("saint_cloud.tif", RGB, utm(280)),
    ],
)
def test_imagery_is_not_passed_over(tmp_path, name, bands, transform):
    write_raster(tmp_path / "a.tif", RGB)
    write_raster(tmp_path / name, bands, transform)
    assert sorted(names(tmp_path)) == sorted(["a.tif", name])


def test_a_folder_of_heights_says_why_it_has_no_scenes(tmp_path):
    write_raster(tmp_path / "a.tif", HILL)
    with pytest.raises(SceneError, match=r"no scenes.*a\.tif \(an elevation model"):
        find_scenes([str(tmp_path)])


def test_a_scan_lists_what_it_passed_over(tmp_path, pixels):
    write_raster(tmp_path / "in/ortho.tif", pixels[:, :300, :300])
    write_raster(tmp_path / "in/3d/Shaded_DSM.tif", RGB)
    result = run("scan", tmp_path / "in", "-o", tmp_path / "out.gpkg")
    assert result.exit_code == 0 and "Passed over Shaded_DSM.tif" in result.output
    assert "Shaded_DSM.tif" in run("info", tmp_path / "in").stdout


def test_linked_folders_are_followed_once(tmp_path):
    for name in ("in/real/a", "in/.git/b", "in/__MACOSX/c", "elsewhere/d", "above"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    for link, target in {"again": "in/real", "loop": "in", "out": "elsewhere", "up": "."}.items():
        (tmp_path / "in" / link).symlink_to(tmp_path / target)
    assert list(walk_files(tmp_path / "in")) == [tmp_path / "in/real/a", tmp_path / "in/out/d"]


@pytest.mark.parametrize(("kind", "name"), [("zip", "Sheet.ZIP"), ("gztar", "sheet.tar.gz")])
def test_an_archive_gives_its_imagery_with_its_sidecars(tmp_path, kind, name):
    image = write_raster(tmp_path / "made/deep/a.tif", RGB, crs=None)
    write_world_file(image.with_suffix(".tfw"), utm())
    image.with_suffix(".prj").write_text(rasterio.CRS.from_epsg(32631).to_wkt())
    write_raster(tmp_path / "made/__MACOSX/._a.tif", RGB)
    (tmp_path / "in").mkdir()
    archive = tmp_path / "in" / name
    os.rename(shutil.make_archive(tmp_path / "x", kind, tmp_path / "made"), archive)
    (scene,) = find_scenes([str(archive.parent)])
    assert find_scenes([str(archive)]) == [scene]
    assert np.array_equal(read_all(scene), RGB)
    assert describe(scene, AS_IT_IS).gsd == pytest.approx(0.25, rel=0.01)
    assert str(archive) in local_files(scene)
    shutil.copytree(image.parent, tmp_path / "in/unpacked")
    assert "unpacked/a.tif" in names(tmp_path / "in") and len(names(tmp_path / "in")) == 1


def test_a_damaged_archive_is_a_scene_that_fails(tmp_path):
    (tmp_path / "a.zip").write_bytes(b"PK junk")
    with pytest.raises(AerofieldError, match=r"a\.zip"):
        aerofield.scan(tmp_path)


def test_tile_stores_in_a_folder_are_read_and_vector_layers_are_not(tmp_path, found):
    grid = Affine(0.298582141, 0, 0, 0, -0.298582141, 0)  # zoom 19
    plain = write_raster(tmp_path / "a.tif", noise(256, 512), grid, "EPSG:3857")
    (tmp_path / "in").mkdir()
    rasterio.shutil.copy(plain, tmp_path / "in/a.MBTiles", "MBTiles")
    database = sqlite3.connect(tmp_path / "in/a.MBTiles", isolation_level=None)
    database.execute("UPDATE metadata SET value = '-180,-85,180,85' WHERE name = 'bounds'")
    database.close()
    write_raster(tmp_path / "in/b.gpkg", RGB, driver="GPKG")
    found.to_file(tmp_path / "in/c.gpkg")
    assert names(tmp_path / "in") == ["a.MBTiles", "b.gpkg"]
    assert describe(str(tmp_path / "in/a.MBTiles"), AS_IT_IS).shape == (256, 512)


@pytest.mark.parametrize(("name", "driver"), [("a.tif", "GTiff"), ("a.ntf", "NITF")])
def test_every_image_of_a_file_is_a_scene(tmp_path, name, driver):
    path, pages = tmp_path / name, [RGB, noise(200, 260, seed=1), RGB[:, ::4, ::4]]
    for number, page in enumerate(pages):
        options = (
            {"append_subdataset": "YES"} if number else {"numi": 3} if driver == "NITF" else {}
        )
        source = write_raster(tmp_path / "page.tif", page, crs=None)
        rasterio.shutil.copy(source, path, driver, **options)
    scenes = find_scenes([str(path)])
    assert [read_all(scene).tolist() for scene in scenes] == [page.tolist() for page in pages[:2]]
    assert list(short_names(scenes).values()) == [name, f"{name}:{2 if driver == 'GTiff' else 1}"]
    assert str(path) in local_files(scenes[1])


def test_pages_give_the_objects_of_the_whole(tmp_path, pixels, found):
    for number, left in enumerate((0, 720)):
        half = write_raster(tmp_path / "half.tif", pixels[:, :, left : left + 720], utm(left))
        rasterio.shutil.copy(half, tmp_path / "a.tif", "GTiff", append_subdataset=bool(number))
    assert_same(aerofield.scan(tmp_path / "a.tif", f"{tmp_path}/out/"), found, but=["scene"])


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux allows such names")
def test_a_latin_1_name_is_read_with_its_sidecars(tmp_path):
    path = tmp_path / os.fsdecode(b"Z\xfcrich") / os.fsdecode(b"h\xf6he.tif")
    path.parent.mkdir()
    write_raster(tmp_path / "a.tif", RGB, crs=None).rename(path)
    write_world_file(path.with_suffix(".tfw"), utm())
    path.with_suffix(".prj").write_text(rasterio.CRS.from_epsg(32631).to_wkt())
    assert short_names(find_scenes([str(tmp_path)])) == {str(path): "höhe.tif"}
    assert np.array_equal(read_all(path), RGB)
    assert describe(str(path), AS_IT_IS).gsd
    assert sorted(local_files(str(path))) == sorted(map(str, path.parent.iterdir()))


@pytest.fixture
def nested(tmp_path):
    """A VRT of a VRT of a PNG with sidecars, and all of those files."""
    image = write_raster(tmp_path / "a.png", noise(64, 64, 1), crs=None, driver="PNG")
    write_world_file(tmp_path / "a.PGW", utm())
    (tmp_path / "a.prj").write_text("EPSG:32631")
    write_vrt(tmp_path / "inner.dat", image.name)
    return write_vrt(tmp_path / "outer.vrt", "inner.dat"), sorted(tmp_path.iterdir())


def test_a_scene_needs_its_sources_to_any_depth(tmp_path, nested):
    outer, files = nested
    (tmp_path / "a.gpkg").touch()
    assert sorted(local_files(str(outer))) == list(map(str, files))
    assert sorted(local_files(f"vrt://{outer}?bands=1")) == list(map(str, files))


def test_a_fingerprint_changes_with_any_file_of_the_scene(nested):
    outer, files = nested
    source = describe(str(outer), AS_IT_IS)
    seen = {fingerprint(source), fingerprint(source)}
    for file in files:
        file.write_bytes(file.read_bytes() + b"\n")
        seen.add(fingerprint(source))
    assert len(seen) == 1 + len(files)


@pytest.mark.parametrize("form", ["/vsizip/{}/a.tif", "/vsizip/{{{}}}/a.tif", "zip://{}!a.tif"])
def test_a_member_of_an_archive_has_the_archives_version(tmp_path, form):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(write_raster(tmp_path / "a.tif", RGB), "a.tif")
    source = describe(form.format(tmp_path / "a.zip"), AS_IT_IS)
    assert local_files(source) == [str(tmp_path / "a.zip")]
    assert fingerprint(source) == fingerprint(source)


def test_vrts_that_refer_to_each_other_end(tmp_path):
    write_vrt(tmp_path / "a.vrt", f"../{tmp_path.name}/b.vrt")
    write_vrt(tmp_path / "b.vrt", "a.vrt")
    assert len(local_files(str(tmp_path / "a.vrt"))) == 2
