"""What labelling tools save, each in its own layout, of one boat on a 100 x 50 px image."""

import json
import math

import cv2
import numpy as np
import pytest
import shapely
from PIL import Image

import aerofield
from aerofield.boxes import to_quads
from aerofield.datasets.formats.dota import label_text
from aerofield.datasets.read import read_dataset, read_labelled_scenes
from aerofield.errors import DatasetError
from aerofield.labels import Labels
from tests.datasets.exports import (
    ANGLE,
    CENTRE,
    POINTS,
    ROTATED,
    TURNED,
    UPRIGHT,
    UPRIGHT_BOX,
    cvat,
    label_studio,
    labelme,
    voc,
)
from tests.datasets.samples import IMAGE, YOLO, write_files
from tests.helpers import SHARED, needs_shared, refusal


def iou(quad, truth):
    polygon = shapely.Polygon(quad)
    return (polygon & truth).area / (polygon | truth).area


def only_scene(folder, files, is_shouted=False):
    if is_shouted:
        files = {name.upper(): text for name, text in files.items()}
    (scene,) = read_dataset(write_files(folder, files), "val")
    return scene


@pytest.mark.parametrize("is_shouted", [False, True])
@pytest.mark.parametrize("files", ROTATED.values(), ids=ROTATED)
def test_a_rotated_box_keeps_its_angle(tmp_path, files, is_shouted):
    scene = only_scene(tmp_path, files, is_shouted)
    assert (scene.labels.names.tolist(), scene.upright) == (["boat"], False)
    assert iou(scene.labels.quads[0], TURNED) > 0.999


@pytest.mark.parametrize("is_shouted", [False, True])
@pytest.mark.parametrize("files", UPRIGHT.values(), ids=UPRIGHT)
def test_an_upright_box_is_known_as_one(tmp_path, files, is_shouted):
    scene = only_scene(tmp_path, files, is_shouted)
    assert (scene.labels.names.tolist(), scene.upright) == (["boat"], True)
    assert iou(scene.labels.quads[0], UPRIGHT_BOX) > 0.999


@pytest.mark.parametrize("files", POINTS.values(), ids=POINTS)
def test_a_point_is_known_as_one(tmp_path, files):
    scene = only_scene(tmp_path, files)
    assert (scene.labels.names.tolist(), scene.points) == (["boat"], True)
    assert scene.labels.quads == pytest.approx(np.tile(CENTRE, (1, 4, 1)))


@pytest.mark.parametrize("files", ROTATED.values(), ids=ROTATED)
def test_label_files_may_lie_apart_from_their_scenes(tmp_path, files):
    images = {name: text for name, text in files.items() if text is IMAGE}
    write_files(tmp_path / "scenes", images)
    write_files(tmp_path / "export", {name: files[name] for name in files.keys() - images.keys()})
    (scene,) = read_labelled_scenes(tmp_path / "scenes", "val", tmp_path / "export")
    assert iou(scene.labels.quads[0], TURNED) > 0.999


def test_a_cvat_mask_gives_its_least_rectangle(tmp_path):
    mask = np.zeros((50, 100), np.uint8)
    cv2.fillPoly(mask, [np.rint(TURNED.exterior.coords).astype(np.int32)], 1)
    runs = np.diff(np.flatnonzero(np.diff(mask.ravel(), prepend=1, append=1)))
    shape = f'<mask label="boat" rle="{", ".join(map(str, runs))}" left="0" top="0" width="100"/>'
    scene = only_scene(tmp_path, {"a.png": IMAGE, "annotations.xml": cvat(shape)})
    rows, cols = np.nonzero(mask)
    truth = shapely.union_all(shapely.box(cols, rows, cols + 1, rows + 1)).oriented_envelope
    assert iou(scene.labels.quads[0], truth) > 0.999


def test_circles_lines_and_tags(tmp_path):
    shapes = [("circle", [CENTRE, [53, 29]]), ("line", [[0, 0], [9, 9]]), ("point", [CENTRE])]
    scene = only_scene(tmp_path, {"a.png": IMAGE, "a.json": labelme(*shapes)})
    assert iou(scene.labels.quads[0], shapely.box(45, 20, 55, 30)) == 1
    assert (len(scene.labels), scene.faults["invalid"]) == (1, 2)


def test_a_folder_may_mix_formats(tmp_path):
    """labelImg saves each image in whichever format was chosen at the time."""
    files = {"a.png": IMAGE, "b.png": IMAGE, "b.txt": YOLO} | UPRIGHT["labelImg VOC"]
    scenes = read_dataset(write_files(tmp_path, files), "val")
    assert {s.image.stem: s.labels.names.tolist() for s in scenes} == {
        "a": ["boat"],
        "b": ["0", "1"],
    }


def test_an_image_that_nobody_labelled_is_no_background(tmp_path, caplog):
    tasks = json.loads(label_studio({"x": 50, "y": 50, "keypointlabels": ["boat"]}))
    skipped = {"data": {"image": "b.png"}, "annotations": [{"was_cancelled": True, "result": []}]}
    files = {"a.png": IMAGE, "b.png": IMAGE, "tasks.json": json.dumps([*tasks, skipped])}
    assert only_scene(tmp_path / "studio", files).image.stem == "a"
    assert only_scene(tmp_path / "me", ROTATED["labelme"] | {"b.png": IMAGE}).image.stem == "a"
    assert "left out (1)" in caplog.text


VIA = '{"a.png1": {"filename": "a.png", "regions": []}}'
NOT_UNDERSTOOD = {
    "VIA": ({"via.json": VIA}, "via.json seems to hold labels"),
    "Supervisely": ({"ann/a.png.json": '{"objects": []}'}, "a.png.json seems"),
    "VisDrone": ({"a.txt": "684,8,273,116,0,0,0,0"}, "a.txt seems"),
    "masks": ({"labels/boat/a.png": IMAGE}, "a.png seems"),
    "on the map": ({"a.geojson": '{"type": "FeatureCollection"}'}, "--labels"),
    "beside YOLO": ({"b.png": IMAGE, "b.txt": YOLO, "a.json": VIA}, "a.json seems"),
    "spoilt": ({"a.json": labelme()[:-1]}, "a.json, line 1"),
    "a cuboid": ({"annotations.xml": cvat('<cuboid label="boat"/>')}, "is a cuboid"),
    "a video": ({"annotations.xml": "<annotations><track/></annotations>"}, "CVAT for images"),
    "a brush": ({"tasks.json": label_studio({"rle": [0], "brushlabels": ["boat"]})}, "not read"),
    "twice": ({"x.xml": cvat(""), "y.xml": cvat("")}, "labelled twice"),
}


@pytest.mark.parametrize(("files", "words"), NOT_UNDERSTOOD.values(), ids=NOT_UNDERSTOOD)
def test_labels_that_are_not_understood_never_become_background(tmp_path, files, words):
    folder = write_files(tmp_path / "set", {"a.png": IMAGE} | files)
    assert words in refusal("tile", folder, "-o", tmp_path / "patches")


DISPLAYED_TO_STORED = {
    1: None, 2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE", 6: "ROTATE_90", 7: "TRANSVERSE", 8: "ROTATE_270",
}  # fmt: skip


def write_photo(path, orientation):
    """A photo that is displayed with the upright boat in white. Return the boat's stored box."""
    photo, exif = Image.new("L", (100, 50)), Image.Exif()
    photo.paste(255, (10, 5, 50, 15))
    if turn := DISPLAYED_TO_STORED[orientation]:
        photo = photo.transpose(Image.Transpose[turn])
    exif[0x0112] = orientation
    photo.save(path, exif=exif)
    return photo.getbbox()


@pytest.mark.parametrize("orientation", DISPLAYED_TO_STORED)
@pytest.mark.parametrize(
    "files",
    [{"a.txt": "0 .3 .2 .4 .2"}, {"a.json": labelme(("rectangle", [[10, 5], [50, 15]]))}],
    ids=["yolo", "labelme"],
)
def test_labels_land_on_a_photo_as_it_was_displayed(tmp_path, orientation, files):
    stored = write_photo(tmp_path / "a.jpg", orientation)
    assert iou(only_scene(tmp_path, files).labels.quads[0], shapely.box(*stored)) > 0.999


def test_a_tool_that_states_the_stored_size_did_not_turn_the_photo(tmp_path):
    left, top, right, bottom = stored = write_photo(tmp_path / "a.jpg", 6)
    edges = {"xmin": left + 1, "ymin": top + 1, "xmax": right, "ymax": bottom}
    scene = only_scene(tmp_path, {"a.xml": voc("bndbox", edges, size=(50, 100))})
    assert iou(scene.labels.quads[0], shapely.box(*stored)) == 1


def as_dota(quads, name):
    labels = Labels.without_heading(quads, [name] * len(quads), [0] * len(quads))
    return {"images/a.png": IMAGE, "labelTxt/a.txt": label_text(labels, None)}


def restarted(quads, firsts):
    return np.array([np.roll(quad, -n, axis=0) for quad, n in zip(quads, firsts, strict=True)])


ANGLES = np.random.default_rng(0).uniform(0, 2 * math.pi, 60)
EVERY_WAY = to_quads(np.array([[*CENTRE, 20, 8, angle] for angle in ANGLES]))
IN_A_ROW = to_quads(np.array([[10 + 4 * n, 25, 8, 8, math.radians(ANGLE)] for n in range(20)]))
CORNER_ORDERS = {
    "fronts": (EVERY_WAY, "plane", True),
    "fronts in a row": (IN_A_ROW, "plane", True),
    "top left": (restarted(EVERY_WAY, EVERY_WAY.sum(2).argmin(1)), "plane", False),
    "top left in a row": (restarted(IN_A_ROW, IN_A_ROW.sum(2).argmin(1)), "plane", False),
    "lowest": (restarted(EVERY_WAY, EVERY_WAY[..., 1].argmax(1)), "plane", False),
    "half a turn": (restarted(EVERY_WAY, 2 * (math.pi < ANGLES)), "plane", False),
    "anywhere": (restarted(EVERY_WAY, np.arange(60) % 4), "ship", False),
}


@pytest.mark.parametrize(
    ("quads", "name", "has_heading"), CORNER_ORDERS.values(), ids=CORNER_ORDERS
)
def test_a_corner_order_with_no_heading_is_noticed(tmp_path, caplog, quads, name, has_heading):
    scene = only_scene(tmp_path, as_dota(quads, name))
    assert set(scene.labels.has_heading) == {has_heading}
    assert ("corner order" in caplog.text) != has_heading


def test_patches_keep_headings_that_all_point_up(tmp_path):
    quads, name, _ = CORNER_ORDERS["top left in a row"]
    facts = {"patches.json": '{"upright": false, "classes_without_heading": []}'}
    assert only_scene(tmp_path, as_dota(quads, name) | facts).labels.has_heading.all()


@needs_shared
@pytest.mark.parametrize("split", ["train", "val"])
def test_dotas_own_corner_order_is_a_heading(split):
    labels = Labels.concat([scene.labels for scene in read_dataset(SHARED / "dota-mini", split)])
    assert labels.has_heading[labels.flags == 0].mean() > 0.99


def test_points_cannot_be_cut_into_patches(tmp_path):
    with pytest.raises(DatasetError, match="these labels are points"):
        aerofield.tile(write_files(tmp_path / "set", POINTS["CVAT"]), tmp_path / "patches")


def test_cocos_metric_takes_the_stated_box_of_an_outline(tmp_path):
    bounds = " ".join(map(str, np.ravel(TURNED.envelope.exterior.coords[:4])))
    files = ROTATED["COCO outline"] | {"found/Task1_boat.txt": f"a 0.9 {bounds}"}
    scores = aerofield.evaluate(write_files(tmp_path, files), detections=tmp_path / "found")
    assert (scores["metric"], scores["map"]) == ("COCO", 100)


def test_a_set_may_be_all_background(tmp_path):
    assert len(only_scene(tmp_path, {"images/a.png": IMAGE, "labels/a.txt": ""}).labels) == 0


def test_images_may_lie_in_the_folder_of_their_labels(tmp_path):
    files = {f"annotations/{name}": text for name, text in ROTATED["labelme"].items()}
    assert len(only_scene(tmp_path, files).labels) == 1
