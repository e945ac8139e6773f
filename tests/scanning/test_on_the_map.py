"""Known boxes, through a perfect network, land where they are on the Earth."""

from dataclasses import replace

import geopandas
import numpy as np
import pytest
import shapely
from affine import Affine
from pyproj import Geod, Transformer

import aerofield
from aerofield.models.modelfile import load_model
from aerofield.scanning import executor
from aerofield.tiling.canvas import plan_canvas
from aerofield.tiling.raster.source import ReadOptions, describe
from tests.helpers import linear_rpcs, noise, turn_between, write_raster
from tests.perfect import PerfectRuntime

EARTH = Geod(ellps="WGS84")


def scan_boxes(monkeypatch, path, boxes, names, output=None, **options):
    monkeypatch.setattr(executor, "load_runtime", lambda *_: PerfectRuntime(boxes, names))
    # The pixels are noise, so no loupe: test_twin_scenes.py places real objects through one.
    model = load_model()
    model = replace(model, spec=replace(model.spec, loupe=None))
    return aerofield.scan(path, output, **{"model": model, **options})


PLACES = {
    "grid north is not true north": ("EPSG:32633", 23, 78, Affine.scale(0.3, -0.3)),
    "degrees": ("EPSG:4326", 10, 60, Affine.scale(3e-6, -3e-6)),
    "web mercator": ("EPSG:3857", 10, 65, Affine.scale(0.7, -0.7)),
    "feet": ("EPSG:2263", -73.5, 40.7, Affine.scale(1, -1)),
    "compound": ("EPSG:7415", 6.9, 53, Affine.scale(0.1, -0.1)),
    "northing first": ("EPSG:31467", 10, 50, Affine.scale(0.3, -0.3)),
    "polar": ("EPSG:3031", 120, -75, Affine.scale(0.3, -0.3)),
    "sheared": ("ESRI:54008", 100, 40, Affine.scale(0.3, -0.3)),
    "rotated, south-up": ("EPSG:32633", 15, 40, Affine(0.26, -0.15, 0, 0.15, 0.26, 0)),
    "antimeridian in metres": ("EPSG:32660", 180, -17, Affine.scale(0.3, -0.3)),
    "antimeridian in degrees": ("EPSG:4326", 180, -17, Affine.scale(3e-6, -3e-6)),
}


@pytest.mark.parametrize(("crs", "lon", "lat", "steps"), PLACES.values(), ids=PLACES)
@pytest.mark.parametrize("heading", [20, 250])
def test_bearings_and_metres_are_geodesic(tmp_path, monkeypatch, crs, lon, lat, steps, heading):
    to_map = Transformer.from_crs(4326, crs, always_xy=True).transform
    x, y = to_map(lon, lat)
    a, b, _, d, e, _ = steps[:6]
    transform = Affine(a, b, x - 300 * (a + b), d, e, y - 300 * (d + e))
    path = write_raster(tmp_path / "a.tif", noise(600, 600), transform, crs)
    canvas = plan_canvas([describe(str(path), ReadOptions())], load_model().spec.gsd_range)
    ends = np.array(
        [
            EARTH.fwd(lon, lat, heading + turn, metres)[:2]
            for turn, metres in ((0, 0), (0, 15), (90, 4))
        ]
    )
    middle, bow, side = canvas.from_map(ends, "EPSG:4326") @ [1, 1j]
    box = [
        middle.real,
        middle.imag,
        2 * abs(bow - middle),
        2 * abs(side - middle),
        np.angle(bow - middle),
    ]
    found = scan_boxes(monkeypatch, path, [box], ["ship"], tmp_path / "out.geojson")
    (ship,) = found.itertuples()
    assert turn_between(ship.heading_deg, heading) < 0.05
    assert turn_between(ship.axis_deg, heading, 180) < 0.05
    assert (ship.length_m, ship.width_m) == pytest.approx((30, 8), abs=0.02)
    assert EARTH.inv(lon, lat, ship.lon, ship.lat)[2] < 0.01
    assert -180 <= ship.lon <= 180
    assert ship.geometry.centroid.distance(shapely.Point(x, y)) < 0.05 * abs(a)
    (written,) = geopandas.read_file(tmp_path / "out.geojson").geometry
    assert abs(EARTH.geometry_area_perimeter(written)[0]) == pytest.approx(240, rel=0.01)


def test_rpcs_place_a_scene(tmp_path, monkeypatch):
    rpcs = linear_rpcs((299.5, 299.5), (300, 300), (0.0008, 0.00113))
    path = write_raster(tmp_path / "a.tif", noise(600, 600), crs=None, rpcs=rpcs)
    (ship,) = scan_boxes(monkeypatch, path, [[300, 300, 60, 20, 0]], ["ship"]).itertuples()
    assert EARTH.inv(7, 45, ship.lon, ship.lat)[2] < 0.02
    assert ship.heading_deg == pytest.approx(90, abs=0.1)


def test_a_plain_image_has_north_up_and_y_negative(tmp_path, monkeypatch):
    path = write_raster(tmp_path / "a.tif", noise(300, 400), crs=None)
    boxes = [[100, 50, 20, 40, -np.pi / 2], [200, 200, 30, 60, 0]]
    found = scan_boxes(monkeypatch, path, boxes, ["plane", "tennis-court"], gsd=0.25).set_index(
        "label"
    )
    plane, court = found.loc["plane"], found.loc["tennis-court"]
    assert found.crs is None
    assert plane.geometry.bounds == pytest.approx((80, -60, 120, -40), abs=0.01)
    assert (plane.heading_deg, plane.axis_deg, plane.length_m, plane.width_m) == (0, 90, 5, 10)
    assert (court.axis_deg, court.length_m, court.width_m) == (0, 15, 7.5)
    assert np.isnan([court.heading_deg, court.heading_conf, court.lon]).all()


def test_objects_at_the_edge_are_cut_and_those_on_no_data_are_gone(tmp_path, monkeypatch):
    bands = noise(300, 400)
    bands[:, :, 300:] = 0
    path = write_raster(tmp_path / "a.tif", bands, crs=None, nodata=0)
    boxes = [[x, 40 + x / 2, 30, 12, 0] for x in (10, 150, 278, 295, 350)]
    found = scan_boxes(monkeypatch, path, boxes, ["ship"] * 5)
    assert dict(zip(found.centroid.x.round(), found.cut, strict=True)) == {
        10: True,
        150: False,
        278: False,
        295: True,
    }
