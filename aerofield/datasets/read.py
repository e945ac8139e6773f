"""The one way in to labelled scenes: data sets' folders, or scenes with labels of their own."""

import logging
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from geopandas import GeoDataFrame, GeoSeries

from aerofield.class_names import unify_class_names
from aerofield.datasets.columns import UNNAMED_CLASS
from aerofield.datasets.files import read_head, read_text
from aerofield.datasets.formats import identify, table
from aerofield.datasets.formats.base import Context
from aerofield.datasets.images import IMAGE_SUFFIXES, ImageIndex, find_images, read_header
from aerofield.datasets.inputs import Data, LabelSource, as_names, label_paths
from aerofield.datasets.layouts import LabelFiles, Layout, Part, find_layout, identify_files
from aerofield.datasets.pixels import (
    Pairing,
    add_unlabelled,
    beside_labelled,
    not_understood,
    pair_files,
    to_scenes,
)
from aerofield.datasets.splits import UNSPLIT
from aerofield.datasets.validate import report_faults
from aerofield.datasets.vector import Layer, locate_table, read_vector_labels
from aerofield.errors import DatasetError, OptionError, option
from aerofield.folders import walk_files
from aerofield.geo.vector_io import read_objects
from aerofield.labels import LabelledScene
from aerofield.tiling.raster.source import Source

VECTOR_SUFFIXES = {".gpkg", ".geojson", ".shp", ".fgb", ".parquet", ".kml", ".kmz", ".gml", ".gpx"}

log = logging.getLogger(__name__)


def read_labelled_scenes(
    data: Data,
    split: str,
    labels: "LabelSource | None" = None,
    class_column: str | None = None,
    heading_column: str | None = None,
) -> list[LabelledScene]:
    """Read scenes with their ground truth, in each scene's own pixels.

    Args:
        data: Data sets' folders; or, with ``labels``, scenes.
        split: Which part of a data set to read: ``train`` or ``val``.
        labels: Vector files, CSVs or a labelling tool's files; folders of them; or a GeoDataFrame.
        class_column: The column of ``labels`` with the class, if it has no usual name.
        heading_column: Its column of degrees clockwise from true north.
    """
    if labels is not None:
        return _read_with_labels(as_names(data), labels, class_column, heading_column)
    if class_column or heading_column:
        raise OptionError(
            f"{option('class_column')} and {option('heading_column')} describe "
            f"{option('labels')}: give that too"
        )
    scenes = [scene for name in as_names(data) for scene in read_dataset(Path(name), split)]
    if len({scene.points for scene in scenes}) > 1:
        raise DatasetError("Some of these data sets hold points and some boxes: give one kind")
    return unify_class_names(scenes)


def read_dataset(folder: Path, split: str) -> list[LabelledScene]:
    """Read the scenes of ``split`` (``train`` or ``val``); all of them, if the set is not split.

    An image that both splits hold is left out of ``train``.
    """
    if not folder.exists():
        raise DatasetError(f"There is no {folder}: check the path")
    layout = find_layout(folder)
    if not layout.parts:
        raise DatasetError(
            f"{folder} is not a data set: give an unpacked folder of images and label files "
            f"(DOTA, YOLO, PASCAL VOC, COCO, labelme...), or scenes with {option('labels')}"
        )
    part, context = _choose_part(layout, split, folder), Context(layout.index, layout.config)
    pairing = _pair_part(part, layout, context)
    val, train = layout.parts.get("val"), layout.parts.get("train")
    if val and val is not part and not val.is_absent:
        held_out = _pair_part(val, layout, Context(layout.index, layout.config)).records
        if kept := {image: own for image, own in pairing.records.items() if image not in held_out}:
            if shared := len(pairing.records) - len(kept):
                context.notes[f"the images that val holds too are left out ({shared:,})"] = None
            pairing.records = kept
    elif val is part and train and train.is_listed and _same_images(train, part):
        context.notes["val has the same images as train, so its scores say little"] = None
    return _finish(to_scenes(pairing, context), folder, context)


def find_splits(folder: Path) -> list[str]:
    """Return which of ``train`` and ``val`` a data set has.

    That is ``train`` alone if it is not split, and neither if it holds no label files.
    """
    parts = {name for name, part in find_layout(folder).parts.items() if not part.is_absent}
    has = {"train": parts & {"train", "trainval"}, "val": "val" in parts}
    return [split for split in has if has[split]] or (["train"] if parts else [])


def _choose_part(layout: Layout, split: str, folder: Path) -> Part:
    names = ["train", "trainval"] if split == "train" else [split]
    if name := next((name for name in names if name in layout.parts), None):
        return layout.parts[name]
    if len(layout.parts) > 1:
        found = ", ".join(name or "files of no split" for name in layout.parts)
        raise DatasetError(
            f"{folder} has no {split} split, only {found}: give the part that you mean, "
            f"or name it {split}"
        )
    ((name, part),) = layout.parts.items()
    if name != UNSPLIT:
        log.warning("%s has no %s split, so %s is used", folder, split, name)
    return part


def _same_images(one: Part, other: Part) -> bool:
    try:
        return set(one.images()) == set(other.images())
    except DatasetError:  # it is not the split that was asked for
        return False


def _pair_part(part: Part, layout: Layout, context: Context) -> Pairing:
    images = part.images()
    pairing = pair_files(part.files, context, images if part.is_listed else None)
    # A text file names no image, and a download may hold only some of them.
    lost = [one for one in pairing.orphans if one.image or not pairing.records]
    if lost and not (part.is_listed and pairing.records):
        raise DatasetError(
            f"{lost[0].file} labels {lost[0].image[:200] or lost[0].file.stem}, and its split has "
            "no such image: put the image in the data set, or remove its labels"
        )
    if not pairing.records:
        where = images[0].parent if images else layout.index.root
        raise DatasetError(f"No image in {where} has a label file: check the folders' names")
    if pairing.orphans and not part.is_listed:
        context.notes[f"label files with no image are left out ({len(pairing.orphans):,})"] = None
    add_unlabelled(
        pairing, images if part.is_listed else beside_labelled(images, pairing), part.files, context
    )
    return pairing


def _read_with_labels(
    names: list[str], labels: LabelSource, class_column: str | None, heading_column: str | None
) -> list[LabelledScene]:
    paths = label_paths(labels)
    # A shell turns `--labels *.geojson` into one label file, and the rest among the scenes.
    suffixes = {path.suffix.lower() for path in paths if path.is_file()} - {".txt", *IMAGE_SUFFIXES}
    extra = [
        Path(n) for n in names if Path(n).suffix.lower() in suffixes and _is_no_raster(Path(n))
    ]
    images = find_images([name for name in names if Path(name) not in extra])
    paths += extra
    where = paths[0] if paths else "the GeoDataFrame"
    index = ImageIndex(images, _common_folder(paths + images))
    context = Context(index, class_column=class_column)
    sources = {image: read_header(image) for image in images}

    if isinstance(labels, GeoDataFrame | GeoSeries):
        frame = GeoDataFrame(geometry=labels) if isinstance(labels, GeoSeries) else labels
        layers, files = [Layer(frame, UNNAMED_CLASS, Path(where))], LabelFiles()
    else:
        layers, files = _open_labels(paths, context, sources)
    if layers and any(files.values()):
        raise DatasetError(
            f"{layers[0].path} is on the map, and {next(iter(files))} in an image's pixels: "
            "give one kind at a time"
        )
    if layers:
        if files:
            raise not_understood(next(iter(files)))
        scenes = read_vector_labels(
            layers, list(sources.values()), class_column, heading_column, context.notes
        )
        if bare := len(images) - len(scenes):
            context.notes[f"the images that no file labels are left out ({bare:,})"] = None
    elif heading_column or (class_column and table not in files.values()):
        name = "heading_column" if heading_column else "class_column"
        raise OptionError(f"{where} has no columns for {option(name)} to name: leave it out")
    else:
        scenes = _read_in_pixels(files, index, context, where)
    return _finish(scenes, where, context)


def _common_folder(paths: Sequence[Path]) -> Path:
    try:
        return Path(os.path.commonpath([Path(os.path.abspath(path)).parent for path in paths]))
    except ValueError:  # they are on two drives
        return paths[-1].parent


def _is_no_raster(path: Path) -> bool:
    """A GeoPackage may hold either."""
    import pyogrio
    from pyogrio.errors import DataSourceError

    try:
        return path.suffix.lower() != ".gpkg" or len(pyogrio.list_layers(path)) > 0
    except DataSourceError:
        return False


def _open_labels(
    paths: Sequence[Path], context: Context, sources: dict[Path, Source]
) -> tuple[list[Layer], LabelFiles]:
    """Sort label files into layers on the map, which are read here, and files that count pixels."""
    files, on_map, index = LabelFiles(), [], context.index
    for path in paths:
        if not path.exists():
            raise DatasetError(f"There is no {path}: check the path")
        if path.is_dir() and path.suffix.lower() != ".gdb":
            inside = list(walk_files(Path(os.path.abspath(path)), DatasetError))
            own = [file for file in inside if file not in sources and _may_be_on_map(file)]
            found = identify_files(sorted(set(inside) - set(own)), index)
            if not (own or found):
                raise DatasetError(f"{path} holds no label files for these scenes: check the path")
            on_map += own
            files |= found
        elif _may_be_on_map(path) or path.suffix.lower() not in (".txt", ".xml", ".json"):
            on_map.append(path)
        else:
            file = Path(os.path.abspath(path))
            if not (kind := identify(file, read_head(file))) and read_text(file).strip():
                raise not_understood(path)
            files |= {file: kind} if kind else {}

    # Of many files, some named as the scenes, each labels its own scene and no other.
    owners = {file: index.find(file.stem, file.absolute()) for file in on_map}
    owned = sum(scene is not None for scene in owners.values())
    is_by_scene = len(on_map) > 1 and owned >= (1 if paths[0].is_dir() else 2)
    if is_by_scene and (others := len(on_map) - owned):
        context.notes[f"the files that are named as no scene are left out ({others:,})"] = None
    layers = []
    for file in (file for file in on_map if owners[file] or not is_by_scene):
        scene = owners[file] if is_by_scene else None
        if file.suffix.lower() != table.SUFFIX:
            layers.append(Layer(*read_objects(file), file, scene))
            continue
        under = [sources[scene]] if scene else list(sources.values())
        frame = table.read_table(file)
        on_the_map = locate_table(frame, file, under, table.image_column(frame) is not None)
        if on_the_map is not None:
            layers.append(Layer(on_the_map, file.stem, file, scene))
        else:
            files[Path(os.path.abspath(file))] = table
    # An earlier evaluation may have left its errors among the labels.
    layers = [layer for layer in layers if layer.name != "errors" or layer.path in paths]
    if any(files.values()):  # a table with no rows is of either kind
        files |= {layer.path.absolute(): table for layer in layers if _is_blank_table(layer)}
        layers = [layer for layer in layers if not _is_blank_table(layer)]
    if not (layers or files):
        raise DatasetError(f"{paths[0]} is empty: give a file that holds labels")
    return layers, files


def _is_blank_table(layer: Layer) -> bool:
    return layer.frame.empty and layer.path.suffix.lower() == table.SUFFIX


def _may_be_on_map(file: Path) -> bool:
    suffix = file.suffix.lower()
    if suffix == ".json":
        head = read_head(file)
        return '"FeatureCollection"' in head or '"geometryType"' in head
    return suffix in VECTOR_SUFFIXES or suffix == table.SUFFIX


def _read_in_pixels(
    files: LabelFiles, index: ImageIndex, context: Context, where: object
) -> list[LabelledScene]:
    pairing = pair_files(files, context, is_data_set=False)
    is_one_for_one = len(index.images) == len(files) == len(pairing.orphans) == 1
    if is_one_for_one and not (pairing.records or pairing.orphans[0].image):
        pairing.records[index.images[0]] = [pairing.orphans.pop()]
    if not pairing.records:
        example = next((one.image or one.file.stem for one in pairing.orphans), "none")
        raise DatasetError(
            f"No image that {where} labels (such as {example[:200]}) is among the scenes: "
            "check that their names match"
        )
    add_unlabelled(pairing, index.images, files, context)
    scenes = to_scenes(pairing, context)
    off_scene = Counter(off_scene=sum(len(one.names) for one in pairing.orphans))
    return [replace(scenes[0], faults=scenes[0].faults + off_scene), *scenes[1:]]


def _finish(scenes: list[LabelledScene], where: object, context: Context) -> list[LabelledScene]:
    off_scene = sum(scene.faults["off_scene"] for scene in scenes)
    if off_scene and not any(len(scene.labels) for scene in scenes):
        raise DatasetError(
            f"All {off_scene:,} labels of {where} lie outside their images: "
            "check that they count pixels from the top left"
        )
    report_faults(scenes, where, list(context.notes))
    return unify_class_names(scenes)
