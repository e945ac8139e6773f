"""From label files that count pixels to labelled scenes: pairing with images, and fitting boxes."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

import numpy as np
import shapely

from aerofield.boxes import Floats
from aerofield.datasets.files import read_json, read_text, read_xml
from aerofield.datasets.formats import FORMATS, dota, kitti, labelme, voc, yolo
from aerofield.datasets.formats.base import Context, Format, ImageLabels
from aerofield.datasets.images import IMAGE_FOLDER, ImageIndex, metric_axes, read_header
from aerofield.datasets.layouts import LabelFiles, file_split
from aerofield.datasets.splits import UNSPLIT
from aerofield.datasets.validate import are_upright, is_corner_order_arbitrary, validate_labels
from aerofield.errors import DatasetError, option
from aerofield.labels import (
    CocoLabels,
    LabelledScene,
    Labels,
    Metric,
    are_points,
    bounds_of,
    upright_quads,
)
from aerofield.tiling.raster.photo import displayed_shape, displayed_to_stored, exif_orientation

ONE_IMAGE_A_FILE = (dota, kitti, yolo, voc, labelme)
NO_FILE_IF_EMPTY = (kitti, yolo)
"""In these formats an image with no label file has no objects. In the rest it is unlabelled."""


@dataclass
class Pairing:
    """Images, each with what the label files say of it."""

    records: dict[Path, list[ImageLabels]]
    orphans: list[ImageLabels]
    """Labels of images that are not there."""
    kind: Format


def pair_files(
    files: LabelFiles,
    context: Context,
    only: Sequence[Path] | None = None,
    is_data_set: bool = True,
) -> Pairing:
    """Read label files, and give each image its labels; or ``only`` some of the images.

    A data set is read in its preferred format, and any other only fills that one's gaps.
    """
    index = context.index
    by_kind = {kind: [file for file in files if files[file] is kind] for kind in FORMATS}
    if not (kinds := [kind for kind in FORMATS if by_kind[kind]]):
        raise not_understood(next(iter(files)))
    pairing, wanted = Pairing(defaultdict(list), [], kinds[0]), set(only or ())
    stems = ImageIndex(wanted, index.root)
    for kind in kinds:
        for file in by_kind[kind]:
            is_of_one_image = kind in ONE_IMAGE_A_FILE
            if is_of_one_image and only is not None and not stems.has_stem(file.stem):
                continue
            split = file_split(file, index) if is_data_set or is_of_one_image else UNSPLIT
            if kind is not kinds[0] and (is_data_set or is_of_one_image):
                image = index.find(file.stem, file, split)
                if image is None or image in pairing.records:
                    continue
            for record in kind.read(file, context):
                image = _find_image(record, index, split, is_of_one_image)
                if image is None:
                    pairing.orphans.append(record)
                elif only is None or image in wanted:
                    _add(
                        pairing.records[image], record, image, index, is_data_set or is_of_one_image
                    )
    return pairing


def _find_image(
    record: ImageLabels, index: ImageIndex, split: str, is_of_one_image: bool
) -> Path | None:
    stated, stem = PureWindowsPath(record.image.strip()), record.file.stem
    if not is_of_one_image:
        return index.find(record.image or stem, record.file, split)
    # Files are renamed together with their images, and the name inside stays as it was.
    names = [stated.name] if stated.stem == stem else [stem, stated.name]
    return next(filter(None, (index.find(name, record.file, split) for name in names)), None)


def _add(
    records: list[ImageLabels], new: ImageLabels, image: Path, index: ImageIndex, is_one_only: bool
) -> None:
    if not (records and is_one_only):
        records.append(new)
        return
    old_distance, new_distance = (index.distance(image, one.file) for one in (records[0], new))
    if old_distance == new_distance:
        raise DatasetError(
            f"{image} is labelled twice, in {records[0].file} and in {new.file}: remove one"
        )
    if new_distance < old_distance:
        records[0] = new


def add_unlabelled(
    pairing: Pairing, images: Sequence[Path], files: LabelFiles, context: Context
) -> None:
    """Settle what the images with no labels are: background, left out, or a mistake."""
    if not (bare := [image for image in images if image not in pairing.records]):
        return
    if unknown := [file for file, kind in files.items() if kind is None]:
        stems = {image.stem.lower() for image in bare}
        own = [file for file in unknown if file.stem.lower() in stems]
        if own or pairing.kind in NO_FILE_IF_EMPTY:
            raise not_understood((own or unknown)[0])
    if pairing.kind is dota:
        raise DatasetError(
            f"The label file of {bare[0]}, {bare[0].stem}.txt, is missing: "
            "add it, empty if the image holds no objects"
        )
    if pairing.kind in NO_FILE_IF_EMPTY:
        pairing.records |= {image: [ImageLabels(image)] for image in bare}
    fate = "count as empty" if pairing.kind in NO_FILE_IF_EMPTY else "are left out"
    context.notes[f"the images that no file labels {fate} ({len(bare):,})"] = None


def beside_labelled(images: Sequence[Path], pairing: Pairing) -> list[Path]:
    """Return the images that share a folder with a labelled one. Others may be any pictures."""

    def home(image: Path) -> Path:
        named = (folder for folder in image.parents[:3] if IMAGE_FOLDER.fullmatch(folder.name))
        return next(named, image.parent)

    homes = set(map(home, pairing.records))
    return [image for image in images if home(image) in homes]


def not_understood(file: Path) -> DatasetError:
    """Make the error for a file that seems to hold labels, unless parsing it raises a better."""
    parse = {".json": read_json, ".xml": read_xml, ".txt": read_text, ".csv": read_text}
    if file.suffix.lower() in parse:
        parse[file.suffix.lower()](file)
    if re.fullmatch(r"\.(geojson|shp|gpkg|csv)", file.suffix, re.I):
        remedy = f"name the scenes, and give it with {option('labels')}"
    else:
        remedy = "export them as DOTA, YOLO, PASCAL VOC or COCO"
    return DatasetError(
        f"{file} seems to hold labels, but not as any data set that aerofield reads: {remedy}; "
        "or move it away"
    )


def to_scenes(pairing: Pairing, context: Context) -> list[LabelledScene]:
    """Bring the labels to their images' stored pixels, and settle what holds for all of them."""
    records = [record for own in pairing.records.values() for record in own]
    corners = np.array([quad for record in records for quad in record.corners]).reshape(-1, 4, 2)
    is_points = bool(are_points(corners).sum() > len(corners) / 2)
    metrics = {record.metric for record in records}
    keeps_coco = metrics == {Metric.COCO} and len(records) == len(pairing.records) and not is_points
    scenes = [
        _to_scene(image, own, is_points, keeps_coco) for image, own in pairing.records.items()
    ]

    if not any(record.is_own for record in records) and is_corner_order_arbitrary(scenes):
        context.notes["their corner order gives no heading, so none is taught or scored"] = None
        scenes = [_without_headings(scene) for scene in scenes]
    all_upright = are_upright(scenes, on_map=False)
    if is_points:
        metric = Metric.DISTANCE
    elif keeps_coco:
        metric = Metric.COCO
    else:  # VOC's metric knows no angle
        is_voc = all_upright and metrics <= {Metric.VOC2007, Metric.VOC2010}
        metric = (metrics.pop() if len(metrics) == 1 else Metric.VOC2010) if is_voc else Metric.DOTA
    stated = (own[0].upright for own in pairing.records.values())
    return [
        replace(scene, metric=metric, upright=all_upright if upright is None else upright)
        for scene, upright in zip(scenes, stated, strict=True)
    ]


def _to_scene(
    image: Path, records: Sequence[ImageLabels], is_points: bool, keeps_coco: bool
) -> LabelledScene:
    source, first = read_header(image), records[0]
    orientation = exif_orientation(image)
    if orientation > 4 and first.size == source.shape[::-1] != source.shape:
        orientation = 1  # the tool showed it as it is stored
    size = displayed_shape(source.shape, orientation)[::-1]

    def stored(points: Floats) -> Floats:
        return displayed_to_stored(points, source.shape, orientation)

    labels = Labels.concat([_as_labels(record, size) for record in records])
    quads = np.repeat(labels.centres[:, None], 4, axis=1) if is_points else labels.quads
    labels = replace(labels, quads=stored(quads), has_heading=labels.has_heading & (not is_points))
    if keeps_coco:
        rows = np.array(first.coco_rows, float).reshape(-1, 6)
        bounds = bounds_of(stored(upright_quads(rows[:, :4])))
        labels = CocoLabels(
            **vars(labels), bounds=bounds, areas=rows[:, 4], is_crowd=rows[:, 5] > 0
        )
    scene = LabelledScene(
        image,
        labels,
        gsd=first.gsd,
        labelled_classes=first.labelled_classes,
        points=is_points,
        pixel_axes=metric_axes(source),
        unnamed=first.unnamed,
    )
    return validate_labels(scene, source.shape)


def _as_labels(record: ImageLabels, size: tuple[int, ...]) -> Labels:
    """In displayed pixels, with each outline's least rectangle."""
    labels = Labels.without_heading(record.corners, record.names, record.flags)
    scale = np.array(size if record.is_normalised else (1, 1))
    quads = labels.quads * scale
    for row, outline in record.outlines.items():
        points = np.reshape(outline, (-1, 2)) * scale
        with np.errstate(all="ignore"):
            rectangle = shapely.oriented_envelope(shapely.multipoints(points))
        # One with no area becomes a line or a point, and is counted as that.
        corners = shapely.get_coordinates(rectangle)[:4]
        quads[row] = np.repeat(corners, 4 // len(corners), axis=0)
    return replace(labels, quads=quads, has_heading=np.array(record.has_heading, bool))


def _without_headings(scene: LabelledScene) -> LabelledScene:
    return replace(
        scene, labels=replace(scene.labels, has_heading=np.zeros(len(scene.labels), bool))
    )
