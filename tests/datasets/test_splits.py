"""Validation never sees a training image because of a guess."""

import pytest

from aerofield.datasets.read import find_splits, read_dataset
from aerofield.errors import DatasetError
from tests.datasets.exports import coco, cvat
from tests.datasets.samples import COCO, IMAGE, VOC, YOLO, write_files

ROBOFLOW = "train: ../train/images\nval: ../valid/images\nnc: 2"


def yolo(*paths):
    """Each path has a {} where ``images`` or ``labels`` goes."""
    images = {f"{path.format('images')}.png": IMAGE for path in paths}
    return images | {f"{path.format('labels')}.txt": YOLO for path in paths}


def images_of(folder, split):
    return [scene.image.relative_to(folder).as_posix() for scene in read_dataset(folder, split)]


SPLIT = {
    "another letter case": (
        yolo("Train/{}/a", "VALID/{}/a"), "Train/images/a.png", "VALID/images/a.png",
    ),
    "a yaml in another case": (
        yolo("{}/Train/a", "{}/Val/a") | {"data.yaml": "Train: images/train\nVAL: images/val"},
        "images/Train/a.png", "images/Val/a.png",
    ),
    "moved": (
        yolo("train/{}/a", "val/{}/a")
        | {"data.yaml": "train: /content/set/train/images\nval: C:\\set\\val\\images\nnc: 2"},
        "train/images/a.png", "val/images/a.png",
    ),
    "names of its own": (
        yolo("north/{}/a", "south/{}/a") | {"set.yml": "train: north\nval: [south]\nnc: 2"},
        "north/images/a.png", "south/images/a.png",
    ),
    "val inside train": (
        yolo("{}/a", "{}/val/b") | {"data.yaml": "train: images\nval: images/val"},
        "images/a.png", "images/val/b.png",
    ),
    "trainval": (
        {"a.png": IMAGE, "b.png": IMAGE, "a.xml": VOC, "b.xml": VOC}
        | {"ImageSets/main/TrainVal.txt": "a\nb", "ImageSets/main/Val.TXT": "b"},
        "a.png", "b.png",
    ),
    "only the images are split": (
        {"images/train/a.png": IMAGE, "images/val/b.png": IMAGE}
        | {"labels/a.txt": YOLO, "labels/b.txt": YOLO},
        "images/train/a.png", "images/val/b.png",
    ),
    "CVAT's subsets": (
        {
            "images/Train/a.png": IMAGE,
            "images/Validation/a.png": IMAGE,
            "annotations.xml": cvat("").replace(
                "<image", '<image name="a.png" subset="Train"/><image subset="Validation"'
            ),
        },
        "images/Train/a.png", "images/Validation/a.png",
    ),
    "COCO, with names that repeat": (
        {"Train/a.png": IMAGE, "Val/a.png": IMAGE}
        | {"annotations/Train.json": COCO, "annotations/Val.json": COCO},
        "Train/a.png", "Val/a.png",
    ),
}  # fmt: skip


@pytest.mark.parametrize(("files", "train", "val"), SPLIT.values(), ids=SPLIT)
def test_the_splits_stay_apart(tmp_path, files, train, val):
    assert find_splits(write_files(tmp_path, files)) == ["train", "val"]
    assert (images_of(tmp_path, "train"), images_of(tmp_path, "val")) == ([train], [val])


REFUSED = {
    "wrong folders": (
        yolo("{}/a") | {"data.yaml": "train: train/images\nval: valid/images"}, "not there",
    ),
    "wrong folders that name no split": (
        yolo("{}/a") | {"data.yaml": "train: north/images\nval: south/images"}, "only .* is there",
    ),
    "a list of images that are gone": (
        yolo("{}/train/a") | {"val.txt": "images/val/a.png"}, "line 1",
    ),
    "COCO's val images are gone": (
        {"train/a.png": IMAGE, "train.json": COCO, "val.json": coco(bbox=[1, 1, 5, 5])},
        "no such image",
    ),
    "only train and test": (yolo("train/{}/a", "test/{}/b"), "no val split"),
}  # fmt: skip


@pytest.mark.parametrize(("files", "words"), REFUSED.values(), ids=REFUSED)
def test_a_missing_val_is_never_filled_from_train(tmp_path, files, words):
    with pytest.raises(DatasetError, match=words):
        read_dataset(write_files(tmp_path, files), "val")


def test_roboflows_paths_do_not_reach_a_neighbour(tmp_path):
    write_files(tmp_path, yolo("train/{}/other", "valid/{}/other"))
    folder = write_files(tmp_path / "set", yolo("train/{}/a") | {"data.yaml": ROBOFLOW})
    assert (find_splits(folder), images_of(folder, "train")) == (["train"], ["train/images/a.png"])
    with pytest.raises(DatasetError, match="valid/images, which is not there"):
        read_dataset(folder, "val")


def test_a_yaml_may_lie_apart_from_its_data(tmp_path):
    config = "path: ../data\ntrain: images/train\nval: images/val\nnames: [boat, hut]"
    files = yolo("data/{}/train/a", "data/{}/val/a") | {"cfg/boats.yaml": config}
    (scene,) = read_dataset(write_files(tmp_path, files) / "cfg/boats.yaml", "val")
    assert scene.image == tmp_path / "data/images/val/a.png"
    assert scene.labels.names.tolist() == ["boat", "hut"]


def test_one_folder_for_both_splits_is_read_and_said(tmp_path, caplog):
    write_files(tmp_path, yolo("{}/a") | {"data.yaml": "train: images\nval: images"})
    assert images_of(tmp_path, "train") == images_of(tmp_path, "val") == ["images/a.png"]
    assert "same images as train" in caplog.text


def test_only_images_among_the_labelled_ones_are_background(tmp_path):
    others = {"images/empty/b.png": IMAGE, "runs/detect/results.png": IMAGE}
    write_files(tmp_path, yolo("{}/a") | others)
    assert images_of(tmp_path, "train") == ["images/a.png", "images/empty/b.png"]
