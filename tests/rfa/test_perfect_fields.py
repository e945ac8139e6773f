import csv
import tarfile
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aerofield.boxes import ANGLE, from_quads, to_quads
from aerofield.datasets.formats.dota import read_labels
from aerofield.metrics.matching import Verdict, best_overlaps
from tests.helpers import SHARED, needs_shared, turn_between
from tests.perfect import LAYOUT, scan_perfectly


def degrees_off(objects, angles, period=360):
    return turn_between(np.degrees(objects.boxes[:, ANGLE]), np.degrees(angles), period)


@given(
    x=st.floats(360, 440),
    y=st.one_of(st.just(200.0), st.floats(360, 440)),
    length=st.sampled_from([12, 30, 36, 90, 200]),
    angle=st.floats(0, 6.28),
)
def test_an_object_on_a_seam_or_a_corner_is_one_polygon(x, y, length, angle):
    box = np.array([[x, y, length, length / 2, angle]])
    objects = scan_perfectly(box, ["ship"], (800, 800))
    assert len(objects) == 1
    assert np.abs(to_quads(objects.boxes) - to_quads(box)).max() < 0.25


@pytest.mark.parametrize(("length", "width"), [(40, 12), (22, 7), (120, 24)])
def test_fifty_boats_side_by_side(length, width):
    steps = np.arange(50) * width / np.sqrt(2)
    boats = [[100 + step, 950 - step, length, width, np.pi / 4] for step in steps]
    assert len(scan_perfectly(boats, ["ship"] * 50, (1100, 1100))) == 50


@pytest.mark.parametrize("degrees", [0, 17, 45, 90])
@pytest.mark.parametrize(("length", "width"), [(1500, 40), (2500, 300), (320, 12), (1280, 60)])
def test_a_long_pier_is_one(degrees, length, width):
    pier = np.array([[1400, 1450, length, width, np.radians(degrees)]])
    objects = scan_perfectly(pier, ["harbor"], (2900, 2900))
    assert len(objects) == 1
    assert np.abs(to_quads(objects.boxes) - to_quads(pier)).max() < 1


@pytest.mark.parametrize("name", ["baseball-diamond", "plane"])
def test_a_square_keeps_its_angle(name):
    objects = scan_perfectly([[200, 200, 60, 60, np.radians(30)]], [name], (416, 416))
    assert degrees_off(objects, np.radians(30), period=90).item() < 2


@pytest.mark.parametrize(("length", "width"), [(40, 14), (44, 44), (36, 48)])
def test_a_full_turn_has_no_flip(length, width):
    angles = np.radians(np.arange(0, 360, 2.5))
    boxes = [
        [40 + 70 * (n % 12), 40 + 70 * (n // 12), length, width, a] for n, a in enumerate(angles)
    ]
    objects = scan_perfectly(boxes, ["plane"] * len(boxes), (860, 860))
    objects = objects[np.lexsort((objects.boxes[:, :2] // 70).T)]
    assert degrees_off(objects, angles).max() < 0.1
    assert np.allclose(objects.boxes[:, 2:4], [length, width], atol=0.01)


def test_nested_objects_are_all_found():
    nested = {
        "ground-track-field": [300, 300, 260, 140, 0.3],
        "soccer-ball-field": [300, 300, 170, 105, 0.3],
        "harbor": [600, 600, 120, 60, 1],
        "ship": [600, 600, 70, 20, 1],
    }
    objects = scan_perfectly(list(nested.values()), list(nested), (800, 800))
    sides = {
        LAYOUT.names[c]: box[2:4].round().tolist()
        for c, box in zip(objects.class_ids, objects.boxes, strict=True)
    }
    assert sides == {name: box[2:4] for name, box in nested.items()}


def test_two_classes_do_not_both_claim_one_object():
    objects = scan_perfectly(
        [[99, 99, 30, 12, 1]] * 2, ["small-vehicle", "large-vehicle"], (200, 200), min_score=0.4
    )
    assert len(objects) == 1


@pytest.mark.parametrize("shape", [(1, 1), (1, 900), (417, 3)])
def test_nothing_in_a_tiny_scene(shape):
    assert len(scan_perfectly([], [], shape)) == 0


def validation_labels(folder):
    with tarfile.open(SHARED / "dota-index.tar.xz") as index:
        wanted = [m for m in index if "val/" in m.name or m.name.endswith("tiles.csv")]
        index.extractall(folder, wanted, filter="data")
    shapes = defaultdict(lambda: (0, 0))
    with (folder / "tiles.csv").open() as table:
        for row in csv.DictReader(table):
            corner = int(row["y"]) + 512, int(row["x"]) + 512
            shapes[row["scene"]] = tuple(map(max, shapes[row["scene"]], corner))
    for path in sorted((folder / "val" / "labelTxt").iterdir()):
        labels = read_labels(path)[0]
        yield labels[labels.flags <= 1], shapes[path.stem]


@needs_shared
def test_the_validation_labels_come_back(tmp_path):
    tallies = defaultdict(lambda: np.zeros(3))
    for labels, shape in validation_labels(tmp_path):
        objects = scan_perfectly(from_quads(labels.quads), labels.names, shape)
        names = np.array(LAYOUT.names)[objects.class_ids]
        overlaps = best_overlaps(to_quads(objects.boxes), names, labels.quads, labels.names)
        hits = overlaps.verdicts(objects.scores, labels.flags > 1, 0.5) == Verdict.TP
        for name in {*names, *labels.names}:
            own = names == name
            tallies[name] += hits[own].sum(), own.sum(), (labels.names == name).sum()
    hits, claimed, labelled = np.array(list(tallies.values())).T
    print("precision", hits.sum() / claimed.sum(), "recall", hits.sum() / labelled.sum())
    print("worst class", (hits / claimed).min(), (hits / labelled).min())
    assert len(tallies) == 15
    assert hits.sum() >= 0.99 * max(claimed.sum(), labelled.sum())
    assert (hits >= 0.95 * np.maximum(claimed, labelled)).all()
