import subprocess
import sys
import traceback
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pytest

from aerofield.errors import SceneError
from aerofield.tiling.raster.decoding import rasterfile
from aerofield.tiling.raster.dependencies import fingerprint
from aerofield.tiling.raster.gdal import redact_url
from aerofield.tiling.raster.inputs import find_scenes
from aerofield.tiling.raster.source import ReadOptions, describe
from tests.helpers import noise, utm, write_raster
from tests.tiling.rasters import AS_IT_IS, read_all, write_vrt, write_world_file


@pytest.fixture
def url(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("GDAL_HTTP_RETRY_DELAY", "0.01")
    monkeypatch.setattr(rasterfile, "RETRY_SECONDS", 0)
    write_raster(tmp_path / "a.tif", noise(900, 900), tiled=True)
    command = [sys.executable, Path(__file__).with_name("faulty_server.py"), tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        yield f"http://127.0.0.1:{int(server.stdout.readline())}/a.tif"
        server.kill()


def requests(folder):
    return (folder / "requests").read_text().splitlines()


@pytest.mark.parametrize("fault", ["403 0", "403 99999", "410 99999", "503 99999"])
@pytest.mark.parametrize("form", ["{0}?sig=hun/ter2", "/vsicurl?url={1}%3Fsig%3Dhunter2"])
def test_a_refusal_is_named_soon_and_without_the_signature(tmp_path, url, fault, form):
    (tmp_path / "fault").write_text(fault)
    with pytest.raises(SceneError, match=f"HTTP status {fault[:3]}") as raised:
        read_all(form.format(url, quote(url, safe="")), ReadOptions())
    assert "ter2" not in "".join(traceback.format_exception(raised.value))
    assert len(requests(tmp_path)) < 40


@pytest.mark.parametrize("fault", ["stall 0", "stall sidecars", "stall 99999"])
def test_a_stalled_server_fails_its_scene(tmp_path, monkeypatch, url, fault):
    monkeypatch.setenv("GDAL_HTTP_LOW_SPEED_TIME", "1")
    monkeypatch.setattr(rasterfile, "MAX_SECONDS_TO_RETRY", 0)
    (tmp_path / "fault").write_text(fault)
    with pytest.raises(SceneError, match="stopped answering"):
        read_all(url)


def test_the_users_retries_win(tmp_path, monkeypatch, url):
    (tmp_path / "fault").write_text("503 0")
    monkeypatch.setenv("GDAL_HTTP_MAX_RETRY", "0")
    with pytest.raises(SceneError, match="503"):
        describe(url, AS_IT_IS)
    assert len(requests(tmp_path)) <= 2


def test_a_replaced_or_restored_url_is_read_anew(tmp_path, url):
    def now(name):
        (scene,) = find_scenes([str(name)])
        return fingerprint(describe(scene, AS_IT_IS)), read_all(scene)[0, 0].tolist()

    vrt = write_vrt(
        tmp_path / "outer.vrt", write_vrt(tmp_path / "b.vrt", f"/vsicurl/{url}", 900).name, 900
    )
    before = [now(url), now(vrt)]
    assert [now(url), now(vrt)] == before
    (tmp_path / "a.tif").unlink()
    with pytest.raises(SceneError, match="404"):
        now(url)
    write_raster(tmp_path / "a.tif", noise(900, 900, seed=1), tiled=True)
    for (old, _), (new, row) in zip(before, [now(url), now(vrt)], strict=True):
        assert new != old
        assert row == noise(900, 900, seed=1)[0, 0].tolist()


def test_a_urls_world_file_and_prj_are_read(tmp_path, url):
    write_raster(tmp_path / "a.tif", noise(90, 90), crs=None)
    write_world_file(tmp_path / "a.tfw", utm())
    (tmp_path / "a.prj").write_text("EPSG:32631")
    assert np.isclose(describe(url, AS_IT_IS).gsd, 0.25, 0.01)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("https://me:p@ss@a.example/b.tif?sig=1&x=a@b", "https://a.example/b.tif"),
        ("https://a.example/my scene.tif?sig=1", "https://a.example/my scene.tif"),
        ("see s3://a/b?k=1 and ftp://me:pw@c/d now", "see s3://a/b and ftp://c/d now"),
        (
            "/vsizip/{/vsicurl/http://a/b.zip?sig=1}/c.tif",
            "/vsizip/{/vsicurl/http://a/b.zip}/c.tif",
        ),
        (
            "/vsicurl?header.Authorization=Bearer pw&url=http://a/b.tif?s=1&t=2",
            "/vsicurl/http://a/b.tif",
        ),
        ("/vsicurl?url=http%3A%2F%2Fme%3Apw%40a%2Fb.tif&cookie=pw", "/vsicurl/http://a/b.tif"),
        ("PG:dbname=a password='p w' table=b", "PG:dbname=a password= table=b"),
        ("/data/what?.tif", "/data/what?.tif"),
    ],
)
def test_secrets_are_redacted(text, expected):
    assert redact_url(text) == redact_url(expected) == expected
