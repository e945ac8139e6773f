import os
import shutil
import subprocess
import sys

import pytest
import torch

from aerofield.errors import OptionError
from aerofield.runtime import devices
from aerofield.runtime.devices import resolve_device

DRIVER = """
int cuInit(unsigned flags) { return 0; }
int cuDriverGetVersion(int *version) { *version = VERSION; return 0; }
int cuDeviceGetCount(int *count) { *count = 1; return 0; }
int nvmlInit(void) { return 0; }
int nvmlInit_v2(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 1; return 0; }
"""
ASK = """
import sys
from aerofield.runtime.devices import resolve_device
print(resolve_device("auto"), "torch" in sys.modules)
"""


@pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("cc") or not torch.version.cuda,
    reason="needs a C compiler, and Torch for CUDA on Linux",
)
@pytest.mark.parametrize(("version", "asks_torch"), [(10020, False), (99000, True)])
def test_auto_passes_over_a_card_that_torch_cannot_use(tmp_path, version, asks_torch):
    for name in ("libcuda.so.1", "libnvidia-ml.so.1"):
        command = ["cc", "-shared", "-fPIC", f"-DVERSION={version}", "-xc", "-", "-o", name]
        subprocess.run(command, input=DRIVER, text=True, cwd=tmp_path, check=True)
    environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", ASK], env=environment, capture_output=True)
    assert (done.stdout.decode().split(), done.stderr) == (["cpu", str(asks_torch)], b"")


def test_auto_takes_a_gpu_that_works(monkeypatch):
    ones = torch.ones
    monkeypatch.setattr(devices, "_likely_gpu", lambda: "cuda")
    monkeypatch.setattr(torch, "ones", lambda shape, device: ones(shape))
    assert resolve_device("auto") == "cuda"

    def no_kernel(*_):
        raise RuntimeError("CUDA error: no kernel image is available.\nSome advice.")

    monkeypatch.setattr(torch, "conv2d", no_kernel)
    assert resolve_device("auto") == "cpu"
    with pytest.raises(OptionError, match=r"\(CUDA error: no kernel image is available\): use"):
        resolve_device("cuda")


@pytest.mark.parametrize("name", ["cuda:99", "cuda:99999999999999999999", "gpu"])
def test_a_device_that_is_not_there_is_refused(name):
    with pytest.raises(OptionError, match="cpu"):
        resolve_device(name)
