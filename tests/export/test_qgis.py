import json
import os
import subprocess
from pathlib import Path

import geopandas
import numpy as np
import pytest
from PIL import Image

import aerofield
from aerofield.export.style import class_colour
from tests.helpers import linear_rpcs, quads_of, write_raster
from tests.perfect import LAYOUT

SYSTEM_PYTHON = "/usr/bin/python3"
HAS_QGIS = Path("/usr/lib/python3/dist-packages/qgis").is_dir()
pytestmark = pytest.mark.skipif(not (HAS_QGIS or os.environ.get("CI")), reason="needs python3-qgis")


def render(scene, folder):
    found = aerofield.scan(scene, folder / "out.gpkg")
    script = Path(__file__).with_name("render_in_qgis.py")
    command = [SYSTEM_PYTHON, script, scene, folder / "out.gpkg", folder / "map.png"]
    environment = {"QT_QPA_PLATFORM": "offscreen", "HOME": str(folder), "PATH": "/usr/bin:/bin"}
    seen = json.loads(subprocess.check_output(command, env=environment))
    return found, seen, np.array(Image.open(folder / "map.png").convert("RGB"), int)


@pytest.mark.parametrize("crs", ["EPSG:32631", None])
def test_qgis_draws_the_objects_styled_over_their_scene(tmp_path, pixels, crs):
    found, seen, picture = render(write_raster(tmp_path / "a.tif", pixels, crs=crs), tmp_path)
    assert seen["features"] == len(found)
    assert seen["same_crs"] or crs is None
    assert seen["categories"] == [*LAYOUT.names, "other"]
    assert seen["coverage"] == "categorizedSymbol"
    assert seen["choices"] == list(LAYOUT.names)
    first, second = found.iloc[0], found.iloc[1]
    assert f"<b>{first.label}</b> #1 <br>score {first.score:.2f}" in seen["tip"]
    assert seen["drawn"]["id"] == len(found) + 1
    if crs:
        sizes, drawn, reshaped = ["length_m", "width_m"], seen["drawn"], seen["reshaped"]
        assert [drawn[n] for n in sizes] == pytest.approx(sorted(first[sizes])[::-1], abs=0.01)
        assert [reshaped[n] for n in sizes] == pytest.approx(list(2 * second[sizes]), abs=0.01)
        assert drawn["axis_deg"] == pytest.approx(first.axis_deg, abs=0.02)
        assert (drawn["lon"], drawn["lat"]) == pytest.approx((first.lon, first.lat), abs=1e-7)
    left, bottom, right, top = seen["extent"]

    def shows(colour, point):
        col, row = (
            int((point[0] - left) / (right - left) * 1440),
            int((top - point[1]) / (top - bottom) * 1040),
        )
        return (
            np.abs(picture[row - 1 : row + 2, col - 1 : col + 2] - colour).sum(axis=2).min() < 130
        )

    for label, has_arrow in (("plane", True), ("storage-tank", False)):
        quad, colour = (
            quads_of(found[found.label == label])[0],
            class_colour(LAYOUT.names.index(label)),
        )
        middle, front, back = quad.mean(axis=0), quad[:2].mean(axis=0), quad[2:].mean(axis=0)
        assert shows(colour, quad[1:3].mean(axis=0))
        assert shows(colour, (middle + front) / 2) == has_arrow
        assert not shows(colour, (middle + back) / 2)


def test_an_rpc_scene_is_placed_where_qgis_places_it(tmp_path, pixels):
    rpcs = linear_rpcs((520, 720), (520, 720), (0.00117, 0.00228), shear=0.2)
    seen = render(write_raster(tmp_path / "a.tif", pixels, crs=None, rpcs=rpcs), tmp_path)[1]
    coverage = geopandas.read_file(tmp_path / "out.gpkg", layer="coverage")
    assert coverage.total_bounds == pytest.approx(seen["extent"], abs=1e-5)
