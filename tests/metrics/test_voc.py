"""Cases worked by hand from the VOC devkit's VOCevaldet.m and VOCap.m."""

from xml.etree import ElementTree

import pytest

import aerofield
from aerofield.datasets.read import read_dataset
from tests.datasets.samples import DOTA, IMAGE, write_files
from tests.helpers import SHARED, needs_shared, refusal, run
from tests.metrics.task1 import write_task1

EDGES = ("xmin", "ymin", "xmax", "ymax")


def write_voc(folder, labels, header=""):
    """``labels`` are (xmin, xmax, difficult): ships that fill rows 1 to 10."""
    objects = "".join(
        f"<object><name>ship</name><difficult>{difficult}</difficult><bndbox><xmin>{first}</xmin>"
        f"<ymin>1</ymin><xmax>{last}</xmax><ymax>10</ymax></bndbox></object>"
        for first, last, difficult in labels
    )
    xml = f"<annotation>{header}{objects}</annotation>"
    return write_files(folder, {"JPEGImages/a.png": IMAGE, "Annotations/a.xml": xml})


def write_claims(folder, predictions):
    """``predictions`` are (xmin, xmax) as VOC counts them, best first."""
    rows = [
        ("a", "ship", 0.9 - n / 100, (x - 1, 0, last, 10))
        for n, (x, last) in enumerate(predictions)
    ]
    return write_task1(folder, rows)


TWO = [(1, 10, 0), (51, 60, 0)]
TEN = [(x, x + 4, 0) for x in range(1, 100, 10)]
CASES = {
    "nothing found": (TWO, [], 0, 0),
    "half found": (TWO, [(1, 10)], 6, 1 / 2),
    "a repeat is false": (TWO, [(1, 10), (2, 11), (51, 60)], 6 + 5 * 2 / 3, 1 / 2 + 1 / 3),
    "later precision lifts earlier": (TWO, [(81, 90), (1, 10), (51, 60)], 11 * 2 / 3, 2 / 3),
    "an IoU of just a half hits, counting both end pixels": (TWO[:1], [(1, 20)], 11, 1),
    "a pixel more misses": (TWO[:1], [(1, 21)], 0, 0),
    "a box one pixel wide": ([(5, 5, 0)], [(5, 5)], 11, 1),
    "difficult is neither": ([(1, 10, 0), (51, 60, 1)], [(51, 60), (51, 60), (1, 10)], 11, 1),
    "no second choice": ([(1, 10, 0), (4, 13, 0)], [(1, 10), (2, 11)], 6, 1 / 2),
    "0.3 misses its level": (TEN, [box[:2] for box in TEN[:3]], 3, 0.3),
    "0.7 reaches its level": (TEN, [box[:2] for box in TEN[:7]], 8, 0.7),
}


@pytest.mark.parametrize(("labels", "predictions", "elevenths", "area"), CASES.values(), ids=CASES)
def test_average_precision(tmp_path, labels, predictions, elevenths, area):
    found = write_claims(tmp_path, predictions)
    for edition, share in (("VOC2007", elevenths / 11), ("VOC2012", area)):
        scores = aerofield.evaluate(write_voc(tmp_path / edition, labels), detections=found)
        assert scores["map50"] == scores["classes"]["ship"]["ap50"] == pytest.approx(100 * share)


@pytest.mark.parametrize(
    ("name", "header", "metric"),
    [
        ("VOC2009", "", "VOC2007"),
        ("VOC2010", "", "VOC2010+"),
        ("voc_2007", "<folder>VOC2012</folder>", "VOC2007"),
        ("renamed", "<folder>VOC2007</folder>", "VOC2007"),
        ("survey2007", "<source><database>The VOC2007 Database</database></source>", "VOC2010+"),
    ],
)
def test_the_edition_is_told_from_the_data_set(tmp_path, name, header, metric):
    write_voc(tmp_path / name, TWO, header)
    assert read_dataset(tmp_path, "val")[0].metric == metric


def test_the_table_names_the_metric_and_two_are_refused(tmp_path):
    voc, found = write_voc(tmp_path / "voc", TWO), write_claims(tmp_path, [(1, 10)])
    dota = write_files(tmp_path / "dota", {"images/b.png": IMAGE, "labelTxt/b.txt": DOTA})
    assert "Metric: VOC2010+ (all points)" in run("eval", voc, "--detections", found).stdout
    line = refusal("eval", voc, dota, "--detections", found)
    assert "different metrics (VOC2010+ for" in line
    assert "DOTA for" in line


@needs_shared
def test_real_labels_are_hit_by_boxes_of_twice_their_width(tmp_path):
    """Each IoU is exactly a half, and only if pixels are counted as the devkit does."""
    data, objects = SHARED / "voc-mini", []
    for file in sorted(data.glob("Annotations/*.xml")):
        for own in ElementTree.parse(file).findall("object"):
            edges = [int(own.findtext(f"bndbox/{edge}")) for edge in EDGES]
            objects.append((file.stem, own.findtext("name"), edges))

    def mean_ap(extra):
        rows = [
            (stem, name, 0.9, (left - 1, top - 1, 2 * right - left + 1 + extra, bottom))
            for stem, name, (left, top, right, bottom) in objects
        ]
        scores = aerofield.evaluate(data, detections=write_task1(tmp_path, rows))
        assert scores["metric"] == "VOC2010+"
        return scores["map50"]

    assert mean_ap(0) > 95
    assert mean_ap(1) < 5
