import numpy as np
import pytest

from aerofield.datasets.read import find_splits, read_dataset
from aerofield.datasets.validate import count_faults
from aerofield.errors import DatasetError
from tests.datasets.samples import (
    COCO,
    DOTA,
    IMAGE,
    NAMES,
    QUADS,
    VOC,
    YAML,
    YOLO,
    YOLO_OBB,
    write_files,
)
from tests.helpers import SHARED, needs_shared

OTHER = "0 0 5 0 5 5 0 5 plane 0\n"
LAYOUTS = {
    "dota": {"images/a.png": IMAGE, "labelTxt/a.txt": DOTA},
    "dota 1.0": {
        "val/images/part1/images/a.png": IMAGE,
        "val/labelTxt-v1.0/labelTxt/a.txt": DOTA,
        "val/labelTxt-v1.0/Val_Task2_gt/valset_reclabelTxt/a.txt": OTHER,
        "train/images/b.png": IMAGE,
        "train/labelTxt-v1.0/b.txt": OTHER,
    },
    "dota 1.5 beside 1.0": {
        "DOTA/val/images/a.png": IMAGE,
        "DOTA/val/labelTxt-v1.0/a.txt": OTHER,
        "DOTA/val/labelTxt-v1.5/DOTA-v1.5_val/a.txt": DOTA,
        "DOTA/val/labelTxt-v1.5/DOTA-v1.5_val_hbb/a.txt": OTHER,
    },
    "dota 2.0": {"Images/part2/a.PNG": IMAGE, "labeltxt-v2.0/DOTA-v2.0_val/A.TXT": DOTA},
    "yolo-obb": {
        "data.yaml": f"path: ../gone\ntrain: images/train\nval: images/val\ntest:\n{YAML}",
        "images/train/b.png": IMAGE,
        "images/val/a.png": IMAGE,
        "labels/val/A.TXT": YOLO_OBB,
    },
    "yolo-obb by split": {
        "data.yaml": "train: ../train/images\nval: ../valid/images\nnames: [ship, Båt hus]",
        "train/images/b.png": IMAGE,
        "valid/images/a.png": IMAGE,
        "valid/labels/a.txt": YOLO_OBB,
    },
    "yolo-obb listed": {
        "set.yml": f"val: val.txt\n{YAML}",
        "val.txt": "C:\\gone\\images\\a.png\r\n",
        "images/a.png": IMAGE,
        "images/b.png": IMAGE,
        "labels/a.txt": YOLO_OBB,
    },
    "upright yolo": {"classes.txt": "ship\nBåt hus", "images/a.png": IMAGE, "labels/a.txt": YOLO},
    "upright voc": {
        "VOCdevkit/VOC2012/JPEGImages/a.png": IMAGE,
        "VOCdevkit/VOC2012/Annotations/a.xml": VOC,
        "VOCdevkit/VOC2012/Annotations/b.xml": VOC,
        "VOCdevkit/VOC2012/ImageSets/Main/val.txt": "a\n",
        "VOCdevkit/VOC2012/ImageSets/Main/trainval.txt": "a\nb\n",
    },
    "upright voc, loose": {"a.png": IMAGE, "a.xml": VOC, "meta.xml": "<metadata/>"},
    "upright coco": {
        "val2017/a.png": IMAGE,
        "annotations/instances_val2017.json": COCO,
        "annotations/instances_train2017.json": "",
        "annotations/captions_val2017.json": "",
    },
    "upright coco, loose": {
        "valid/a.png": IMAGE,
        "valid/_annotations.coco.json": COCO,
        "train/_annotations.coco.json": "",
    },
}


def resaved(name, text):
    """As Notepad leaves it."""
    if text is IMAGE or not text:
        return text
    if name.lower().endswith("a.txt"):
        text = text.replace(" ", "\t").replace("ship", "SHIP")
    return "\ufeff" + text.replace("\n", " \r\n\r\n")


@pytest.mark.parametrize("is_resaved", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_reads_the_same(tmp_path, layout, is_resaved):
    files = {n: resaved(n, text) if is_resaved else text for n, text in LAYOUTS[layout].items()}
    (scene,) = read_dataset(write_files(tmp_path, files), "val")
    assert scene.image.stem == "a"
    assert scene.labels.quads == pytest.approx(QUADS)
    assert (scene.labels.names.tolist(), scene.labels.flags.tolist()) == (NAMES, [0, 0])
    assert scene.labels.has_heading.tolist() == [layout.startswith("dota")] * 2
    assert scene.upright != layout.startswith("dota")


def dota(folder, text):
    return read_dataset(write_files(folder, {"images/a.png": IMAGE, "labelTxt/a.txt": text}), "val")


@pytest.mark.parametrize(
    "text",
    [
        "imagesource:GoogleEarth\ngsd:null\n{} small-vehicle 0\n",
        "GSD : None\r{} Small_Vehicle",
        " {}, small-vehicle, 0.0 ",
    ],
)
def test_dota_lines_as_people_write_them(tmp_path, text):
    (scene,) = dota(tmp_path, text.format("10 10 30 10 30 20 10 20"))
    assert (scene.labels.names.tolist(), scene.gsd) == (["small-vehicle"], None)
    assert np.array_equal(scene.labels.quads, QUADS[:1])


def test_unusable_labels_are_counted_and_reported(tmp_path, caplog):
    lines = [
        "30 10 10 10 10 20 30 20 anticlockwise 0",
        "10 10 30 10 30 20 10 20 outline 3",
        "10 10 30 10 10 20 30 20 crossed 0",
        "10 10 20 10 30 10 40 10 flat 0",
        "110 10 130 10 130 20 110 20 outside 0",
    ]
    (scene,) = scenes = dota(tmp_path, "\n".join(lines))
    assert scene.labels.names.tolist() == ["anticlockwise", "outline", "crossed"]
    assert scene.labels.has_heading.tolist() == [True, False, False]
    assert np.array_equal(scene.labels.quads[2], QUADS[0])
    assert [cause for cause, n in count_faults(scenes).items() if n == 1] == [
        "invalid", "off_scene", "repaired",
    ]  # fmt: skip
    (line,) = caplog.messages
    assert "1 invalid (no area), 1 off-scene; repaired 1" in line


MISTAKES = [
    ("dota", "labelTxt/a.txt", "gsd:0.3\n1 2 3 ship 0", r"a\.txt, line 2"),
    ("dota", "labelTxt/a.txt", "\n0 0 5 0 5 5 0 5", r"a\.txt, line 2"),
    ("dota", "labelTxt/a.txt", "0 0 5 0 5 5 0 5 ship x", r"a\.txt, line 1"),
    ("dota", "labelTxt/a.txt", "nan " * 8 + "ship 0", r"a\.txt, line 1"),
    ("dota", "images/b.png", IMAGE, r"b\.txt, is missing"),
    ("dota", "images/a.tif", IMAGE, "same name"),
    ("upright yolo", "labels/a.txt", f"{YOLO}0 .1 .2", r"a\.txt, line 3"),
    ("upright yolo", "labels/a.txt", "2 .2 .3 .2 .2", "line 1, has class 2"),
    ("upright yolo", "labels/a.txt", "0 20 15 20 10", "in pixels"),
    ("yolo-obb", "data.yaml", "val: images/val\nnames:\n\t0: a", r"data\.yaml, line 3"),
    ("yolo-obb", "data.yaml", "val: images/val\nnames: ship", "lists no classes"),
    ("yolo-obb", "data.yaml", f"val: gone\n{YAML}", "names gone"),
    ("yolo-obb", "data.yaml", f"val: images/train\n{YAML}", "has a label file"),
    ("upright voc, loose", "a.xml", VOC.replace("</name>", "", 1), r"a\.xml.*line 4"),
    ("upright voc, loose", "a.xml", VOC.replace("51", "x"), r"a\.xml, object 2"),
    ("upright coco, loose", "valid/_annotations.coco.json", "{\n,", r"json, line 2"),
    (
        "upright coco, loose",
        "valid/_annotations.coco.json",
        '{"categories": []}',
        "not a COCO file",
    ),
    ("upright coco, loose", "valid/_annotations.coco.json", COCO.replace("25", '""'), "ation 2"),
    (
        "upright coco, loose",
        "valid/_annotations.coco.json",
        COCO.replace("a.png", "b.png"),
        "b.png",
    ),
]


@pytest.mark.parametrize(("layout", "file", "text", "words"), MISTAKES, ids=range(len(MISTAKES)))
def test_a_mistake_is_named(tmp_path, layout, file, text, words):
    with pytest.raises(DatasetError, match=words):
        read_dataset(write_files(tmp_path, LAYOUTS[layout] | {file: text}), "val")


def test_difficult_objects_and_crowds_are_flagged(tmp_path):
    voc = {"a.png": IMAGE, "a.xml": VOC.replace(">0<", ">1<")}
    coco = {"a.png": IMAGE, "coco.json": COCO.replace('"iscrowd": 0', '"iscrowd": 1')}
    for name, files, flag in (("voc", voc, 1), ("coco", coco, 2)):
        (scene,) = read_dataset(write_files(tmp_path / name, files), "val")
        assert scene.labels.flags.tolist() == [flag, 0]


def test_the_only_split_stands_in_and_says_so(tmp_path, caplog):
    write_files(tmp_path / "val", LAYOUTS["dota"])
    assert len(read_dataset(tmp_path, "train")) == 1
    assert "no train split" in caplog.text


def test_scenes_with_metadata_are_no_data_set(tmp_path):
    write_files(tmp_path, {"a.png": IMAGE, "a.json": "{}", "a.xml": "<isd/>"})
    assert find_splits(tmp_path) == []
    with pytest.raises(DatasetError, match="not a data set"):
        read_dataset(tmp_path, "val")


@needs_shared
@pytest.mark.parametrize(("name", "scenes", "objects"), [("voc", 16, 37), ("coco", 12, 141)])
def test_real_samples(name, scenes, objects):
    found = read_dataset(SHARED / f"{name}-mini", "val")
    assert (len(found), sum(len(scene.labels) for scene in found)) == (scenes, objects)
