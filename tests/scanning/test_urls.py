import os
import subprocess
import sys
from pathlib import Path

import pytest

import aerofield
from aerofield.scanning.checkpoint import Checkpoint
from tests.helpers import assert_same, refusal, write_raster


@pytest.fixture
def url(tmp_path, pixels, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    write_raster(tmp_path / "drawn.tif", pixels, driver="COG")
    command = [sys.executable, Path(__file__).with_name("range_server.py"), tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        yield f"http://127.0.0.1:{int(server.stdout.readline())}/drawn.tif"
        server.kill()


def test_a_url_is_scanned_and_its_signature_is_not_saved(tmp_path, url, found):
    assert_same(aerofield.scan(f"{url}?signature=hunter2", tmp_path / "out.gpkg"), found)
    assert b"hunter2" not in (tmp_path / "out.gpkg").read_bytes()


@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_url_resumes_while_its_etag_holds(tmp_path, url, monkeypatch, is_replaced):
    scenes, output = [f"{url}?signature=hunter2", tmp_path / "missing.tif"], tmp_path / "out.gpkg"
    with pytest.raises(aerofield.IncompleteScanError):
        aerofield.scan(scenes, output)
    assert b"hunter2" not in (tmp_path / "out.gpkg.progress").read_bytes()
    if is_replaced:
        os.utime(tmp_path / "drawn.tif", (1e9, 1e9))
    put, saved = Checkpoint.put, []
    monkeypatch.setattr(Checkpoint, "put", lambda *arguments: saved.append(put(*arguments)))
    with pytest.raises(aerofield.IncompleteScanError) as raised:
        aerofield.scan(scenes, output)
    assert bool(saved) == is_replaced
    assert len(raised.value.detections) > 0


def test_a_failing_read_is_retried(tmp_path, url, found):
    (tmp_path / "failures").write_bytes(b"x" * 5)
    assert_same(aerofield.scan(url), found)
    assert not (tmp_path / "failures").read_bytes()


def test_a_missing_url_gets_one_line(tmp_path, url):
    line = refusal("scan", f"{url}f?signature=hunter2", "-o", tmp_path / "out.gpkg")
    assert "404" in line
    assert "hunter2" not in line
