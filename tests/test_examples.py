import shutil
import subprocess
import sys

import geopandas
import pytest
import shapely

from aerofield.demo.scene import CRS, NORTH, WEST
from tests.helpers import ROOT, assert_same


def example(name, *arguments):
    return subprocess.check_output(
        [sys.executable, ROOT / "examples" / name, *arguments], text=True
    )


@pytest.fixture(scope="module")
def batch(tmp_path_factory, scene):
    folder = tmp_path_factory.mktemp("batch")
    shutil.copy(scene, folder)
    return folder / "out.gpkg", example("batch.py", folder, folder / "out.gpkg", "1")


def test_the_batch_script(batch, found):
    output, printed = batch
    assert f"{len(found)} objects" in printed
    assert_same(geopandas.read_file(output, layer="detections"), found)


def test_cars_per_parcel(tmp_path, batch, found):
    def parcel(left, top, right, bottom):
        return shapely.box(WEST + left, NORTH - bottom, WEST + right, NORTH - top)

    car_park, lawn, half_outside = (
        parcel(5, 121, 100, 190),
        parcel(137, 120, 143, 130),
        parcel(-20, 105, 60, 120),
    )
    geopandas.GeoSeries([car_park, lawn, half_outside], crs=CRS).to_crs(4326).to_file(
        tmp_path / "p.gpkg"
    )
    example("cars_per_parcel.py", batch[0], tmp_path / "p.gpkg", tmp_path / "out.gpkg")
    counts = geopandas.read_file(tmp_path / "out.gpkg").cars
    assert counts[0] == found[found.label == "small-vehicle"].centroid.within(car_park).sum() > 50
    assert counts[1] == 0
    assert counts.isna().tolist() == [False, False, True]
