"""A full disk, or a kill, at each write of each command leaves every earlier file whole."""

import os
import random
import shutil
from collections import Counter
from pathlib import Path

import pytest

from aerofield.export.formats import FORMATS
from aerofield.files import KEPT_FOLDER
from tests.files.failing_disk import REMOVALS, filling_disk, watching_writes
from tests.helpers import run, write_raster
from tests.training.ships import TORCH

TABLES = sorted({kind.name: suffix for suffix, kind in reversed(FORMATS.items())}.values())
LABELLED = "a.tif --labels labels.gpkg"
BRIEFLY = f"--recipe brief.toml --base imagenet --device {TORCH}"
RECIPE = """
steps = 1
batch_size = 2
crop = 64
pretrained = false
scan.passes = [{ reduction = 1 }]
net = { encoder = "test_resnet", widths = [16, 16, 16, 16], head_widths = [16, 16, 16] }
"""
COMMANDS = {
    # name: (command, the output that someone then edits)
    **{f"scan{end}": (f"scan a.tif -o out{end}", f"out{end}") for end in TABLES},
    "scan-pictures": ("scan a.tif -o out.gpkg --preview out.png --fields out.tif", "out.png"),
    "scan-folder": ("scan a.tif -o out/", None),
    "tile": (f"tile {LABELLED} -o out --tile 128", "out/labelTxt/a__1__0___0.txt"),
    "eval": (f"eval {LABELLED} --detections labels.gpkg --errors out.gpkg", "out.gpkg"),
    "count": ("count labels.gpkg --grid 20 -o out.gpkg", "out.gpkg"),
    "count.csv": ("count labels.gpkg --grid 20 -o out.csv", None),
    "report": ("report labels.gpkg -o out.html --plots 1", "out.html"),
    "train": (f"train {LABELLED} -o out.safetensors {BRIEFLY}", "out.training.png"),
    "demo": ("demo -o out", "out/preview.png"),
}
TIMES_BYTES = 64
"""Two whole outputs may differ in size by this much, for the times that they hold."""


def read_all(folder):
    """The content of each file that a user sees, or added to an output folder."""
    files = (file for file in folder.rglob("*") if file.is_file())
    return {
        file.relative_to(folder): file.read_bytes()
        for file in files
        if not any(mark in str(file) for mark in (".aerofield-", ".progress", ".work"))
    }


class Job:
    """A command that has been run once in a folder, where someone has since worked."""

    def __init__(self, tmp_path, inputs, command, edited):
        self.folder, self._saved, self._links = (tmp_path / n for n in ("job", "saved", "links"))
        shutil.copytree(inputs, self.folder)
        self._words = [
            os.path.join(self.folder, word) if "." in word or word.startswith("out") else word
            for word in command.split()
        ]
        self.precious = set(read_all(self.folder))
        assert self.run().exit_code == 0
        for name in filter(None, [edited, (self.folder / "out").is_dir() and "out/.notes"]):
            with (self.folder / name).open("ab") as file:
                file.write(b"\n")
            self.precious.add(Path(name))
        self.before = read_all(self.folder)
        shutil.copytree(self.folder, self._saved)

    def reset(self):
        for folder in (self.folder, self._links):
            shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(self._saved, self.folder)
        shutil.copytree(self.folder, self._links, copy_function=os.link)

    def run(self):
        return run(*self._words, "--overwrite")

    def check(self, now, finished):
        """Each earlier file is whole in its place, or is kept, or has a whole successor."""
        assert read_all(self._links) == self.before, "a file was written in place"
        kept = {(name.name, now[name]) for name in now if KEPT_FOLDER in name.parts}
        for name, content in self.before.items():
            if now.get(name) != content and (name.name, content) not in kept:
                assert name not in self.precious, f"{name} is lost"
                assert name in now, f"{name} is gone"
            if now.get(name, content) != content:
                assert len(now[name]) == pytest.approx(len(finished[name]), abs=TIMES_BYTES), name


@pytest.fixture(scope="module")
def inputs(tmp_path_factory, pixels):
    folder = tmp_path_factory.mktemp("inputs")
    write_raster(folder / "a.tif", pixels[:, 480:672, :192])
    assert run("scan", folder / "a.tif", "-o", folder / "labels.gpkg").exit_code == 0
    (folder / "brief.toml").write_text(RECIPE)
    return folder


@pytest.fixture(scope="module")
def tried():
    """The formats share most of a scan's writes, and the disk need fill at each only once."""
    return set()


@pytest.mark.parametrize("name", COMMANDS)
def test_every_earlier_file_stays_whole(tmp_path, inputs, tried, name):
    job, writes, moments = Job(tmp_path, inputs, *COMMANDS[name]), Counter(), []

    # A kill leaves the folder just as it is at that moment, so one run shows what each would leave.
    def look(kind, place):
        writes[kind, place] += 1
        moments.append(read_all(job.folder))

    job.reset()
    with watching_writes(job.folder, look):
        assert job.run().exit_code == 0
    finished = read_all(job.folder)
    for moment in [*moments, finished]:
        job.check(moment, finished)

    rng, refusals = random.Random(0), 0
    for write, times in writes.items():
        if write[0] not in REMOVALS and write not in tried:
            tried.add(write)
            job.reset()
            with filling_disk(job.folder, write, rng.randrange(times)) as filled:
                result = job.run()
            assert filled
            job.check(read_all(job.folder), finished)
            assert not list(job.folder.rglob(".aerofield-*"))
            if result.exit_code:
                refusals += 1
                assert "room" in result.output.splitlines()[-1]
    assert refusals
