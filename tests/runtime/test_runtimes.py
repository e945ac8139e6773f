import os
import subprocess
import sys

import numpy as np
import pytest

import aerofield
from aerofield.detection.chips import SIDE
from aerofield.models.modelfile import load_model
from aerofield.runtime import load_runtime
from aerofield.runtime.devices import choose_device
from aerofield.scanning import executor
from tests.helpers import assert_same, confident, matches, share_kept


@pytest.fixture(scope="module")
def by_torch(scene):
    return aerofield.scan(scene, device="torch-cpu")


def test_openvino_agrees_with_torch(scene, by_torch):
    these, those = matches(by_torch, aerofield.scan(scene, device="cpu", precision="fp32"), 0.99)
    assert len(these) == len(by_torch) > 100
    assert np.abs(these.score.to_numpy() - those.score.to_numpy()).max() < 0.002


def test_the_default_precision_agrees_with_torch(found, by_torch):
    assert share_kept(confident(by_torch), found, 0.8) >= 0.98


@pytest.mark.parametrize("name", ["cpu", "torch-cpu"])
def test_a_closeup_gives_the_same_wherever_it_is_in_its_batch(name):
    model, planes = load_model(), np.zeros(8, int)
    runtime = load_runtime(model.loupe(), choose_device(name, None, model), SIDE, 2, len(planes))
    pictures = list(np.random.default_rng(0).integers(0, 255, (8, SIDE, SIDE, 3), np.uint8))
    alone = [runtime.predict_centres([picture], planes[:1]).votes[0] for picture in pictures]
    np.testing.assert_array_equal(runtime.predict_centres(pictures, planes).votes, alone)


def test_a_gpu_sized_batch_gives_the_same(scene, by_torch, monkeypatch):
    from aerofield.runtime.torch_runtime import TorchRuntime, gpu_batch_size

    def as_on_a_gpu(model, device, tile, *_):
        return TorchRuntime(model, device, gpu_batch_size(tile))

    monkeypatch.setattr(executor, "load_runtime", as_on_a_gpu)
    assert share_kept(by_torch, aerofield.scan(scene, device="torch-cpu"), 0.99) == 1


def scan_in_a_new_process(scene, output, prelude="", **environment):
    code = f"import os, sys, aerofield\n{prelude}\n"
    code += "aerofield.scan(*sys.argv[1:], device='cpu'); print(*sys.modules)"
    command = [sys.executable, "-c", code, scene, output]
    return subprocess.check_output(command, env=os.environ | environment, text=True).split()


def test_int8_is_right_without_vnni(scene, found, tmp_path):
    import geopandas

    output = tmp_path / "out.parquet"
    scan_in_a_new_process(scene, output, ONEDNN_MAX_CPU_ISA="AVX2")
    assert share_kept(confident(found), geopandas.read_parquet(output), 0.85) >= 0.98


def test_a_cpu_scan_needs_no_torch_and_no_network(scene, found, tmp_path):
    import geopandas

    banned = "socket.connect", "socket.getaddrinfo", "socket.sendto", "os.fork"
    watch = f"sys.addaudithook(lambda event, _: event in {banned} and os._exit(9))"
    modules = scan_in_a_new_process(scene, tmp_path / "out.parquet", watch)
    assert "openvino" in modules
    assert not {"torch", "openvino_telemetry", "distributed"} & set(modules)
    assert_same(
        geopandas.read_parquet(tmp_path / "out.parquet"), aerofield.scan(scene, device="cpu")
    )


@pytest.mark.parametrize("options", ["", "model='accurate', tile=256"])
def test_a_first_scan_needs_no_cache_and_no_torch(scene, tmp_path, options):
    (home := tmp_path / "home").touch()  # nothing can be made under a file, even by root
    environment = os.environ | {"HOME": str(home), "XDG_CACHE_HOME": "", "AEROFIELD_CACHE": ""}
    code = "import sys, aerofield\nsys.modules['torch'] = None\n"
    code += "from aerofield.runtime import graph; graph._export = None\n"
    code += f"print(len(aerofield.scan(sys.argv[1], device='cpu', {options})))"
    assert int(subprocess.check_output([sys.executable, "-c", code, scene], env=environment)) > 100


FIRST_TILES_AT_ONCE = """
import sys, threading, numpy
from aerofield.runtime.devices import choose_device
from aerofield.models.modelfile import load_model
from aerofield.runtime import load_runtime
from aerofield.runtime.base import Tile
model, start, done = load_model(), threading.Barrier(8), []
runtime = load_runtime(model, choose_device("cpu", None, model), 416, 4)
tile = Tile(numpy.zeros((416, 416, 3), "uint8"), None, 1)
sys.setswitchinterval(1e-6)
def work():
    start.wait()
    done.append(runtime.predict([tile], 0.1))
threads = [threading.Thread(target=work) for _ in range(8)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
print(len(done))
"""


def test_threads_that_start_together_do_not_deadlock(found):
    for _ in range(3):
        assert (
            int(subprocess.check_output([sys.executable, "-c", FIRST_TILES_AT_ONCE], timeout=120))
            == 8
        )
