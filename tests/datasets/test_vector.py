import geopandas
import numpy as np
import pytest
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st

from aerofield.boxes import to_quads
from aerofield.datasets.images import read_header
from aerofield.datasets.read import read_labelled_scenes
from aerofield.datasets.vector import to_quads_on
from aerofield.errors import DatasetError
from aerofield.geo.crs import WGS84
from tests.datasets.samples import NAMES, QUADS, on_map, saved
from tests.helpers import CRS, noise, utm, write_raster

pytestmark = pytest.mark.filterwarnings("ignore:'crs' was not provided")


def read_vector_labels(scenes, labels, *columns, **options):
    return read_labelled_scenes(scenes, "val", labels, *columns, **options)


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
        ({"name": ["Town Pool", None, None]}, None, ["boats"] * 3),
        ({"NAME": ["Ada", "Bea", None, None], "Type": ["old", *[None] * 3]}, None, ["boats"] * 4),
        ({"Classname": ["a", "b"], "Classvalue": [1, 2]}, None, ["a", "b"]),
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
        (on_map(QUADS).shortest_line(shapely.Point(0, 0)), {}, "no polygons"),
        (on_map(QUADS[:0]), {}, "no polygons"),
        (on_map(QUADS, kind=NAMES), {"class_column": "art"}, "choose from kind"),
        (on_map(QUADS, way=["5", "NE"]), {"heading_column": "way"}, "feature 2, has 'NE'"),
    ],
)
def test_a_mistake_is_named(tmp_path, image, frame, options, words):
    with pytest.raises(DatasetError, match=words):
        read_vector_labels([image], saved(frame, tmp_path / "a.gpkg"), **options)


def test_the_choice_of_class_column_is_printed(image, caplog):
    read_vector_labels([image], on_map(QUADS, kind=NAMES))
    (scene,) = read_vector_labels([image], on_map(QUADS).geometry)
    assert "the class is the column 'kind'" in caplog.messages[0]
    assert "the class is 'object'" in caplog.messages[1]
    assert scene.unnamed


def test_dragged_rectangles_are_upright(image):
    turned = on_map(QUADS).rotate(30)
    assert [read_vector_labels([image], f)[0].upright for f in (on_map(QUADS), turned)] == [1, 0]


def test_points_have_no_size_and_an_outline_among_them_gives_its_centre(image):
    one, other = on_map(QUADS).geometry
    far = on_map(QUADS + 500).centroid[0]
    shapes = [one.centroid, other, shapely.MultiPoint([one.centroid, far])]
    (scene,) = read_vector_labels([image], geopandas.GeoSeries(shapes, crs=CRS).to_crs(4326))
    assert (scene.points, scene.upright, scene.faults["off_scene"]) == (True, False, 1)
    expected = np.repeat(QUADS.mean(axis=1)[[0, 1, 0], None], 4, axis=1)
    assert scene.labels.quads == pytest.approx(expected, abs=0.01)


def test_files_divide_the_classes(tmp_path, image):
    files = [saved(on_map([q]), tmp_path / f"{n}.gpkg") for q, n in zip(QUADS, NAMES, strict=True)]
    as_a_shell_expands_a_glob = ([image, files[1]], files[:1])
    ways = [([image], files), ([image], tmp_path), ([image], tmp_path / "*.gpkg")]
    for scenes, labels in [*ways, as_a_shell_expands_a_glob]:
        assert sorted(read_vector_labels(scenes, labels)[0].labels.names) == sorted(NAMES)


@pytest.mark.parametrize("suffix", ["json", "csv"])
def test_a_file_for_each_scene_labels_that_scene_alone(tmp_path, suffix, caplog):
    """The scenes show one place in different years."""
    years = [write_raster(tmp_path / f"{year}.tif", noise(50, 100)) for year in (2016, 2018, 2020)]
    (folder := tmp_path / "trees").mkdir()
    for year, quads in {2016: QUADS, 2018: QUADS[:0], 2022: QUADS[:1]}.items():
        if suffix == "json":
            saved(on_map(quads).centroid, folder / f"{year}.json", driver="GeoJSON")
        else:
            rows = "".join(f"{x},{y}\n" for x, y in quads.mean(axis=1))
            (folder / f"{year}.csv").write_text(f"x,y\n{rows}")
    first, second = read_vector_labels(years, folder)
    assert first.labels.centres == pytest.approx(QUADS.mean(axis=1), abs=0.01)
    assert (first.labels.names.tolist(), len(second.labels)) == (["trees"] * 2, 0)
    assert "that no file labels are left out (1)" in caplog.text


def csv_of(header, points, delimiter=","):
    return "\n".join([header, *(f"{x}{delimiter}{y}" for x, y in points)])


ON_MAP = on_map(QUADS).centroid
METRES, DEGREES = (points.get_coordinates().to_numpy() for points in (ON_MAP, ON_MAP.to_crs(4326)))
POINT_TABLES = {
    "the scene's CRS": csv_of("X,Y", METRES),
    "named degrees": csv_of("Latitude,Longitude", DEGREES[:, ::-1]),
    "unnamed degrees": csv_of("x,y", DEGREES),
    "pixels": csv_of("x,y", QUADS.mean(axis=1)),
    "WKT": "\n".join(["WKT", *ON_MAP.to_wkt()]),
    "Excel": "\ufeffsep=;\r\n" + csv_of("Easting (m);Northing (m)", METRES, ";").replace(".", ","),
    "titled": "Trees, 2024\n\n" + csv_of("x\ty", METRES, "\t") + "\n\t\n",
}


@pytest.mark.parametrize("text", POINT_TABLES.values(), ids=POINT_TABLES)
def test_points_as_csv(tmp_path, image, text):
    (file := tmp_path / "trees.CSV").write_text(text, "utf-8")
    (scene,) = read_vector_labels([image], file)
    assert scene.points
    assert scene.labels.centres == pytest.approx(QUADS.mean(axis=1), abs=0.01)
    assert scene.labels.names.tolist() == ["trees"] * 2


def test_a_csv_takes_its_crs_from_a_prj_and_its_heading_with_a_decimal_comma(tmp_path, image):
    frame = on_map(QUADS[:1]).to_crs(3857)
    (tmp_path / "boats.prj").write_text(frame.crs.to_wkt())
    (file := tmp_path / "boats.csv").write_text(f"WKT;heading\n{frame.geometry[0].wkt};90,5")
    (scene,) = read_vector_labels([image], file)
    assert scene.labels.quads[0] == pytest.approx(np.roll(QUADS[0], -1, axis=0), abs=0.01)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("x,y,label\n1,2,Båt".encode("cp1252"), "save it as UTF-8"),
        ("x,y\n1,2".encode("utf-16"), "save it as UTF-8"),
        (b"a,b\n1,2", "no columns of geometry"),
        (b"x,y\n1,2\n\n3,north", "line 4, has 'north' for y"),
        (b'x,y\n"1,234",2', "line 2, has '1,234'"),
        (b"x,y\n1,5,2,5", "line 2, has more cells"),
        (b"wkt\nPOINT (1)", "line 2, has no valid WKT"),
        (b'wkt\n"CIRCULARSTRING (0 0, 1 1, 2 0)"', "no curves"),
        pytest.param(b"wkt\n" + b"GEOMETRYCOLLECTION(" * 99_999, "no valid WKT", id="nested"),
        (b"image,x,y,width,height\na.tif,1,2,3,4", "corner or its centre"),
        (b"x,y\n10.51,40.21\n10.52,40.22", "outside the imagery"),
    ],
)
def test_a_mistake_in_a_csv_is_named(tmp_path, image, content, words):
    (file := tmp_path / "trees.csv").write_bytes(content)
    with pytest.raises(DatasetError, match=words):
        read_vector_labels([image], file)


def test_a_pixel_on_the_top_row_does_not_put_a_csv_on_the_map(tmp_path):
    photo = write_raster(tmp_path / "a.tif", noise(50, 100), crs=None)
    (file := tmp_path / "birds.csv").write_text("x,y\n5,0\n20,30\n40,10")
    assert read_vector_labels([photo], file)[0].labels.centres.tolist() == [
        [5, 0],
        [20, 30],
        [40, 10],
    ]


def test_a_file_named_as_the_scene_does_not_shut_out_another(tmp_path, image):
    files = [saved(on_map(QUADS[:1]), tmp_path / f"{name}.gpkg") for name in (image.stem, "more")]
    assert len(read_vector_labels([image], files)[0].labels) == 2
