"""COCO's JSON, also as CVAT, Label Studio and Roboflow write it."""

import re
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

from aerofield.datasets.files import finite_numbers, malformed, read_json
from aerofield.datasets.formats.base import Context, ImageLabels, stated_size
from aerofield.labels import Flag, Metric

SUFFIX = ".json"
OTHER_TASKS = ("captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_")
"""COCO's download holds these files beside those of objects."""
LIST = re.compile(r'"(images|annotations|categories)"\s*:\s*\[')
KEY = re.compile(r'"(file_name|image_id|category_id|categories)"\s*:')


def recognises(head: str) -> bool:
    """Say whether a file is an object with COCO's keys."""
    return head.startswith("{") and bool(LIST.search(head) and KEY.search(head))


def read(file: Path, context: Context) -> Iterable[ImageLabels]:
    """Read a file of many images."""
    content = read_json(file)
    with malformed(
        f"{file} is not a COCO file: it needs images (id, file_name), "
        "categories (id, name) and annotations"
    ):
        classes = {str(kind["id"]): kind["name"] for kind in content["categories"]}
        # COCO's metric ranks equal scores in the order of the images' ids.
        listed = sorted(content["images"], key=lambda i: (isinstance(i["id"], str), i["id"]))
        images = {str(image["id"]): _image(file, image) for image in listed}
        annotations = list(content["annotations"])
        # In COCO's own photographs, which are taken from the side, an outline has no angle.
        reads_outlines = not any("cocodataset" in str(image.get("coco_url")) for image in listed)
    is_rotated = False
    for number, annotation in enumerate(annotations, start=1):
        where = f"{file}, annotation {number},"
        with malformed(
            f"{where} is not a COCO label: give it a bbox "
            "[x, y, width, height], and an image_id and a category_id that the file lists"
        ):
            found = images[str(annotation["image_id"])]
            name = classes[str(annotation["category_id"])]
            is_rotated |= _add_object(found, name, annotation, reads_outlines, where)
    if is_rotated:  # COCO's metric knows no angle
        for found in images.values():
            found.metric = Metric.DOTA
    return images.values()


def _image(file: Path, image: dict[str, Any]) -> ImageLabels:
    size = stated_size(image.get("width"), image.get("height"))
    return ImageLabels(file, str(image["file_name"]), size, metric=Metric.COCO)


def _add_object(
    found: ImageLabels, name: object, annotation: dict[str, Any], reads_outlines: bool, where: str
) -> bool:
    """Return whether it states an angle."""
    is_crowd = int(annotation.get("iscrowd") or 0)
    # A crowd is neither one object nor background, which is what this flag means.
    flag = Flag.CUT if is_crowd else Flag.ORDINARY
    box = finite_numbers(annotation["bbox"])
    if len(box) == 5:  # Detectron2's rotated box: from the centre, in degrees anticlockwise
        found.add_centred(name, box[:4], -box[4], flag)
        return True
    x, y, width, height = box
    bounds, rings = [x, y, x + width, y + height], annotation.get("segmentation", [])
    degrees = float((annotation.get("attributes") or annotation).get("rotation") or 0)  # CVAT
    outline = list(chain(*rings)) if _are_rings(rings) and reads_outlines else []
    if outline and not is_crowd:
        found.add_outline(name, outline, flag)
    else:
        found.add_box(name, bounds, degrees, flag)
    stated = annotation.get("area")
    with malformed(f"{where} has the area {str(stated)[:20]}: give square pixels, or leave it out"):
        area = abs(width * height) if stated in (None, "") else finite_numbers([stated])[0]
        if area < 0:
            raise ValueError(area)
    found.coco_rows.append([*bounds, area, bool(is_crowd)])
    return bool(degrees % 360)


def _are_rings(segmentation: object) -> bool:
    """It may also be a run-length mask, whose box then serves."""
    return isinstance(segmentation, list) and all(
        isinstance(ring, list) and len(ring) >= 6 for ring in segmentation
    )
