"""Labels that were drawn on a map, brought to the pixels of the scenes under them."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from os.path import splitext
from pathlib import Path

import numpy as np
import shapely
from geopandas import GeoDataFrame
from numpy.typing import NDArray
from pyproj.exceptions import CRSError

from aerofield.boxes import Floats, Ints, Shapes
from aerofield.datasets.columns import Attributes, read_attributes, read_classes, shared_class
from aerofield.datasets.files import read_text
from aerofield.datasets.images import metric_axes
from aerofield.datasets.validate import are_upright
from aerofield.errors import DatasetError
from aerofield.geo.crs import WGS84, antimeridian_copies, crs_name, is_on_earth, reproject
from aerofield.geo.georeference import Georeference
from aerofield.geo.vector_io import crs_on
from aerofield.labels import Flag, LabelledScene, Labels, Metric
from aerofield.tiling.grid import PixelBounds
from aerofield.tiling.raster.source import Source

MIN_FRACTION_INSIDE = 0.7
"""An object with less than this on a scene is flagged as cut, as in DOTA."""
MAX_PIXELS = 100_000
"""An image that is labelled by pixel is smaller than this, and map coordinates seldom are."""
ANY_SCENE, OTHER_SCENE = -1, -2


@dataclass(frozen=True)
class Layer:
    """Features on the map."""

    frame: GeoDataFrame
    name: str
    """The class of its features, unless a column gives one."""
    path: Path
    scene: Path | None = None
    """The one image that it labels, if there is a file for each."""


def read_vector_labels(
    layers: Sequence[Layer],
    sources: Sequence[Source],
    class_column: str | None,
    heading_column: str | None,
    notes: dict[str, None],
) -> list[LabelledScene]:
    """Return every scene with the labels that lie on it, which may be none.

    The labels are points if most features are; any outline among them then gives its centre.
    """
    where = layers[0].path
    dimensions = np.concatenate([shapely.get_dimensions(_parts(one)[0]) for one in layers])
    is_points = bool(np.sum(dimensions == 0) > len(dimensions) / 2)
    # Files such as tile_1 and tile_2 divide the ground, where cars and boats divide the classes.
    stems = {re.sub(r"\d+", "", layer.name) for layer in layers}
    is_by_ground = len(layers) > 1 and (len(stems) == 1 or layers[0].scene is not None)

    groups, faults, is_named = defaultdict(list), Counter[str](), False
    for layer in layers:
        name = shared_class(layer.path.absolute().parent.name) if is_by_ground else layer.name
        names, has_column = read_classes(layer.frame, name, layer.path, class_column, notes)
        shapes, rows, own_faults = _usable_shapes(layer, is_points)
        attributes = read_attributes(layer.frame, names, layer.path, heading_column)[rows]
        has_class = attributes.names != ""
        faults += own_faults + Counter(no_class=int(np.sum(~has_class)))
        groups[layer.scene, layer.frame.crs].append(
            (layer, shapes[has_class], attributes[has_class])
        )
        is_named |= has_column

    by_path = {Path(source.path): source for source in sources}
    found: dict[str, list[Labels]] = defaultdict(list)
    total = 0
    for (scene, _), group in groups.items():
        shapes = np.concatenate([own for _, own, _ in group])
        attributes = Attributes.concat([own for _, _, own in group])
        under = [by_path[scene]] if scene else list(sources)
        placed, off_scene = _place(shapes, attributes, group[0][0], under, is_points)
        for source, labels in zip(under, placed, strict=True):
            found[source.path].append(labels)
        total, faults["off_scene"] = total + len(shapes), faults["off_scene"] + off_scene
    if not total:
        raise DatasetError(f"{where} holds no polygons or points: draw or click each object")
    if faults["off_scene"] == total:
        crs = layers[0].frame.crs
        raise DatasetError(
            f"All {total:,} labels of {where} ({crs_name(crs and crs.to_wkt())}) lie outside the "
            f"imagery ({crs_name(sources[0].georeference.crs)}): check their place and their CRS"
        )

    scenes = [
        LabelledScene(
            Path(source.path),
            Labels.concat(found[source.path]),
            metric=Metric.DISTANCE if is_points else Metric.DOTA,
            points=is_points,
            pixel_axes=metric_axes(source),
            unnamed=not is_named,
        )
        for source in sources
        if source.path in found
    ]
    scenes[0] = replace(scenes[0], faults=faults)
    return mark_upright(scenes)


def mark_upright(scenes: Sequence[LabelledScene]) -> list[LabelledScene]:
    """Mark the scenes as upright if their rectangles were dragged along the map's axes."""
    is_upright = are_upright(scenes, on_map=True)
    return [replace(scene, upright=is_upright) for scene in scenes]


def _parts(layer: Layer) -> tuple[Shapes, Ints]:
    """Each single point, line and polygon, and the row that it is a part of."""
    geometries = shapely.force_2d(layer.frame.geometry.to_numpy())
    members, rows = shapely.get_parts(geometries, return_index=True)
    parts, within = shapely.get_parts(members, return_index=True)
    is_finite = np.isfinite(shapely.length(parts) + shapely.bounds(parts).sum(axis=1))
    return parts[is_finite], rows[within][is_finite]


def _usable_shapes(layer: Layer, is_points: bool) -> tuple[Shapes, Ints, Counter[str]]:
    """The hull or the centre of each part, its row, and the faults."""
    geometries, (parts, rows) = layer.frame.geometry.to_numpy(), _parts(layer)
    is_empty = shapely.is_missing(geometries) | shapely.is_empty(geometries)
    hulls = shapely.convex_hull(parts)
    # Some editors leave a traced outline as a closed line.
    is_outline = (shapely.get_dimensions(parts) == 2) | shapely.is_closed(parts)
    kept = is_outline & (shapely.area(hulls) > 1e-9 * shapely.length(hulls) ** 2)
    if is_points:
        kept |= shapely.get_dimensions(parts) == 0
    faults = Counter(
        empty=int(is_empty.sum()),
        invalid=int((~is_empty).sum()) - len(np.unique(rows[kept])),
        repaired=int(np.sum(~shapely.is_valid(parts[kept]))),
    )
    return shapely.centroid(hulls[kept]) if is_points else hulls[kept], rows[kept], faults


def _place(
    shapes: Shapes, attributes: Attributes, layer: Layer, sources: list[Source], is_points: bool
) -> tuple[list[Labels], int]:
    """Each scene's labels, and the number that lie on none."""
    owners = _owners(attributes.scenes, sources, layer.path)
    tree, is_placed, placed = shapely.STRtree(shapes), np.zeros(len(shapes), bool), []
    for number, source in enumerate(sources):
        crs = crs_on(layer.frame, source.georeference)
        near = near_scene(tree, crs, source)
        if _is_unplaced(source):
            near = near[np.isin(owners[near], (number, ANY_SCENE))]
        own, has_heading = attributes[near], ~np.isnan(attributes.bearings[near])
        if is_points:
            pixels = source.georeference.to_pixels(shapely.get_coordinates(shapes[near]), crs)
            quads, has_heading = np.repeat(pixels[:, None], 4, axis=1), np.zeros(len(near), bool)
            # Rounded, so that a point on the edge between two scenes belongs to just one.
            pixels = pixels.round(3)
            inside = ((pixels >= 0) & (pixels < source.shape[::-1])).all(axis=1).astype(float)
        else:
            quads = to_quads_on(source, shapes[near], own.bearings, crs)
            polygons = shapely.polygons(quads)
            clipped = shapely.clip_by_rect(polygons, *PixelBounds.of(source.shape))
            inside = shapely.area(clipped) / shapely.area(polygons)
        # Another scene's object may or may not show here, so it is neither taught nor background.
        is_foreign = ~np.isin(owners[near], (number, ANY_SCENE))
        is_cut = own.is_cut | (inside < MIN_FRACTION_INSIDE) | is_foreign
        flags = np.where(is_cut, Flag.CUT, Flag.ORDINARY)
        placed.append(Labels(quads, own.names, flags, has_heading)[inside > 0])
        is_placed[near[inside > 0]] = True
    return placed, int(np.sum(~is_placed))


def near_scene(outlines: shapely.STRtree, crs: str | None, source: Source) -> Ints:
    """Return the rows of the shapes whose bounds meet a scene's.

    Far from home a projection folds over, so only these may be brought to its pixels.
    """
    place = source.georeference
    border = reproject(place.to_map(PixelBounds.of(source.shape).outline(16)), place.crs, crs)
    if not np.isfinite(border).all():
        return np.empty(0, np.int64)
    return np.unique(outlines.query(shapely.envelope(antimeridian_copies(border, crs)))[1])


def to_quads_on(source: Source, outlines: Shapes, bearings: Floats, crs: str | None) -> Floats:
    """Return each outline's least rectangle on the ground, as quads (n, 4, 2) in pixels.

    Its front is the side that faces nearest to the bearing; with no bearing, a short side.
    """
    axes = source.pixel_axes
    pixels = shapely.transform(outlines, partial(source.georeference.to_pixels, crs=crs))
    rectangles = shapely.oriented_envelope(shapely.transform(pixels, lambda xy: xy @ axes.T))
    corners = shapely.get_coordinates(shapely.normalize(rectangles)).reshape(-1, 5, 2)
    # Normalised rings run clockwise, so each side faces to its left.
    east, north = np.diff(corners, axis=1).transpose(2, 0, 1)
    facing = np.cos(np.arctan2(-north, east) - np.radians(bearings)[:, None])
    front = np.where(np.isnan(facing), -np.hypot(east, north), facing).argmax(axis=1)
    order = (front[:, None] + np.arange(4)) % 4
    return np.take_along_axis(corners, order[..., None], axis=1) @ np.linalg.inv(axes).T


def _is_unplaced(source: Source) -> bool:
    """All such images lie on top of each other."""
    return source.georeference == Georeference()


def _owners(names: NDArray[np.str_], sources: list[Source], labels: object) -> Ints:
    """The number of the scene that each label's ``scene`` column names."""
    numbers = {"": ANY_SCENE}
    for number, source in enumerate(sources):
        parts = Path(source.path).with_suffix("").parts
        numbers |= {"/".join(parts[-depth:]): number for depth in range(1, len(parts))}
    distinct, which = np.unique(names, return_inverse=True)
    found = [numbers.get(n, numbers.get(splitext(n)[0], OTHER_SCENE)) for n in distinct.tolist()]
    owners = np.array(found, int)[which]
    if (owners < 0).all():  # the scenes were renamed, or the column means something else
        owners[:] = ANY_SCENE
    if sum(map(_is_unplaced, sources)) > 1 and (owners == ANY_SCENE).any():
        raise DatasetError(
            f"The images have no georeference, so {labels} does not say which one each label is "
            "on: give one image, or put each label's file name in a column 'scene'"
        )
    return owners


def locate_table(
    frame: GeoDataFrame, path: Path, sources: Sequence[Source], names_images: bool
) -> GeoDataFrame | None:
    """Return a CSV's rows with their CRS; or None if they count an image's pixels.

    A ``.prj`` beside it gives the CRS. Otherwise the coordinates are whichever puts them on the
    imagery: the scenes' own, longitude and latitude, or pixels.
    """
    if (prj := path.with_suffix(".prj")).is_file() and path.stem not in (
        Path(source.path).stem for source in sources
    ):
        try:
            return frame.set_crs(read_text(prj), allow_override=True)
        except CRSError:
            raise DatasetError(f"{prj} holds no CRS: correct it, or remove it") from None
    shapes = frame.geometry.to_numpy()
    points = shapely.get_coordinates(shapely.centroid(shapes))
    if frame.crs is not None or not len(points):
        return frame
    # Longitudes and latitudes may be small enough, but all lie within a degree or two.
    is_spread = np.ptp(shapely.get_coordinates(shapes), axis=0).max() > 2 or not (points % 1).any()
    largest = MAX_PIXELS if names_images else np.max([source.shape[::-1] for source in sources], 0)
    in_pixels = is_spread and ((points >= 0) & (points <= largest)).all(axis=1).mean() > 0.5
    if in_pixels and names_images:
        return None
    tree = shapely.STRtree(shapely.points(points))
    # A few pixels may meet the imagery by chance, along the edge of one that is not on the map.
    enough = len(points) / 2 if in_pixels else 0
    if sum(len(near_scene(tree, source.georeference.crs, source)) for source in sources) > enough:
        return frame
    on_earth = (source for source in sources if is_on_earth(source.georeference.crs))
    if sum(len(near_scene(tree, WGS84, source)) for source in on_earth) > enough:
        return frame.set_crs(WGS84)
    return None if in_pixels else frame
