"""Choosing the device that runs a model, and the precision to run it at."""

import os
import platform
import re
import runpy
import sys
import warnings
from ctypes import CDLL, byref, c_int
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from aerofield.errors import OptionError, error_summary, option
from aerofield.models.modelfile import Model


class Device(NamedTuple):
    """Where and how a model runs."""

    name: str
    """``cpu`` (OpenVINO), or for Torch ``cuda``, ``cuda:N``, ``mps`` or ``torch-cpu``."""
    precision: str
    """``int8``, ``bf16``, ``fp16`` or ``fp32``."""

    def __str__(self) -> str:
        return f"{self.name} ({'OpenVINO' if self.name == 'cpu' else 'Torch'}, {self.precision})"


def choose_device(name: str, precision: str | None, model: Model) -> Device:
    """Resolve a device's name, and check ``precision`` or else take the fastest for the model."""
    name = resolve_device(name)
    offered = _precisions(name, model)
    if precision not in (None, *offered):
        raise OptionError(
            f"{name} cannot run this model in {precision}: use {' or '.join(offered)}"
        )
    return Device(name, precision or offered[0])


def resolve_device(name: str) -> str:
    """Turn ``auto`` into a GPU that works, or else ``cpu``; refuse a named GPU that does not."""
    if not re.fullmatch(r"auto|cpu|torch-cpu|mps|cuda(:\d+)?", name):
        raise OptionError(
            f"There is no device {name!r}: use auto, cpu, cuda, cuda:N, mps or torch-cpu"
        )
    if name == "auto":
        gpu = _likely_gpu()
        return gpu if gpu and not _why_unusable(gpu) else "cpu"
    if not name.endswith("cpu") and (cause := _why_unusable(name)):
        raise OptionError(f"Torch cannot use {name} here ({cause}): use {option('device', 'cpu')}")
    return name


def _precisions(device: str, model: Model) -> list[str]:
    """List those that the device offers, the default first."""
    if device in ("cpu", "torch-cpu"):
        if device == "torch-cpu" or platform.machine().lower() not in ("x86_64", "amd64"):
            return ["fp32"]
        return ["int8", "fp32", "bf16"] if model.spec.int8_ranges else ["fp32", "bf16"]
    return ["fp16", "fp32"]


def _likely_gpu() -> str | None:
    """Look for a GPU without importing Torch, which takes longer than scanning a small scene."""
    if sys.platform == "darwin":
        return "mps" if platform.machine() == "arm64" else None
    version = c_int()
    try:
        driver = CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
        if driver.cuInit(0) or driver.cuDriverGetVersion(byref(version)):
            return None
    except (OSError, AttributeError):
        return None
    # A driver runs any build for its own major version of CUDA, or an earlier one.
    needed = _torch_cuda_major()
    return "cuda" if needed and version.value // 1000 >= needed else None


def _torch_cuda_major() -> int | None:
    """Return the major version of CUDA that Torch was built for; None for a CPU-only build."""
    torch = find_spec("torch")
    if not (torch and torch.origin):
        return None
    cuda = runpy.run_path(str(Path(torch.origin).with_name("version.py")))["cuda"]
    return int(cuda.split(".")[0]) if cuda else None


def _why_unusable(device: str) -> str | None:
    """Run a convolution on a GPU, and return the error if that fails.

    Torch counts a card even if the driver is too old, or it has no kernels for that card.
    """
    import torch

    try:
        with warnings.catch_warnings(action="ignore"):
            ones = torch.ones((1, 1, 3, 3), device=device)
            torch.conv2d(ones, ones).item()
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        return error_summary(error).split(". ")[0][:200]
    return None
