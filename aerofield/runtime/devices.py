"""Choosing a processor, and the precision to run at."""

import os
import platform
import re
import sys
from ctypes import CDLL
from typing import NamedTuple

from aerofield.errors import OptionError
from aerofield.models.modelfile import Model


class Device(NamedTuple):
    name: str
    """``cpu`` (OpenVINO), or for Torch ``cuda``, ``cuda:N``, ``mps`` or ``torch-cpu``."""
    precision: str

    def __str__(self) -> str:
        return f"{self.name} ({'OpenVINO' if self.name == 'cpu' else 'Torch'}, {self.precision})"


def choose_device(name: str, precision: str | None, model: Model) -> Device:
    name = resolve_device(name)
    if name == "cpu":
        is_x86 = platform.machine().lower() in ("x86_64", "amd64")
        offered = ["int8"] * bool(is_x86 and model.spec.int8_ranges) + ["fp32"] + ["bf16"] * is_x86
    else:
        offered = ["fp32"] if name == "torch-cpu" else ["fp16", "fp32"]
    if precision not in (None, *offered):
        raise OptionError(
            f"{name} cannot run this model in {precision}: use {' or '.join(offered)}"
        )
    return Device(name, precision or offered[0])


def resolve_device(name: str) -> str:
    if not re.fullmatch(r"auto|cpu|torch-cpu|mps|cuda(:\d+)?", name):
        raise OptionError(f"There is no device {name!r}: use auto, cpu, cuda, cuda:N or mps")
    if name.endswith("cpu") or (name == "auto" and not _may_have_gpu()):
        return name.replace("auto", "cpu")
    import torch

    usable = [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    usable = (
        ["cuda"] * bool(usable) + usable + ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    )
    if name not in ("auto", *usable):
        raise OptionError(f"Torch finds no {name} device here: use --device {usable[0]}")
    return usable[0] if name == "auto" else name


def _may_have_gpu() -> bool:
    """A quick look, since asking Torch takes longer than scanning a small scene."""
    if sys.platform == "darwin":
        return platform.machine() == "arm64"
    try:
        return bool(CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1").cuInit(0) == 0)
    except OSError:
        return False
