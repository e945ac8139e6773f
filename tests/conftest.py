import os

import pytest
import rasterio
from hypothesis import settings

import aerofield
from aerofield.demo.scene import write_scene

pytest.register_assert_rewrite("tests.helpers")
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")

# Scripts that tests run in processes of their own: looking in them for doctests would run them.
collect_ignore = [
    "export/render_in_qgis.py",
    "qgis_plugin/run_in_qgis.py",
    "qgis_plugin/stand_in.py",
    "scanning/range_server.py",
]


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ.setdefault("AEROFIELD_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def scene(tmp_path_factory):
    """The demo's drawn scene: 1440 x 1040 px at 0.25 m, in UTM."""
    path = tmp_path_factory.mktemp("drawn") / "drawn.tif"
    write_scene(path)
    return path


@pytest.fixture(scope="session")
def pixels(scene):
    with rasterio.open(scene) as dataset:
        return dataset.read()


@pytest.fixture(scope="session")
def found(scene):
    return aerofield.scan(scene)


@pytest.fixture(scope="session")
def saved(scene):
    """The drawn scene's result, as a GeoPackage beside it. Tests must not change it."""
    aerofield.scan(scene, scene.with_suffix(".gpkg"))
    return scene.with_suffix(".gpkg")
