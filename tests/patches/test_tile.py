import os
import shutil
from pathlib import Path

import geopandas
import numpy as np
import pytest
import rasterio
import rasterio.shutil
from hypothesis import given
from hypothesis import strategies as st
from rasterio.control import GroundControlPoint

import aerofield
from aerofield.datasets.images import read_header
from aerofield.datasets.read import read_dataset
from aerofield.files import Outputs
from aerofield.patches.layout import PatchGrid
from tests.datasets.samples import DOTA, IMAGE, NAMES, QUADS, VOC, on_map, saved, write_files
from tests.helpers import linear_rpcs, noise, refusal, run, write_raster

SMALL = {"tile": 64, "overlap": 16}


@given(st.integers(1, 6000), st.integers(1, 6000), st.integers(200, 3000), st.integers(0, 100))
def test_patches_cover_the_scene_and_overlap(rows, cols, size, overlap):
    grid = PatchGrid(size, overlap)
    patches = [patch for sheet in grid.sheets((rows, cols)) for patch in sheet]
    assert len(set(patches)) == len(patches) == len(grid.starts(rows)) * len(grid.starts(cols))
    starts = sorted({patch.left for patch in patches})
    assert (starts[0], starts[-1] + size) == (0, max(cols, size))
    assert (np.diff(starts) <= size - overlap).all()


def index_of(folder):
    return geopandas.read_file(folder / "index.gpkg", layer="patches")


def test_patches_hold_the_scenes_pixels_in_their_place(tmp_path):
    pixels = noise(500, 800) // 4  # dark enough that a scan would brighten it
    image = write_raster(tmp_path / "a.tif", pixels)
    assert run("tile", image, "-o", tmp_path / "out").exit_code == 0
    index = index_of(tmp_path / "out")
    assert len(index) == 6
    for file, col, row, shape in zip(index.file, index.col, index.row, index.geometry, strict=True):
        with rasterio.open(tmp_path / "out" / file) as patch, rasterio.open(image) as whole:
            assert np.array_equal(patch.read(), pixels[:, row : row + 416, col : col + 416])
            assert (patch.crs, patch.xy(0, 0)) == (whole.crs, whole.xy(row, col))
            assert shape.bounds == pytest.approx(tuple(patch.bounds))


GCPS = [GroundControlPoint(r, c, 7 + c / 1e5, 45 - r / 1e5) for r in (0, 50) for c in (0, 100)]


@pytest.mark.parametrize(
    "place",
    [
        {"crs": None, "rpcs": linear_rpcs((25, 50), (25, 50), (1e-4, 2e-4))},
        {"crs": None, "edit": lambda dataset: setattr(dataset, "gcps", (GCPS, "EPSG:4326"))},
    ],
    ids=["rpcs", "gcps"],
)
def test_other_georeferences_move_with_the_patch(tmp_path, place):
    image = write_raster(tmp_path / "a.tif", noise(50, 100), **place)
    aerofield.tile(image, tmp_path / "out", **SMALL)
    patch = read_header(tmp_path / "out/images/a__1__36___0.tif").georeference
    expected = read_header(image).georeference.to_map(np.array([[46.0, 10]]))
    assert patch.to_map(np.array([[10.0, 10]])) == pytest.approx(expected, abs=1e-8)


def test_no_data_is_masked_or_left_out_and_sixteen_bits_share_one_stretch(tmp_path):
    pixels = np.tile(noise(50, 48).astype(np.uint16) * 9, 5)
    pixels[:, :, 96:] = 0
    pixels[:, :9, :9] = 9000
    aerofield.tile(write_raster(tmp_path / "a.tif", pixels, nodata=0), tmp_path / "out", **SMALL)
    with (
        rasterio.open(tmp_path / "out/images/a__1__0___0.tif") as one,
        rasterio.open(tmp_path / "out/images/a__1__48___0.tif") as other,
    ):
        assert np.array_equal(one.read()[:, :, 48:], other.read()[:, :, :16])
        assert np.count_nonzero(other.dataset_mask()) == 50 * 48
    assert len(index_of(tmp_path / "out")) == 2


def test_labels_keep_their_corners_and_cut_ones_are_flagged(tmp_path):
    lines = "gsd:0.5\n40 30 20 30 20 5 40 5 plane 0\n90 5 110 5 110 9 90 9 ship 1\n"
    files = {"images/a.png": IMAGE, "labelTxt/a.txt": lines, "labelled-classes.txt": "plane ship"}
    write_files(tmp_path / "data/val", files)
    write_files(tmp_path / "data/train", {"images/b.png": IMAGE, "labelTxt/b.txt": DOTA})
    counts = aerofield.tile(tmp_path / "data", tmp_path / "out", **SMALL)
    assert counts == {"scenes": 2, "patches": 4, "labels": 6}
    left, right = read_dataset(tmp_path / "out", "val")
    assert (left.labels.flags.tolist(), right.labels.flags.tolist()) == ([0], [2, 1])
    assert right.labels.quads[0].tolist() == [[4, 30], [-16, 30], [-16, 5], [4, 5]]
    assert (left.gsd, left.labelled_classes) == (0.5, {"plane", "ship"})
    assert read_header(left.image).georeference == read_header(right.image).georeference


def test_what_dota_cannot_say_is_kept(tmp_path):
    aerofield.tile(write_files(tmp_path / "voc", {"a.png": IMAGE, "a.xml": VOC}), tmp_path / "out")
    (patch,) = read_dataset(tmp_path / "out", "train")
    assert (patch.upright, patch.labels.names.tolist()) == (True, NAMES)
    assert (patch.labels.flags.tolist(), patch.labels.has_heading.any()) == ([0, 0], False)


def test_vector_labels(tmp_path):
    image = write_raster(tmp_path / "a.tif", noise(50, 100))
    labels = saved(on_map(QUADS, heading=[0, None]), tmp_path / "boats.gpkg")
    run("tile", image, "--labels", labels, "-o", tmp_path / "out")
    (patch,) = read_dataset(tmp_path / "out", "train")
    assert np.array_equal(patch.labels.quads[0], QUADS[0])
    assert (patch.labels.names[0], patch.labels.flags.tolist()) == ("boats", [0, 3])


def test_only_patches_are_replaced_and_only_when_all_went_well(tmp_path):
    image, out = write_raster(tmp_path / "a.tif", noise(50, 100)), tmp_path / "out"
    picture = write_raster(tmp_path / "b.png", noise(300, 300), crs=None, driver="PNG")
    picture.write_bytes(picture.read_bytes()[:9000])
    aerofield.tile(image, out, **SMALL)
    before = set(tmp_path.rglob("*"))
    assert "--overwrite" in refusal("tile", image, "-o", out)
    assert "inputs" in refusal("tile", out, "-o", out, "--overwrite")
    assert "is a file" in refusal("tile", image, "-o", image, "--overwrite")
    assert "--overlap" in refusal("tile", image, "-o", out, "--overlap", 416)
    assert "Cannot write" in refusal("tile", image, "-o", tmp_path / "no/such")
    assert "damaged" in refusal("tile", image, picture, "-o", out, "--overwrite", "-q")
    assert set(tmp_path.rglob("*")) == before
    aerofield.tile(image, out, overwrite=True)
    assert len(list((out / "images").iterdir())) == 1
    theirs = write_files(tmp_path / "dota", {"images/a.png": IMAGE, "labelTxt/a.txt": DOTA})
    assert "not written by" in refusal("tile", image, "-o", theirs, "--overwrite")


def test_what_was_added_stays_and_what_was_edited_is_kept(tmp_path):
    image, out = write_raster(tmp_path / "a.tif", noise(50, 100)), tmp_path / "out"
    aerofield.tile(image, out, **SMALL)
    added = {".git/HEAD": "main", ".env": "x", "images/mine.txt": "y", "labelTxt/b.txt": DOTA}
    write_files(out, added | {"labelTxt/a__1__36___0.txt": DOTA})
    (kept,) = aerofield.tile(image, out, overwrite=True)["kept"].values()
    assert {name: (out / name).read_text() for name in added} == added
    assert sorted(os.listdir(out / "images")) == ["a__1__0___0.tif", "mine.txt"]
    assert [(file.name, file.read_text()) for file in Path(kept).rglob("*.*")] == [
        ("a__1__36___0.txt", DOTA)
    ]


def test_patches_that_may_have_been_edited_are_kept_and_not_mixed_with_the_new(tmp_path):
    image, out = write_raster(tmp_path / "a.tif", noise(50, 100)), tmp_path / "out"
    aerofield.tile(image, tmp_path / "first", **SMALL)
    shutil.copytree(tmp_path / "first", out, copy_function=shutil.copy)
    (kept,) = aerofield.tile(image, out, overwrite=True)["kept"].values()
    assert (len(os.listdir(out / "images")), len(os.listdir(Path(kept, "images")))) == (1, 2)


def test_a_second_run_to_one_folder_is_refused(tmp_path):
    image = write_raster(tmp_path / "a.tif", noise(50, 100))
    with Outputs() as first:
        first.reserve_whole_folder(tmp_path / "out")
        assert "Another run" in refusal("tile", image, "-o", tmp_path / "out")


def test_a_patch_that_an_input_vrt_reads_is_not_replaced(tmp_path):
    aerofield.tile(write_raster(tmp_path / "a.tif", noise(50, 100)), out := tmp_path / "out")
    rasterio.shutil.copy(out / "images/a__1__0___0.tif", tmp_path / "a.vrt", driver="VRT")
    assert "inputs" in refusal("tile", tmp_path / "a.vrt", "-o", out, "--overwrite")
