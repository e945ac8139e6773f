import os

import pytest

from aerofield.scanning.run import BAR
from tests.qgis_plugin.profile import HERE, QGIS_PROCESS, Profile, Qgis, write_program

QGIS_VARIABLES = {"PYTHONPATH": "/qgis/python", "GDAL_CACHEMAX": "900", "PROJ_NETWORK": "OFF"}


@pytest.fixture(scope="session")
def new_profile(tmp_path_factory):
    if not (QGIS_PROCESS or os.environ.get("CI")):
        pytest.skip("needs qgis_process")
    return lambda: Profile(tmp_path_factory.mktemp("qgis"))


@pytest.fixture(scope="package")
def qgis(new_profile):
    process = Qgis(new_profile(), BAR=BAR, **QGIS_VARIABLES)
    yield process
    process.close()


@pytest.fixture
def stand_in(tmp_path):
    """A command that copies its input files beside itself, and records its arguments there."""
    return write_program(tmp_path / "given" / "aerofield", (HERE / "stand_in.py").read_text())
