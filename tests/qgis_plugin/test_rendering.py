"""Scan on layers that are no files, from a tile server on loopback, in real QGIS."""

import shutil
from urllib.parse import quote

import cv2
import geopandas
import numpy as np
import pytest
import rasterio
import shapely
from numpy.lib.stride_tricks import sliding_window_view

from aerofield.demo.scene import CRS
from tests.qgis_plugin.profile import extent_of, written
from tests.qgis_plugin.tile_server import TILE, serving, tile_bounds

ZOOM = 18
"""0.35 m on the ground at the scene's latitude, though 0.6 units of Web Mercator."""


@pytest.fixture(scope="module")
def extent(scene):
    with rasterio.open(scene) as dataset:
        return extent_of(dataset.bounds, CRS)


@pytest.fixture(scope="module")
def planes(found):
    return found[found.label == "plane"].centroid.to_crs(3857)


@pytest.fixture
def render(qgis, stand_in, extent):
    """Run Scan as far as the command, which is then given ``imagery.tif``."""
    return lambda layer, **case: qgis.run(
        "scan", **{"command": stand_in, "INPUT": layer, "EXTENT": extent} | case
    )


@pytest.fixture
def rendered(stand_in):
    return stand_in.with_name("imagery.tif")


@pytest.mark.parametrize(
    ("service", "crs"), [("xyz", None), ("wmts", "EPSG:3857"), ("wms", "CRS:84")]
)
def test_a_web_layer_gives_the_files_planes(qgis, scene, extent, planes, service, crs):
    with serving(scene) as server:
        layer = server.layer(service, crs=crs, name="Ortho 2024/25", opacity=0.5)
        seen = qgis.run("scan", INPUT=layer, EXTENT=extent, CLASSES="plane")
    frame = written(seen).to_crs(3857)
    assert len(frame) == len(planes) > 0
    assert max(frame.centroid.distance(planes.union_all())) < 4
    assert set(frame.scene) == {"Ortho 2024_25.tif"}
    assert seen["warnings"] == []
    assert seen["temp"] == ["OUTPUT.gpkg", "Ortho 2024_25.tif"]


def test_tiles_come_from_one_level_and_keep_their_pixels(render, rendered, scene):
    with serving(scene) as server:
        seen = render(server.layer("xyz"))
    assert {zoom for zoom, _, _ in server.tiles} == {ZOOM}
    assert len(server.tiles) == len(set(server.tiles))
    assert seen["progress"] == [25, 50, 75, 100]
    bounds = tile_bounds(*np.median(server.tiles, axis=0).astype(int))
    png = np.frombuffer(server.png(bounds, "EPSG:3857", TILE, TILE), np.uint8)
    with rasterio.open(rendered) as dataset:
        pixels = dataset.read((3, 2, 1), window=dataset.window(*bounds))
    assert pixels.std() > 10
    # Newer QGIS rounds a tile's edges outwards, which can move a pixel by one.
    near = sliding_window_view(cv2.imdecode(png, cv2.IMREAD_COLOR), (3, 3), axis=(0, 1))
    inner = pixels.transpose(1, 2, 0)[1:-1, 1:-1, :, None, None]
    assert (near == inner).all(axis=2).any(axis=(2, 3)).all()


@pytest.mark.parametrize(("max_zoom", "resolution", "zoom"), [(15, None, 15), (21, 0.8, 17)])
def test_a_coarse_level_is_not_passed_off_as_fine(
    render, rendered, scene, max_zoom, resolution, zoom
):
    with serving(scene) as server:
        render(server.layer("xyz", max_zoom), RESOLUTION=resolution)
    left, _, right, _ = tile_bounds(zoom, 0, 0)
    with rasterio.open(rendered) as dataset:
        assert dataset.res == pytest.approx([(right - left) / TILE] * 2)


def test_a_tile_that_failed_is_not_scanned_ground(qgis, scene, extent, planes, tmp_path):
    lost, kept = planes.iloc[[planes.x.argmin(), planes.x.argmax()]]
    with serving(scene, lambda bounds: 500 if shapely.box(*bounds).contains(lost) else None) as up:
        seen = qgis.run("scan", INPUT=up.layer("xyz"), EXTENT=extent, RENDERED=tmp_path / "a.tif")
    assert "did not load" in seen["warnings"][0]
    (coverage,) = written(seen, "coverage").geometry
    assert coverage.contains(kept) and not coverage.contains(lost)
    assert set(written(seen).scene) == {"a.tif"} and (tmp_path / "a.tif").exists()

    geopandas.GeoSeries([lost, kept], crs=3857).buffer(1.5).to_file(tmp_path / "zones.gpkg")
    counts = written(
        qgis.run("count", INPUT=seen["results"]["OUTPUT"], ZONES=tmp_path / "zones.gpkg")
    )
    assert list(counts.scanned) == [0, 1]
    assert list(counts.plane.isna()) == [True, False]


WHITE = cv2.imencode(".png", np.full((1024, 1024, 3), 255, np.uint8))[1].tobytes()


@pytest.mark.parametrize(
    ("service", "fault"),
    [("xyz", 404), ("wmts", b"no image"), ("wms", 503), ("wms", b"no image"), ("wms", WHITE)],
    ids=["missing", "broken tile", "busy", "broken map", "blank map"],
)
def test_any_kind_of_failure_leaves_a_gap(render, rendered, scene, planes, service, fault):
    lost = planes.iloc[planes.x.argmin()]
    with serving(
        scene, lambda bounds: fault if shapely.box(*bounds).contains(lost) else None
    ) as up:
        seen = render(up.layer(service))
    assert "did not load, or is blank" in seen["warnings"][0]
    with rasterio.open(rendered) as dataset:
        mask = dataset.dataset_mask()
        assert mask.any() and not mask[dataset.index(lost.x, lost.y)]


def test_a_service_that_gives_nothing_is_an_error(render, scene):
    with serving(scene, lambda bounds: 404) as server:
        seen = render(server.layer("xyz"))
    assert seen["error"].startswith("imagery gave no imagery here at 0.35")
    assert seen["temp"] == []


@pytest.mark.parametrize(
    ("service", "extent", "words"),
    [
        ("xyz", None, "too large to render from imagery"),
        ("xyz", "-180,180,-85,85 [EPSG:4326]", "(4,000 megapixels)"),
        ("xyz", f"500000,530000,5940000,5970000 [{CRS}]", "the limit is 49"),
        ("wmts", "10,10.01,50,50.01 [EPSG:4326]", "The area lies outside imagery"),
    ],
)
def test_an_absurd_extent_is_refused_before_any_tile(render, scene, service, extent, words):
    with serving(scene) as server:
        assert words in render(server.layer(service), EXTENT=extent)["error"]
    assert server.tiles == []


def test_only_the_ground_near_an_areas_polygons_is_fetched(render, scene, planes, tmp_path):
    near = planes.iloc[0]
    far = shapely.Point(near.x + 50_000, near.y + 50_000)
    geopandas.GeoSeries([near, far], crs=3857).buffer(20).to_file(tmp_path / "sites.gpkg")
    with serving(scene) as server:
        seen = render(server.layer("xyz"), EXTENT=None, AREA=tmp_path / "sites.gpkg")
    assert seen["error"] == "recorded"
    assert 0 < len(server.tiles) < 100


def test_cancel_does_not_wait_for_a_server(render, scene):
    with serving(scene, lambda bounds: "hang") as server:
        seen = render(server.layer("xyz"), RESOLUTION=0.4, cancel_after=1)
    assert server.tiles and seen["error"] == "Cancelled"
    assert seen["seconds"] < 15  # a request times out after 60
    assert seen["temp"] == []


def test_a_virtual_raster_is_rendered_on_its_own_pixels(render, rendered, scene, pixels, tmp_path):
    scene = shutil.copy(scene, tmp_path)
    source = (
        f"?crs={CRS}&extent=520000,5959740,520360,5960000&width=1440&height=1040"
        f"&formula={quote('a@2')}&a:uri={scene}&a:provider=gdal"
    )
    layer = {"raster": source, "provider": "virtualraster"}
    assert "choose another file" in render(layer, RENDERED=scene)["error"]
    render(layer, EXTENT=None)
    with rasterio.open(rendered) as dataset:
        assert (dataset.res, dataset.crs) == ((0.25, 0.25), CRS)
        assert np.corrcoef(dataset.read(1).ravel(), pixels[1].ravel())[0, 1] > 0.95
