import numpy as np
import pytest
import rasterio
from affine import Affine
from PIL import Image

import aerofield
from aerofield.export.style import class_colour
from tests.helpers import confident, turn_between, utm, write_raster


@pytest.mark.parametrize("is_turned", [False, True])
def test_the_fields_lie_under_their_objects(tmp_path, pixels, is_turned):
    transform = Affine(0.2, 0.15, utm().c, 0.15, -0.2, utm().f) if is_turned else utm()
    scene = write_raster(tmp_path / "a.tif", pixels, transform)
    found = confident(aerofield.scan(scene, fields=tmp_path / "f.tif", region_tiles=2))
    with rasterio.open(tmp_path / "f.tif") as fields:
        assert fields.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert fields.descriptions[-2:] == ("direction_east", "direction_north")
        assert (fields.crs, fields.shape) == (found.crs, (260, 360))
        values = np.array(list(fields.sample(found.centroid.get_coordinates().to_numpy())))
        own = values[np.arange(len(found)), [fields.descriptions.index(n) for n in found.label]]
        assert 0 <= fields.read(1).min() < fields.read(1).max() <= 1
    assert np.mean(own > 0.4 * found.score) > 0.95
    bearings = np.degrees(np.arctan2(values[:, -2], values[:, -1]))
    assert np.nanmedian(turn_between(bearings, found.heading_deg)) < 10


@pytest.mark.parametrize(("rows", "cols", "has_close_ups"), [(300, 300, False), (1040, 5760, True)])
def test_a_preview_is_a_useful_size_and_shows_its_objects(
    tmp_path, pixels, rows, cols, has_close_ups
):
    scene = write_raster(tmp_path / "a.tif", np.tile(pixels, 4)[:, :rows, :cols])
    aerofield.scan(scene, preview=tmp_path / "p.png")
    with Image.open(tmp_path / "p.png") as picture:
        assert 900 <= picture.width <= 2400
        assert (picture.height > picture.width * rows / cols + 300) == has_close_ups
        without_legend = np.array(picture, int)[:, :-300]
    assert (np.abs(without_legend - class_colour(0)).sum(axis=2) < 90).sum() > 200
