import geopandas
import numpy as np
import pytest
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st

from aerofield.boxes import to_quads
from aerofield.datasets.images import read_header
from aerofield.datasets.outlines import to_quads_on
from aerofield.datasets.vector import read_vector_labels
from aerofield.errors import DatasetError
from aerofield.geo.crs import WGS84
from tests.datasets.samples import NAMES, QUADS, on_map, saved
from tests.helpers import noise, utm, write_raster

pytestmark = pytest.mark.filterwarnings("ignore:'crs' was not provided")


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    return write_raster(tmp_path_factory.mktemp("image") / "a.tif", noise(50, 100))


@pytest.mark.parametrize(
    ("name", "crs"), [("a.gpkg", 3857), ("a.geojson", 4326), ("a.shp", 32632), ("a!.fgb", 4326)]
)
def test_any_format_and_crs(tmp_path, image, name, crs):
    frame = on_map(QUADS, Class=["SHIP ", "Båt hus"], heading=[2.0, None]).to_crs(crs)
    file = saved(frame, tmp_path / name.replace("!", "")).rename(tmp_path / name)
    (scene,) = read_vector_labels([image.parent], file)
    labels = scene.labels[np.argsort(scene.labels.quads[:, 0, 0])]
    assert (labels.names.tolist(), labels.has_heading.tolist()) == (NAMES, [True, False])
    assert labels.quads[0] == pytest.approx(QUADS[0], abs=0.01)
    assert np.sort(labels.quads[1], 0) == pytest.approx(np.sort(QUADS[1], 0), abs=0.01)


@pytest.fixture(scope="module")
def far_north(tmp_path_factory):
    """Its pixels are half as wide as they are tall."""
    path = tmp_path_factory.mktemp("north") / "a.tif"
    return read_header(
        write_raster(path, noise(9, 9), Affine(4e-6, 0, 5, 0, -4e-6, 60), "EPSG:4326")
    )


@given(st.floats(0, 360), st.floats(2, 30), st.floats(2, 30), st.floats(-40, 40), st.booleans())
def test_a_rough_heading_orders_the_corners(far_north, bearing, length, width, error, is_reversed):
    right_down = to_quads(np.array([[0, 0, length, width, np.radians(bearing - 90)]]))
    quad = (right_down * [1, -1]) @ np.linalg.inv(far_north.pixel_axes).T
    ring = far_north.georeference.to_map(quad)[:, :: -1 if is_reversed else 1]
    found = to_quads_on(far_north, shapely.polygons(ring), np.array([bearing + error]), WGS84)
    assert found == pytest.approx(quad, abs=0.01)


def test_outlines_parts_and_faults(tmp_path, image, caplog):
    one, other, far, edge = on_map([*QUADS, QUADS[0] + 500, QUADS[0] - [20, 0]]).geometry
    (crossed,) = on_map([QUADS[0][[0, 2, 1, 3]]]).geometry
    rounded = shapely.force_3d(one.buffer(-0.5).buffer(0.5))
    shapes = [rounded, shapely.MultiPolygon([one, other]), crossed, edge, far]
    shapes += [None, shapely.Polygon(), one.centroid]
    file = saved(geopandas.GeoSeries(shapes, crs=on_map(QUADS).crs), tmp_path / "My boats.gpkg")
    (scene,) = read_vector_labels([image], file)
    assert scene.labels.names.tolist() == ["My boats"] * 5
    assert scene.labels.flags.tolist() == [0, 0, 0, 0, 2]
    assert shapely.area(shapely.polygons(scene.labels.quads)) == pytest.approx(
        [200, 200, 250, 200, 200], abs=1
    )
    assert +scene.faults == {"empty": 2, "invalid": 1, "off_scene": 1, "repaired": 1}
    assert len(caplog.messages) == 1


@pytest.mark.parametrize(
    ("columns", "given", "names"),
    [
        ({"label": ["Jet Ski", "jet_ski", "Jet Ski"]}, None, ["Jet Ski"] * 3),
        ({"label": ["ship", None, " "]}, None, ["ship"] * 3),
        ({"label": ["ship", None, "plane"]}, None, ["ship", "plane"]),
        ({"label": [None] * 3, "class_id": [1, 2, None]}, None, ["1", "2"]),
        ({"label": ["a"] * 3, "Art": ["鯨", "b", "b"]}, "art", ["鯨", "b", "b"]),
        ({"name": list("abcdef")}, None, ["boats"] * 6),
    ],
)
def test_class_names(tmp_path, image, columns, given, names):
    quads = QUADS[[0] * len(next(iter(columns.values())))]
    file = saved(on_map(quads, **columns), tmp_path / "boats.gpkg")
    assert read_vector_labels([image], file, given)[0].labels.names.tolist() == names


def test_corrected_output_of_images_with_no_georeference(tmp_path):
    images = [write_raster(tmp_path / f"{n}.tif", noise(50, 100), crs=None) for n in "ab"]
    columns = {"label": NAMES, "scene": ["a.tif", "b.tif"], "cut": [None, 1], "heading_deg": [0, 0]}
    file = saved(on_map([QUADS[0] * 3], None), tmp_path / "out.gpkg", layer="coverage")
    saved(on_map(QUADS, None, **columns), file, layer="detections")
    a, b = read_vector_labels([tmp_path / "*.tif"], file)
    assert (a.labels.quads, b.labels.quads) == (pytest.approx(QUADS[:1]), pytest.approx(QUADS[1:]))
    assert (a.labels.flags.tolist(), b.labels.flags.tolist()) == ([0], [2])
    saved(on_map(QUADS, None), file, layer="detections")
    with pytest.raises(DatasetError, match="column 'scene'"):
        read_vector_labels(images, file)


def test_labels_go_to_the_scenes_under_them(tmp_path):
    images = [write_raster(tmp_path / f"{col}.tif", noise(50, 40), utm(col)) for col in (0, 40, 80)]
    scenes = read_vector_labels(images, saved(on_map(QUADS), tmp_path / "a.gpkg"))
    assert [scene.labels.quads.mean(axis=1).round(3).tolist() for scene in scenes] == [
        [[20, 15]], [[15, 32.5]], [],
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("frame", "options", "words"),
    [
        (on_map(QUADS + 900), {}, "outside the imagery"),
        (on_map(QUADS).centroid, {}, "no polygons"),
        (on_map(QUADS[:0]), {}, "no polygons"),
        (on_map(QUADS, kind=NAMES), {"class_column": "art"}, "choose from kind"),
        (on_map(QUADS, way=["5", "NE"]), {"heading_column": "way"}, "feature 2, has 'NE'"),
    ],
)
def test_a_mistake_is_named(tmp_path, image, frame, options, words):
    with pytest.raises(DatasetError, match=words):
        read_vector_labels([image], saved(frame, tmp_path / "a.gpkg"), **options)
