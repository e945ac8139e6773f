"""Real dask processes, over loopback."""

import os
import signal
import subprocess
import sys

import geopandas
import numpy as np
import pytest
from distributed import Client, LocalCluster

import aerofield
from aerofield.errors import SceneError
from aerofield.scanning import cluster as cluster_module
from aerofield.scanning.checkpoint import Checkpoint
from aerofield.scanning.cluster import ClusterExecutor
from tests.helpers import assert_same, refusal, run, write_raster


@pytest.fixture(scope="module")
def large(tmp_path_factory, pixels):
    path = write_raster(
        tmp_path_factory.mktemp("large") / "a.tif", np.tile(pixels, (1, 2, 2)), tiled=True
    )
    return path, aerofield.scan(path)


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_two_workers_give_what_one_process_does(large):
    assert_same(aerofield.scan(large[0], workers=2, region_tiles=3), large[1])


def test_an_outside_scheduler_gives_the_same_and_is_left_clean(tmp_path, large, client):
    address = client.scheduler.address
    assert run("scan", large[0], "-o", tmp_path / "out.gpkg", "--scheduler", address).exit_code == 0
    assert_same(geopandas.read_file(tmp_path / "out.gpkg", layer="detections"), large[1])
    plugins = client.run(lambda dask_worker: " ".join(dask_worker.plugins))
    assert len(plugins) == 2
    assert not any("aerofield" in names for names in plugins.values())


def test_a_killed_worker_loses_nothing(large, client, monkeypatch):
    doomed, put = [min(client.run(os.getpid).values())], Checkpoint.put

    def put_and_kill(*arguments):
        put(*arguments)
        while doomed:
            os.kill(doomed.pop(), signal.SIGKILL)

    monkeypatch.setattr(Checkpoint, "put", put_and_kill)
    assert_same(aerofield.scan(large[0], client=client, region_tiles=2), large[1])
    assert not doomed


def test_a_worker_that_cannot_see_a_path_says_so(tmp_path, pixels, client, monkeypatch):
    path, start = write_raster(tmp_path / "a.tif", pixels), ClusterExecutor.run
    monkeypatch.setattr(ClusterExecutor, "run", lambda *a: path.unlink() or start(*a))
    with pytest.raises(SceneError, match=r"worker at tcp://127\.0\.0\.1.* cannot see .*a\.tif"):
        aerofield.scan(path, client=client)


def test_a_scheduler_that_is_not_there(tmp_path, scene, monkeypatch):
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as gone:
        address = gone.scheduler_address
    monkeypatch.setattr(cluster_module, "CONNECT_SECONDS", 1)
    assert "Cannot reach" in refusal(
        "scan", scene, "-o", tmp_path / "o.gpkg", "--scheduler", address
    )


STALLING_SCAN = """
import sys, time, aerofield
from aerofield.scanning.checkpoint import Checkpoint
put, saved = Checkpoint.put, []
def put_and_stall(*arguments):
    saved.append(put(*arguments))
    if len(saved) == 6:
        print(flush=True)
        time.sleep(60)
Checkpoint.put = put_and_stall
aerofield.scan(*sys.argv[1:], region_tiles=2)
"""


def test_a_killed_run_resumes_on_a_cluster(tmp_path, large, client, monkeypatch):
    output = tmp_path / "out.gpkg"
    with subprocess.Popen(
        [sys.executable, "-c", STALLING_SCAN, large[0], output], stdout=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        process.kill()
    assert not output.exists()
    ask, answers = Checkpoint.device_of, []
    monkeypatch.setattr(Checkpoint, "device_of", lambda *a: answers.append(ask(*a)) or answers[-1])
    assert_same(aerofield.scan(large[0], output, client=client, region_tiles=2), large[1])
    assert sum(map(bool, answers)) == 6 < len(answers)
    assert os.listdir(tmp_path) == ["out.gpkg"]
