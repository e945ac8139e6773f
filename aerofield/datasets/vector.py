"""Labels that were drawn in a GIS, brought to the pixels of the scenes under them."""

from collections.abc import Sequence
from dataclasses import replace
from os.path import splitext
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray

from aerofield.boxes import Ints
from aerofield.class_names import unify_class_names
from aerofield.datasets.images import find_images, read_header
from aerofield.datasets.outlines import (
    fractions_inside,
    near_scene,
    split_outlines,
    to_quads_on,
)
from aerofield.datasets.validate import report_faults
from aerofield.datasets.vector_columns import read_attributes
from aerofield.errors import DatasetError
from aerofield.geo.crs import crs_name
from aerofield.geo.georeference import Georeference
from aerofield.geo.vector_io import crs_on, read_objects
from aerofield.labels import Flag, LabelledScene, Labels
from aerofield.tiling.grid import PixelBounds
from aerofield.tiling.raster.source import Source

LEAST_SHARE = 0.7
"""An object with less than this on a scene is flagged as cut, as in DOTA."""
ANY_SCENE, OTHER_SCENE = -1, -2


def read_vector_labels(
    scenes: Sequence[str | Path],
    labels: Path,
    class_column: str | None = None,
    heading_column: str | None = None,
) -> list[LabelledScene]:
    """Every scene with the labels that lie on it, which may be none.

    Args:
        scenes: Files, folders, globs or list files.
        labels: Polygons, in any vector format and CRS.
        class_column: By default one of the usual names; with none, the class is the layer's name.
        heading_column: Degrees clockwise from true north. By default ``heading_deg`` or
            ``heading``, if there is one.
    """
    sources = [read_header(image) for image in find_images(scenes)]
    frame, layer = read_objects(labels)
    outlines, rows, faults = split_outlines(frame.geometry.to_numpy())
    attributes = read_attributes(frame, layer, labels, class_column, heading_column)[rows]
    is_named = attributes.names != ""
    outlines, attributes = outlines[is_named], attributes[is_named]
    if not len(outlines):
        raise DatasetError(f"{labels} holds no polygons: draw each object's outline or rectangle")
    owners = _owners(attributes.scenes, sources, labels)

    tree, is_placed, labelled = shapely.STRtree(outlines), np.zeros(len(outlines), bool), []
    for number, source in enumerate(sources):
        crs = crs_on(frame, source.georeference)
        near = near_scene(tree, crs, source)
        if _is_unplaced(source):
            near = near[np.isin(owners[near], (number, ANY_SCENE))]
        own = attributes[near]
        quads = to_quads_on(source, outlines[near], own.bearings, crs)
        shares = fractions_inside(quads, PixelBounds.of(source.shape))
        # Another scene's object may or may not show here, so it is neither taught nor background.
        is_cut = own.is_cut | (shares < LEAST_SHARE) | ~np.isin(owners[near], (number, ANY_SCENE))
        flags = np.where(is_cut, Flag.CUT, Flag.ORDINARY)
        found = Labels(quads, own.names, flags, ~np.isnan(own.bearings))
        axes = source.pixel_axes if source.gsd else None
        labelled.append(LabelledScene(Path(source.path), found[shares > 0], pixel_axes=axes))
        is_placed[near[shares > 0]] = True
    if not is_placed.any():
        raise DatasetError(
            f"All {len(outlines):,} labels of {labels} "
            f"({crs_name(frame.crs and frame.crs.to_wkt())}) lie outside the imagery "
            f"({crs_name(sources[0].georeference.crs)}): check their place and their CRS"
        )
    faults.update(off_scene=int(np.sum(~is_placed)), no_class=int(np.sum(~is_named)))
    labelled[0] = replace(labelled[0], faults=faults)
    report_faults(labelled, labels)
    return mark_upright(unify_class_names(labelled))


def _is_unplaced(source: Source) -> bool:
    """All such images lie on top of each other."""
    return source.georeference == Georeference()


def _owners(names: NDArray[np.str_], sources: list[Source], labels: Path) -> Ints:
    """The number of the scene that each label's ``scene`` column names."""
    numbers = {"": ANY_SCENE}
    for number, source in enumerate(sources):
        parts = Path(source.path).with_suffix("").parts
        numbers |= {"/".join(parts[-depth:]): number for depth in range(1, len(parts))}
    distinct, which = np.unique(names, return_inverse=True)
    found = [numbers.get(n, numbers.get(splitext(n)[0], OTHER_SCENE)) for n in distinct.tolist()]
    owners = np.array(found)[which]
    if (owners < 0).all():  # the scenes were renamed, or the column means something else
        owners[:] = ANY_SCENE
    if sum(map(_is_unplaced, sources)) > 1 and (owners == ANY_SCENE).any():
        raise DatasetError(
            f"The images have no georeference, so {labels} does not say which one each label is "
            "on: give one image, or put each label's file name in a column 'scene'"
        )
    return owners


def mark_upright(scenes: Sequence[LabelledScene]) -> list[LabelledScene]:
    """Rectangles that were all dragged along the map's axes say nothing of an object's angle."""
    labels = Labels.concat([scene.labels for scene in scenes])
    sides = labels.quads[:, 1] - labels.quads[:, 0]
    skews = np.angle((sides[:, 0] + 1j * sides[:, 1]) ** 4) / 4
    # A map in another CRS turns them all a little, and alike.
    usual = np.median(skews)
    is_upright = abs(usual) < np.radians(4) and np.mean(abs(skews - usual) < 0.005) > 0.95
    return [replace(s, upright=bool(is_upright and not labels.has_heading.any())) for s in scenes]
