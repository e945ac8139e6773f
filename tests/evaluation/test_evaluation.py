"""Cases worked by hand from the rules of DOTA_devkit's Task 1."""

import json
import shutil

import pytest

import aerofield
from tests.helpers import SHARED, needs_shared, noise, refusal, run, write_raster


def box(x, width=10):
    return f"{x} 0 {x + width} 0 {x + width} 10 {x} 10"


def score(folder, labels, predictions):
    """``labels`` (corners, flag) and ``predictions`` (score, corners): one scene of ships."""
    write_raster(folder / "images" / "P1.tif", noise(16, 256), crs=None)
    (folder / "labelTxt").mkdir()
    (folder / "labelTxt" / "P1.txt").write_text("".join(f"{c} ship {flag}\n" for c, flag in labels))
    (folder / "Task1_ship.txt").write_text("".join(f"P1 {s} {c}\n" for s, c in predictions))
    return aerofield.evaluate(folder, detections=folder)


TWO = [(box(0), 0), (box(50), 0)]
CASES = {
    "all found": (TWO, [(0.9, box(0)), (0.8, box(50))], 11),
    "nothing found": (TWO, [], 0),
    "half found": (TWO, [(0.9, box(0))], 6),
    "a false one between": (TWO, [(0.9, box(0)), (0.8, box(90)), (0.7, box(50))], 6 + 5 * 2 / 3),
    "a repeat is false": (TWO, [(0.9, box(0)), (0.8, box(1)), (0.7, box(50))], 6 + 5 * 2 / 3),
    "an IoU of just a half misses": (TWO[:1], [(0.9, box(0, 20))], 0),
    "a flagged label is neither": (
        [*TWO[:1], (box(50), 1), (box(90), 3)],
        [(0.9, box(50)), (0.8, box(50)), (0.7, box(0))],
        11,
    ),
    "no second choice when the best is taken": (
        [(box(0), 0), (box(3), 0)],
        [(0.9, box(0)), (0.8, box(1))],
        6,
    ),
    "nor when the best is flagged": ([(box(0), 2), (box(3), 0)], [(0.9, box(1))], 0),
    "polygons, not their bounds": ([("0 0 2 0 12 10 10 10", 0)], [(0.9, "10 0 12 0 2 10 0 10")], 0),
    "a recall of just 0.3 misses the fourth level": (
        [(box(20 * n), 0) for n in range(10)],
        [(0.9, box(20 * n)) for n in range(3)],
        3,
    ),
}


@pytest.mark.parametrize(("labels", "predictions", "elevenths"), CASES.values(), ids=CASES)
def test_average_precision(tmp_path, labels, predictions, elevenths):
    assert score(tmp_path, labels, predictions)["map50"] == pytest.approx(100 * elevenths / 11)


def test_headings_that_mostly_disagree_point_to_the_corner_order(tmp_path, caplog):
    assert score(tmp_path, [("10 0 10 10 0 10 0 0", 0)], [(0.9, box(0))])["heading_mean_deg"] == 90
    assert "corner order" in caplog.text


def test_the_other_measures(tmp_path):
    flipped = "60 10 50 10 50 0 60 0"
    scores = score(tmp_path, [*TWO, (box(200), 0)], [(0.9, box(2)), (0.8, flipped), (0.7, box(90))])
    assert scores["map75"] == pytest.approx(100 * 4 * 0.5 / 11)
    assert scores["hit_precision"] == 100 * 2 / (2 + 1 + 1)
    assert (scores["heading_mean_deg"], scores["heading_within_10"]) == (90, 50)


@pytest.fixture(scope="module")
def labelled(tmp_path_factory, scene):
    """The drawn scene, labelled by the model itself."""
    folder = tmp_path_factory.mktemp("labelled")
    for name in ("images", "labelTxt"):
        (folder / name).mkdir()
    shutil.copy(scene, folder / "images")
    aerofield.scan(scene, folder / "labels.zip")
    shutil.unpack_archive(folder / "labels.zip", folder)
    lines = [
        f"{line.split(maxsplit=2)[2]} {file.stem.removeprefix('Task1_')} 0\n"
        for file in folder.glob("Task1_*")
        for line in file.read_text().splitlines()
    ]
    (folder / "labelTxt" / "drawn.txt").write_text("".join(lines))
    return folder


@pytest.mark.parametrize("suffix", ["gpkg", "geojson", "parquet", "fgb", "shp", "csv", "zip"])
def test_every_output_can_be_scored(tmp_path, scene, labelled, suffix):
    aerofield.scan(scene, tmp_path / f"out.{suffix}")
    scores = json.loads(
        run("eval", labelled, "--detections", tmp_path / f"out.{suffix}", "--json").stdout
    )
    assert scores["map75"] == pytest.approx(100)
    assert scores["heading_mean_deg"] < 0.2


def test_the_table_names_each_class(labelled):
    names = {line.split()[8] for line in (labelled / "labelTxt/drawn.txt").read_text().splitlines()}
    rows = run("eval", labelled).stdout.splitlines()[1 : len(names) + 2]
    assert len(names) > 2
    assert [row.split()[0] for row in rows] == [*sorted(names), "all"]


def test_detections_of_other_scenes_are_refused(tmp_path, labelled):
    (tmp_path / "Task1_ship.txt").write_text(f"P9 0.5 {box(0)}\n")
    assert "P9" in refusal("eval", labelled, "--detections", tmp_path)


@needs_shared
def test_the_default_model_finds_real_objects_and_their_fronts():
    scores = aerofield.evaluate(SHARED / "dota-mini")
    assert scores["map50"] > 55
    assert scores["classes"]["plane"]["heading_within_10"] > 70
    assert scores["classes"]["ship"]["heading_within_10"] > 80
