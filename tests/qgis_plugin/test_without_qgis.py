"""What needs no QGIS: the zip, and the environments of other systems."""

import ast
import configparser
import os
import sys
import zipfile

import pytest

from qgis_plugin.command.environment import without_qgis
from tests.qgis_plugin.profile import build_zip


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    with zipfile.ZipFile(build_zip(tmp_path_factory.mktemp("zip"))) as opened:
        yield opened


def test_the_zip_has_one_folder_and_its_metadata(archive):
    assert {name.split("/")[0] for name in archive.namelist()} == {"aerofield_qgis"}
    metadata = configparser.ConfigParser()
    metadata.read_string(archive.read("aerofield_qgis/metadata.txt").decode())
    general = metadata["general"]
    assert all(general[key] for key in ("name", "version", "description", "about", "author"))
    assert (general["qgisMinimumVersion"], general["qgisMaximumVersion"]) == ("3.22", "4.99")


def test_the_plugin_imports_only_what_comes_with_qgis(archive):
    imported = set()
    for name in (name for name in archive.namelist() if name.endswith(".py")):
        for node in ast.walk(ast.parse(archive.read(name), feature_version=(3, 8))):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module)
    packages = {name.split(".")[0] for name in imported}
    assert packages - sys.stdlib_module_names == {"qgis", "processing", "osgeo", "numpy"}


def test_osgeo4w_is_taken_out_of_the_environment(monkeypatch):
    monkeypatch.setattr(os, "pathsep", ";")
    own = {"SYSTEMROOT": r"C:\Windows", "GDAL_HTTP_PROXY": "proxy:80", "PROJECTS": "D:"}
    of_qgis = dict.fromkeys(["PYTHONHOME", "GDAL_DRIVER_PATH", "PROJ_LIB", "PROJ_DATA"], "x")
    of_qgis |= {"OSGEO4W_ROOT": r"C:\OSGeo4W", "PATH": r"c:/osgeo4w/bin;C:\Windows;C:\OSGeo4W"}
    assert without_qgis(own | of_qgis) == own | {"PATH": r"C:\Windows"}


def test_a_macos_bundle_is_taken_out_of_the_environment():
    bundle = "/Applications/QGIS-LTR.app/Contents/MacOS"
    of_qgis = dict.fromkeys(["PYTHONHOME", "DYLD_LIBRARY_PATH", "__PYVENV_LAUNCHER__"], bundle)
    path = os.pathsep.join([f"{bundle}/bin", "/usr/bin"])
    assert without_qgis(of_qgis | {"PATH": path}) == {"PATH": "/usr/bin"}
