"""One boat on a 100 x 50 px image, as each labelling tool saves it."""

import json
import math

import numpy as np
import shapely
from shapely.affinity import rotate

from tests.datasets.samples import IMAGE

CENTRE, ANGLE = [50, 25], 30
UPRIGHT_BOX = shapely.box(30, 20, 70, 30)
TURNED = rotate(UPRIGHT_BOX, ANGLE)  # clockwise, as rows run down
HULL = shapely.Polygon([(30, 20), (62, 20), (70, 25), (62, 30), (30, 30)])
CORNERS = np.array(rotate(UPRIGHT_BOX, ANGLE).exterior.coords[:4])
OUTLINE = np.array(rotate(HULL, ANGLE, origin=tuple(CENTRE)).exterior.coords[:5])
TOP_LEFT = rotate(shapely.Point(30, 20), ANGLE, origin=tuple(CENTRE))
SIZE = np.array([100, 50])
EDGES = {"xmin": 31, "ymin": 21, "xmax": 70, "ymax": 30}


def words(points):
    return " ".join(map(str, np.ravel(points)))


def voc(tag, values, name="boat", size=SIZE, more=""):
    inner = "".join(f"<{key}>{value}</{key}>" for key, value in values.items())
    return (
        f'<?xml version="1.0"?>\n<annotation verified="no"><filename>a.png</filename>'
        f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
        f"<object><name>{name}</name><{tag}>{inner}</{tag}>{more}</object></annotation>"
    )


def coco(**annotation):
    return json.dumps(
        {
            "categories": [{"id": 1, "name": "boat"}],
            "images": [{"id": 1, "file_name": "a.png", "width": 100, "height": 50, "coco_url": ""}],
            "annotations": [{"image_id": 1, "category_id": 1} | annotation],
        }
    )


def labelme(*shapes):
    rows = [{"label": "boat", "shape_type": k, "points": np.array(p).tolist()} for k, p in shapes]
    size = {"imageWidth": 100, "imageHeight": 50}
    return json.dumps({"version": "5.4.1", "shapes": rows, "imagePath": "..\\x\\a.png"} | size)


def cvat(shape):
    image = f'<image name="a.png" width="100" height="50"><tag label="sunny"/>{shape}</image>'
    return f"<annotations><version>1.1</version><meta/>{image}</annotations>"


def label_studio(value, image="/data/upload/3/0a1b2c3d-a.png"):
    result = {"id": "r", "original_width": 100, "original_height": 50, "value": value}
    return json.dumps([{"annotations": [{"result": [result]}], "data": {"image": image}}])


STUDIO_BOX = {
    "x": TOP_LEFT.x, "y": 2 * TOP_LEFT.y, "width": 40, "height": 20, "rotation": ANGLE,
    "rectanglelabels": ["boat"],
}  # fmt: skip
STUDIO_SIZE = {"original_width": 100, "original_height": 50}
CVAT_ROTATION = (
    f"<attributes><attribute><name>rotation</name><value>{ANGLE}</value></attribute></attributes>"
)
CVAT_POINTS = ";".join(f"{x},{y}" for x, y in OUTLINE)
NUMBERED = {f"{a}{n}": v for n, xy in enumerate(OUTLINE, 1) for a, v in zip("xy", xy, strict=True)}
ESRI = {
    "images/a.png": IMAGE,
    "esri_model_definition.emd": '{"Classes": [{"Value": 7, "Name": "boat"}]}',
    "esri_accumulated_stats.json": '{"Classes": [{"ClassValue": 7}]}',
    "map.txt": "images\\a.png  labels\\a.xml",
}

ROTATED = {
    "roLabelImg": {
        "a.png": IMAGE,
        "a.xml": voc(
            "robndbox", {"cx": 50, "cy": 25, "w": 40, "h": 10, "angle": math.radians(ANGLE)}
        ),
    },
    "labelme": {"a.png": IMAGE, "a.json": labelme(("polygon", OUTLINE))},
    "X-AnyLabeling": {"a.png": IMAGE, "a.json": labelme(("rotation", CORNERS))},
    "X-AnyLabeling DOTA": {"a.png": IMAGE, "labelTxt/a.txt": f"{words(CORNERS)} boat 0"},
    "MMRotate": {"images/a.png": IMAGE, "annfiles/a.txt": f"{words(CORNERS)} boat 0"},
    "CVAT box": {
        "images/a.png": IMAGE,
        "annotations.xml": cvat(
            f'<box label="boat" xtl="30" ytl="20" xbr="70" ybr="30" rotation="{ANGLE}"/>'
        ),
    },
    "CVAT ellipse": {
        "images/a.png": IMAGE,
        "annotations.xml": cvat(
            f'<ellipse label="boat" cx="50" cy="25" rx="20" ry="5" rotation="{ANGLE}"/>'
        ),
    },
    "CVAT polygon": {
        "images/a.png": IMAGE,
        "annotations.xml": cvat(f'<polygon label="boat" points="{CVAT_POINTS}"/>'),
    },
    "CVAT COCO": {
        "images/default/a.png": IMAGE,
        "annotations/instances_default.json": coco(
            bbox=[30, 20, 40, 10], segmentation=[], attributes={"rotation": ANGLE}
        ),
    },
    "CVAT VOC": {
        "JPEGImages/a.png": IMAGE,
        "Annotations/a.xml": voc("bndbox", EDGES | {"xmin": 30, "ymin": 20}, more=CVAT_ROTATION),
        "ImageSets/Main/default.txt": "a",
        "labelmap.txt": "# label:color_rgb:parts:actions",
    },
    "COCO outline": {
        "images/a.png": IMAGE,
        "result.json": coco(
            bbox=[*CORNERS.min(0), *np.ptp(CORNERS, axis=0)], segmentation=[list(OUTLINE.ravel())]
        ),
    },
    "Detectron2": {"a.png": IMAGE, "boats.json": coco(bbox=[50, 25, 40, 10, -ANGLE])},
    "Label Studio": {"images/a.png": IMAGE, "project-1.json": label_studio(STUDIO_BOX)},
    "Label Studio polygon": {
        "my photos/a.png": IMAGE,
        "project-1.json": label_studio(
            {"points": (100 * OUTLINE / SIZE).tolist(), "polygonlabels": ["boat"]},
            "/data/local-files/?d=my%20photos/a.png",
        ),
    },
    "Label Studio JSON-MIN": {
        "a.png": IMAGE,
        "min.json": json.dumps([{"image": "s3://b/a.png", "label": [STUDIO_BOX | STUDIO_SIZE]}]),
    },
    "Roboflow outline": {
        "valid/images/a_png.rf.01.png": IMAGE,
        "valid/labels/a_png.rf.01.txt": f"0 {words(OUTLINE / SIZE)}",
        "data.yaml": "train: ../train/images\nval: ../valid/images\nnc: 1\nnames: ['boat']",
        "README.roboflow.txt": "1 image",
    },
    "Roboflow VOC outline": {"valid/a.png": IMAGE, "valid/a.xml": voc("polygon", NUMBERED)},
    "DeepForest outline": {
        "a.png": IMAGE,
        "crowns.csv": f'geometry,label,image_path\n"{shapely.Polygon(OUTLINE).wkt}",boat,a.png',
    },
}
YOLO_LINE = "0 0.5 0.5 0.4 0.2\n"
CREATE_ML = {"label": "boat", "coordinates": {"x": 50, "y": 25, "width": 40, "height": 10}}
UPRIGHT = {
    "labelImg VOC": {"a.png": IMAGE, "a.xml": voc("bndbox", EDGES)},
    "labelImg YOLO": {"a.png": IMAGE, "a.txt": YOLO_LINE, "classes.txt": "boat\n"},
    "labelImg Create ML": {
        "a.png": IMAGE,
        "a.json": json.dumps([{"image": "a.png", "annotations": [CREATE_ML]}]),
    },
    "labelme": {"a.png": IMAGE, "a.json": labelme(("rectangle", [[70, 30], [30, 20]]))},
    "CVAT YOLO": {
        "obj_train_data/a.png": IMAGE,
        "obj_train_data/a.txt": YOLO_LINE,
        "obj.names": "boat",
        "train.txt": "data/obj_train_data/a.png",
    },
    "Label Studio YOLO": {
        "images/a.png": IMAGE,
        "labels/0a1b2c3d-a.txt": YOLO_LINE,
        "classes.txt": "boat",
        "notes.json": '{"categories": [{"id": 0, "name": "boat"}], "info": {}}',
    },
    "Roboflow Darknet": {
        "valid/a.png": IMAGE,
        "valid/a.txt": YOLO_LINE,
        "valid/_darknet.labels": "boat",
    },
    "Roboflow CSV": {
        "valid/a.png": IMAGE,
        "valid/_annotations.csv": "filename,width,height,class,xmin,ymin,xmax,ymax\n"
        "a.png,100,50,boat,30,20,70,30",
    },
    "RetinaNet CSV": {"a.png": IMAGE, "_annotations.csv": "a.png,30,20,70,30,boat"},
    "DeepForest": {
        "a.png": IMAGE,
        "trees.csv": "image_path,xmin,ymin,xmax,ymax,label\na.png,30,20,70,30,boat\na.png,0,0,0,0,",
    },
    "ArcGIS VOC": ESRI | {"labels/a.xml": voc("bndbox", EDGES, name=7)},
    "ArcGIS KITTI": ESRI | {"labels/a.txt": "  7  0.00 0 0  30.00 20.00 70.00 30.00 0 0 0 0 0 0 0"},
}
POINTS = {
    "labelme": {"a.png": IMAGE, "a.json": labelme(("point", [CENTRE]))},
    "CVAT": {"a.png": IMAGE, "annotations.xml": cvat('<points label="boat" points="50,25"/>')},
    "Label Studio": {
        "a.png": IMAGE,
        "tasks.json": label_studio({"x": 50, "y": 50, "width": 0.3, "keypointlabels": ["boat"]}),
    },
    "DeepForest": {"a.png": IMAGE, "trees.csv": "image_path,x,y,label\na.png,50,25,boat"},
}
