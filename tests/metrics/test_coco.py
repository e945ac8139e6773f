"""COCO's metric, against pycocotools."""

import json
from copy import deepcopy
from pathlib import Path

import geopandas
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import aerofield
from aerofield.errors import DatasetError
from tests.datasets.samples import saved
from tests.helpers import SHARED, needs_shared, noise, run, write_raster
from tests.metrics.task1 import write_task1

FIGURES = (
    "map", "map50", "map75", "map_small", "map_medium", "map_large",
    "mar1", "mar10", "mar100", "mar_small", "mar_medium", "mar_large",
)  # fmt: skip
IMAGE_IDS = (10, 9, 200, 3)
"""In neither numerical nor alphabetical order, since the order settles ties."""
CLASSES = {1: "ship", 2: "fire hydrant", 5: "plane"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("coco")
    for image_id in IMAGE_IDS:
        write_raster(folder / f"{image_id}.tif", noise(256, 256), crs=None)
    return folder


def label(bbox, image_id=10, category_id=1, iscrowd=0, **rest):
    return {"bbox": bbox, "image_id": image_id, "category_id": category_id, "iscrowd": iscrowd} | (
        {"area": bbox[2] * bbox[3]} | rest
    )


def claim(bbox, score, image_id=10, category_id=1):
    return {"bbox": bbox, "score": score, "image_id": image_id, "category_id": category_id}


def write_labels(folder, labels):
    content = {
        "images": [{"id": number, "file_name": f"{number}.tif"} for number in IMAGE_IDS],
        "categories": [{"id": number, "name": name} for number, name in CLASSES.items()],
        "annotations": [own | {"id": number} for number, own in enumerate(labels, start=1)],
    }
    (folder / "coco.json").write_text(json.dumps(content))
    return content


def write_claims(folder, content, predictions):
    stems = {image["id"]: Path(image["file_name"]).stem for image in content["images"]}
    names = {kind["id"]: kind["name"] for kind in content["categories"]}
    rows = []
    for own in predictions:
        x, y, width, height = own["bbox"]
        bounds = (x, y, x + width, y + height)
        rows.append((stems[own["image_id"]], names[own["category_id"]], own["score"], bounds))
    for stale in folder.glob("Task1_*"):
        stale.unlink()
    return write_task1(folder, rows)


def score(folder, labels, predictions, **options):
    write_claims(folder, write_labels(folder, labels), predictions)
    return aerofield.evaluate(folder, detections=folder, **options)


def assert_agrees(scores, content, predictions):
    truth = COCO()
    truth.dataset = deepcopy(content)
    truth.createIndex()
    reference = COCOeval(truth, truth.loadRes(deepcopy(predictions)), "bbox")
    reference.evaluate()
    reference.accumulate()
    reference.summarize()
    expected = [None if figure < 0 else 100 * figure for figure in reference.stats]
    assert [scores[key] for key in FIGURES] == pytest.approx(expected, abs=1e-6)
    ap50s = 100 * reference.eval["precision"][0, :, :, 0, -1].mean(axis=0)
    names = [truth.cats[number]["name"] for number in reference.params.catIds]
    assert {name: own["ap50"] for name, own in scores["classes"].items()} == pytest.approx(
        {name: ap50 for name, ap50 in zip(names, ap50s, strict=True) if ap50 >= 0}, abs=1e-6
    )


@given(st.integers(0, 2**32), st.integers(1, 40), st.sampled_from([1, 5, 40, 150, 500]))
def test_it_agrees_with_pycocotools(folder, seed, label_count, claim_count):
    """A coarse grid makes ties of IoU and score, and areas and IoUs that lie on a limit."""
    random = np.random.default_rng(seed)
    images, classes = (
        random.permutation(list(ids))[: random.integers(1, 4)] for ids in (IMAGE_IDS, CLASSES)
    )

    def place():
        return {"image_id": int(random.choice(images)), "category_id": int(random.choice(classes))}

    def box():
        return [
            *(8 * random.integers(0, 4, 2)).tolist(),
            *[int(random.choice([16, 32, 40, 96]))] * 2,
        ]

    labels = [
        label(box(), **place(), iscrowd=int(random.random() < 0.2)) for _ in range(label_count)
    ]
    labels[0]["iscrowd"] = 0
    for own in labels:
        own["area"] *= random.choice([1, 1, 0.5])
    predictions = []
    for near in random.choice(labels, claim_count):
        bbox = (near["bbox"] + 4 * random.integers(-1, 2, 4) * random.integers(0, 3)).tolist()
        own = claim(bbox, int(random.integers(1, 10)) / 10, near["image_id"], near["category_id"])
        predictions.append(own if random.random() < 0.9 else own | {"image_id": IMAGE_IDS[-1]})
    assert_agrees(score(folder, labels, predictions), write_labels(folder, labels), predictions)


@needs_shared
def test_it_agrees_on_real_labels(tmp_path):
    data, random = SHARED / "coco-mini", np.random.default_rng(0)
    content = json.loads((data / "annotations" / "instances_val2017.json").read_text())
    predictions = [
        claim(
            (own["bbox"] + random.normal(0, 0.1, 4) * (own["bbox"][2:] * 2)).tolist(),
            round(random.random(), 2), own["image_id"], own["category_id"],
        )
        for own in content["annotations"] * 3
    ]  # fmt: skip
    scores = aerofield.evaluate(data, detections=write_claims(tmp_path, content, predictions))
    assert 10 < scores["map"] < scores["map50"] < 100
    assert_agrees(scores, content, predictions)


def test_no_detections_score_nought(folder):
    scores = score(folder, [label([0, 0, 10, 10])], [])
    assert [scores[key] for key in FIGURES] == [0, 0, 0, 0, None, None, 0, 0, 0, 0, None, None]


def test_only_ap_and_ar_stop_at_a_hundred_detections(folder, caplog):
    boxes = [[10 * (n % 20), 10 * (n // 20), 8, 8] for n in range(200)]
    scores = score(folder, list(map(label, boxes)), [claim(box, 0.9) for box in boxes])
    assert (scores["mar100"], scores["recall"]) == (50, 100)
    assert "200 labels of one class" in caplog.text


def test_errors_show_a_second_choice_and_nothing_of_a_crowd(folder, tmp_path):
    labels = [label([0, 0, 10, 10]), label([3, 0, 10, 10]), label([50, 0, 90, 90], iscrowd=1)]
    predictions = [claim([x, 0, 10, 10], 0.9) for x in (0, 1, 60, 70, 200)]
    score(folder, labels, predictions, errors=tmp_path / "errors.gpkg")
    errors = geopandas.read_file(tmp_path / "errors.gpkg", layer="errors")
    assert errors.verdict.tolist() == ["hit", "hit", "false"]
    assert errors.iou.tolist() == [1, 0.667, 0]


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
def test_a_label_outside_the_area_of_interest_is_no_crowd(folder, tmp_path):
    aoi = saved(geopandas.GeoSeries([shapely.box(0, -50, 50, 0)]), tmp_path / "aoi.gpkg")
    labels = [label([0, 0, 10, 10]), label([20, 20, 200, 200])]
    predictions = [claim([25, 25, 10, 10], 0.9), claim([0, 0, 10, 10], 0.8)]
    assert score(folder, labels, predictions, aoi=aoi)["map"] == 50


def test_an_area_is_the_boxs_unless_stated(folder):
    assert score(folder, [label([0, 0, 50, 50], area=None)], [])["map_medium"] == 0
    for area in ("big", -1):
        with pytest.raises(DatasetError, match="annotation 1, has the area"):
            score(folder, [label([0, 0, 50, 50], area=area)], [])


def test_the_table_shows_every_figure(folder):
    score(folder, [label([0, 0, 10, 10])], [claim([0, 0, 10, 5], 0.9)])
    lines = run("eval", folder, "--detections", folder).stdout.splitlines()
    assert lines[0].split()[:4] == ["labels", "AP", "AP50", "AP75"]
    assert lines[2].split()[:5] == ["all", "1", "10.0", "100.0", "0.0"]
    assert lines[3] == "AP by size: small 10.0, medium -, large -"
    assert lines[6].startswith("Metric: COCO")
