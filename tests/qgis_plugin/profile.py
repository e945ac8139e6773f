"""A temporary QGIS profile with the plugin installed from its zip, and a QGIS process in it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import geopandas

from tests.helpers import ROOT

# Debian 12's launcher adds a desktop option that qgis_process refuses; the program is the .bin.
QGIS_PROCESS = shutil.which("qgis_process")
QGIS_PROCESS = QGIS_PROCESS and (shutil.which(f"{QGIS_PROCESS}.bin") or QGIS_PROCESS)
HERE = Path(__file__).parent
REPLY = "reply: "


def build_zip(folder):
    command = [sys.executable, ROOT / "qgis_plugin" / "build_zip.py", folder]
    return subprocess.check_output(command, text=True).strip()


def write_program(path, code):
    """An executable that runs Python code with this checkout's aerofield."""
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!{sys.executable}\nimport sys; sys.path.insert(0, {str(ROOT)!r})\n{code}")
    path.chmod(0o755)
    return path


def extent_of(bounds, crs):
    left, bottom, right, top = bounds
    return f"{left},{right},{bottom},{top} [{crs}]"


def written(seen, layer=None):
    """The layer that a run wrote, or another of its file."""
    assert "error" not in seen, seen["error"]
    path, name = seen["results"]["OUTPUT"].split("|layername=")
    return geopandas.read_file(path, layer=layer or name)


class Profile:
    def __init__(self, home):
        self.home, self.temp = home, home / "temp"
        folder = home / "profiles" / "default"
        shutil.unpack_archive(build_zip(home), folder / "python" / "plugins")
        for subfolder in (self.temp, folder / "QGIS", folder / "processing" / "scripts"):
            subfolder.mkdir(parents=True)
        shutil.copy(HERE / "run_in_qgis.py", folder / "processing" / "scripts")
        command = write_program(
            home / "my programs" / "aerofield",
            "from aerofield.cli.main import main\nif __name__ == '__main__': main()",
        )
        for version in (3, 4):
            (folder / "QGIS" / f"QGIS{version}.ini").write_text(
                "[PythonPlugins]\naerofield_qgis=true\n"
                f"[Processing]\nConfiguration\\AEROFIELD_COMMAND={command}\n"
            )

    def start(self, *arguments, **variables):
        """Start ``qgis_process run``."""
        environment = {
            "HOME": str(self.home),
            "QGIS_CUSTOM_CONFIG_PATH": str(self.home),
            "TMPDIR": str(self.temp),
            "PATH": f"{Path(QGIS_PROCESS).parent}:/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "QT_QPA_PLATFORM": "offscreen",
            "AEROFIELD_CACHE": os.environ["AEROFIELD_CACHE"],
        }
        return subprocess.Popen(
            [QGIS_PROCESS, "run", *arguments], cwd=self.home, env=environment | variables,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
            encoding="utf-8",
        )  # fmt: skip


class Qgis:
    """One QGIS process that runs algorithms on request, since starting one is slow."""

    def __init__(self, profile, **variables):
        self.home = profile.home
        self._process = profile.start("script:serve", **variables)

    def run(self, algorithm, **case):
        """Return what QGIS saw of a run. ``run_in_qgis.py`` says what a case may hold."""
        request = json.dumps({"algorithm": algorithm, **case}, default=str)
        print(request, file=self._process.stdin, flush=True)
        for line in self._process.stdout:
            if REPLY in line:
                return json.loads(line.split(REPLY, 1)[1])
            print(line, end="")
        raise AssertionError(f"QGIS ended with status {self._process.wait()}")

    def close(self):
        try:
            self._process.communicate(timeout=30)
        finally:
            self._process.kill()
