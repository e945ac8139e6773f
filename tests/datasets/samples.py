"""The same two objects on a 100 x 50 px image, in every format."""

import json

import geopandas
import numpy as np
import shapely

from aerofield.geo.georeference import apply
from tests.helpers import CRS, noise, utm, write_raster

QUADS = np.array(
    [[[10, 10], [30, 10], [30, 20], [10, 20]], [[50, 20], [60, 20], [60, 45], [50, 45]]]
)
NAMES = ["ship", "Båt hus"]
DOTA = "10 10 30 10 30 20 10 20 ship 0\n50 20 60 20 60 45 50 45 Båt%20hus 0\n"
YOLO_OBB = "0 .1 .2 .3 .2 .3 .4 .1 .4\n1 .5 .4 .6 .4 .6 .9 .5 .9\n"
YOLO = "0 .2 .3 .2 .2\n1 .55 .65 .1 .5\n"
YAML = "names:\n  0: ship\n  1: Båt hus\n"
VOC = """<annotation><filename>a.png</filename>
<object><name>ship</name><difficult>0</difficult>
  <part><name>mast</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></part>
  <bndbox><xmin>11</xmin><ymin>11</ymin><xmax>30</xmax><ymax>20</ymax></bndbox></object>
<object><name>Båt hus</name>
  <bndbox><xmin>51</xmin><ymin>21</ymin><xmax>60</xmax><ymax>45</ymax></bndbox></object>
</annotation>"""
COCO = json.dumps(
    {
        "images": [{"id": 7, "file_name": "a.png"}],
        "categories": [{"id": 1, "name": "ship"}, {"id": 5, "name": "Båt hus"}],
        "annotations": [
            {"image_id": 7, "category_id": 1, "bbox": [10, 10, 20, 10], "iscrowd": 0},
            {"image_id": 7, "category_id": 5, "bbox": [50, 20, 10, 25]},
        ],
    }
)
IMAGE = None


def write_files(folder, files):
    for name, text in files.items():
        if text is IMAGE:
            write_raster(folder / name, noise(50, 100), crs=None, driver="PNG")
        else:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, "utf-8", newline="")
    return folder


def on_map(quads, crs=CRS, **columns):
    """Quads in the pixels of a raster that ``write_raster`` placed, as a layer."""
    quads = np.asarray(quads, float)
    corners = apply(utm(), quads) if crs else quads * [1, -1]
    return geopandas.GeoDataFrame(columns, geometry=shapely.polygons(corners), crs=crs)


def saved(frame, path, **options):
    frame.to_file(path, **options)
    return path
