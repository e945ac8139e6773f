"""Real dask processes, over loopback."""

import os
import signal
import socket
import ssl
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import geopandas
import numpy as np
import pytest
from distributed import Client, KilledWorker, LocalCluster
from rasterio.env import get_gdal_config

import aerofield
from aerofield.errors import AerofieldError, SceneError
from aerofield.runtime.devices import Device
from aerofield.scanning import cluster as cluster_module
from aerofield.scanning import worker as worker_module
from aerofield.scanning.checkpoint import Checkpoint
from aerofield.scanning.cluster import ClusterExecutor, start_local_cluster
from tests.helpers import assert_same, refusal, run, write_raster


def local_cluster(workers, **options):
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        **options,
    )


@pytest.fixture(scope="module")
def large(tmp_path_factory, pixels):
    path = write_raster(
        tmp_path_factory.mktemp("large") / "a.tif", np.tile(pixels, (1, 2, 2)), tiled=True
    )
    return path, aerofield.scan(path)


@pytest.fixture(scope="module")
def client():
    with local_cluster(2) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def after_first_region(monkeypatch):
    """A list of things to do when the first region is saved."""
    actions, put = [], Checkpoint.put

    def put_and_act(*arguments):
        put(*arguments)
        while actions:
            actions.pop()()

    monkeypatch.setattr(Checkpoint, "put", put_and_act)
    yield actions
    assert not actions


def test_two_workers_give_what_one_process_does(large):
    assert_same(aerofield.scan(large[0], workers=2, region_tiles=3), large[1])


def test_an_outside_scheduler_gives_the_same_and_is_left_clean(tmp_path, large, client):
    def state(dask_worker):
        return sorted(dask_worker.plugins), get_gdal_config("GDAL_CACHEMAX")

    address, before = client.scheduler.address, client.run(state)
    assert run("scan", large[0], "-o", tmp_path / "out.gpkg", "--scheduler", address).exit_code == 0
    assert_same(geopandas.read_file(tmp_path / "out.gpkg", layer="detections"), large[1])
    assert client.run(state) == before
    assert len(before) == 2


def test_a_workers_message_spells_options_for_the_shell(tmp_path, scene, client):
    options = "--scheduler", client.scheduler.address, "--device", "cuda:77"
    assert "--device" in refusal("scan", scene, "-o", tmp_path / "out.gpkg", *options)


def test_a_worker_that_cannot_see_a_path_says_so(tmp_path, pixels, client, monkeypatch):
    path, start = write_raster(tmp_path / "a.tif", pixels), ClusterExecutor.run
    monkeypatch.setattr(ClusterExecutor, "run", lambda *a: path.unlink() or start(*a))
    with pytest.raises(SceneError, match=r"worker at tcp://127\.0\.0\.1.* cannot see .*a\.tif"):
        aerofield.scan(path, client=client)


@pytest.mark.parametrize("checker", [cluster_module, worker_module], ids=["at first", "later"])
def test_another_version_of_aerofield_is_refused(scene, client, monkeypatch, checker):
    monkeypatch.setattr(checker, "__version__", "9.9")
    with pytest.raises(AerofieldError, match=r"has aerofield 0\..*install aerofield 9\.9 there"):
        aerofield.scan(scene, client=client)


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


def test_a_scan_carries_on_when_all_its_workers_die_and_come_back(
    large, client, after_first_region
):
    doomed = set(client.run(os.getpid).values())
    after_first_region += [lambda pid=pid: os.kill(pid, signal.SIGKILL) for pid in doomed]
    assert_same(aerofield.scan(large[0], client=client, region_tiles=2), large[1])
    assert not doomed & set(client.run(os.getpid).values())


def test_an_adaptive_cluster_grows_from_nothing_and_after_its_last_worker(
    scene, found, after_first_region, monkeypatch, caplog
):
    def let_the_worker_retire():
        deadline = time.monotonic() + 60
        while client.nthreads():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    monkeypatch.setattr(cluster_module, "TASKS_SUBMITTED", 1)  # so that the worker falls idle
    monkeypatch.setattr(cluster_module, "SILENCE_SECONDS", 0.01)
    after_first_region.append(let_the_worker_retire)
    with (
        local_cluster(0, processes=False, protocol="tcp") as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        cluster.adapt(minimum=0, maximum=1, interval="0.2s", wait_count=3)
        assert_same(aerofield.scan(scene, client=client, region_tiles=2), found)
    assert "has no workers: waiting for one" in caplog.text


def test_a_scene_that_kills_its_workers_is_a_failure_and_no_crash():
    def result():
        raise KilledWorker("task", SimpleNamespace(address="here"), 3)

    task = SimpleNamespace(paths=["https://example.invalid/a.tif?signature=hunter2"])
    (done,) = cluster_module._results([task], SimpleNamespace(result=result))
    (message,) = done.result.failures.values()
    assert "kept dying on https://example.invalid/a.tif: " in message


def test_a_scheduler_that_is_lost_or_not_there(tmp_path, scene, monkeypatch):
    monkeypatch.setattr(cluster_module, "CONNECT_SECONDS", 2)
    monkeypatch.setattr(cluster_module, "SILENCE_SECONDS", 0.1)
    with local_cluster(0) as cluster:
        command = "scan", scene, "-o", tmp_path / "o.gpkg", "--scheduler", cluster.scheduler_address
        closer = threading.Thread(target=cluster.close)
        monkeypatch.setattr(cluster_module.log, "warning", lambda *_: closer.start())
        assert "Lost the dask scheduler" in refusal(*command)
        closer.join()
    assert "Cannot reach" in refusal(*command)
    assert not os.listdir(tmp_path)


def test_a_local_cluster_admits_only_its_own_client():
    anonymous = ssl.create_default_context()
    anonymous.check_hostname, anonymous.verify_mode = False, ssl.CERT_NONE
    with start_local_cluster(1) as client:
        nanny = client.run(lambda dask_worker: dask_worker.nanny)
        for address in (client.scheduler.address, *nanny.keys(), *nanny.values()):
            assert address.startswith("tls://127.0.0.1:")
            port = int(address.rpartition(":")[2])
            with (
                pytest.raises((ssl.SSLError, ConnectionError)),
                socket.create_connection(("127.0.0.1", port), 30) as plain,
                anonymous.wrap_socket(plain, suppress_ragged_eofs=False) as connection,
            ):
                connection.recv(1)  # dask greets whoever it admits


@pytest.mark.parametrize(
    ("names", "visible", "expected"),
    [
        ([0, 1, 2], [None] * 3, [0, 1, 0]),
        (["tcp://b", "tcp://a"], [None] * 2, [0, 1]),
        ([0, 1], ["0,1", "1,0"], [0, 0]),
    ],
    ids=["numbered", "in order of starting", "rotated by dask-cuda"],
)
def test_workers_on_one_machine_take_different_gpus(monkeypatch, names, visible, expected):
    def describe(number):
        if visible[number]:
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible[number])
        return worker_module._describe_worker(workers[number])

    two_gpus = SimpleNamespace(cuda=SimpleNamespace(device_count=lambda: 2))
    monkeypatch.setitem(sys.modules, "torch", two_gpus)
    client = SimpleNamespace(run=lambda *_, **__: dict(described))
    workers = [
        SimpleNamespace(name=name, address=str(name), ip="here", start_time=n, client=client)
        for n, name in enumerate(names)
    ]
    described = {worker.address: describe(n) for n, worker in enumerate(workers)}
    for number, gpu in enumerate(expected):
        describe(number)
        assert worker_module._own_gpu(Device("cuda", "fp16"), workers[number]).name == f"cuda:{gpu}"
