import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.helpers import ROOT

PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]


@pytest.fixture(params=["links", "plain files"])
def checkout(request, tmp_path):
    """The project's files; as git leaves them on Windows, its two links are plain files."""
    folder = tmp_path / "checkout"
    for name in ("aerofield", "tiling", "cli"):
        shutil.copytree(ROOT / name, folder / name, True, shutil.ignore_patterns("__pycache__"))
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    if request.param == "plain files":
        for name in ("tiling", "cli"):
            (folder / "aerofield" / name).unlink()
            (folder / "aerofield" / name).write_text(f"../{name}")
    return folder


def install_and_run_the_demo(requirement, folder):
    site, home = folder / "site", folder / "home"
    subprocess.check_call([*PIP, "install", *OFFLINE, "--target", site, requirement])
    home.mkdir()
    for name in ("tiling.py", "cli.py"):
        (home / name).write_text("raise SystemExit('a module of the user was imported')")
    code = "from aerofield.cli import main; print(main.__file__); main.main(['demo'])"
    environment = os.environ | {"PYTHONPATH": str(site)}
    printed = subprocess.check_output(
        [sys.executable, "-c", code], cwd=home, env=environment, text=True
    )
    assert printed.startswith(str(site))
    assert "plane" in printed


def test_a_wheel_has_one_package_and_runs_the_demo(checkout, tmp_path):
    subprocess.check_call([*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, checkout])
    (wheel,) = tmp_path.glob("*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert {name.split("/")[0] for name in names if ".dist-info" not in name} == {"aerofield"}
    install_and_run_the_demo(wheel, tmp_path)


def test_a_git_url_runs_the_demo(checkout, tmp_path):
    git = ["git", "-C", checkout, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "All"]):
        subprocess.check_call([*git, *step])
    install_and_run_the_demo(f"git+{checkout.as_uri()}", tmp_path)
