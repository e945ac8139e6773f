"""What runs on a dask worker: a plugin that holds the model, and the task that scans a region."""

import math
import os
import threading
import uuid
from dataclasses import replace
from typing import Any

from distributed import Worker, WorkerPlugin, get_worker

from aerofield._version import __version__
from aerofield.detection.detector import Detector, RegionResult
from aerofield.detection.regions import Region
from aerofield.errors import AerofieldError, are_options_flags, options_as_flags
from aerofield.models.modelfile import Model
from aerofield.parallel import usable_cores
from aerofield.runtime.devices import Device, choose_device
from aerofield.scanning.executor import make_detector
from aerofield.scanning.options import ScanOptions
from aerofield.tiling.raster.gdal import block_cache, is_remote, redact_url


class ModelPlugin(WorkerPlugin):
    """Takes the model to each worker once, and to any that joins or restarts later."""

    def __init__(self, model: Model, options: ScanOptions, cores: int | None) -> None:
        self.name = f"aerofield-{uuid.uuid4().hex}"
        self._model, self._settings, self._cores = model, options.settings(), cores
        self._asked = options.device, options.precision
        self._version, self._are_options_flags = __version__, are_options_flags()
        self._loaded: tuple[Detector, Device] | None = None

    def setup(self, worker: Worker) -> None:
        """Do nothing slow: dask calls this on the worker's event loop."""
        self._lock = threading.Lock()

    def teardown(self, worker: Worker) -> None:
        """Leave the worker as it was found."""
        if self._loaded:
            # Off the event loop, since it waits for reads that are under way.
            threading.Thread(target=self._loaded[0].close, daemon=True).start()

    def load(self, worker: Worker) -> tuple[Detector, Device]:
        """Return the worker's detector and the device that it chose, loading them on first use."""
        check_version(f"The dask worker at {worker.address}", __version__, self._version)
        with self._lock:
            if not self._loaded:
                with options_as_flags(self._are_options_flags):
                    device = choose_device(*self._asked, self._model)
                cores = self._cores or min(worker.state.nthreads, usable_cores())
                own = _own_gpu(device, worker) if device.name == "cuda" else device
                self._loaded = make_detector(self._model, own, self._settings, cores), device
            return self._loaded


def scan_region(plugin_name: str, region: Region) -> tuple[RegionResult, str]:
    """Scan a region on this worker. Return its result, and the device."""
    worker: Any = get_worker()
    detector, device = worker.plugins[plugin_name].load(worker)
    with block_cache():
        result = detector.scan(region)
    unseen = {
        path: f"The worker at {worker.address} cannot see {redact_url(path)}: "
        "mount it at the same path on every worker, or give a URL"
        for path in result.failures
        if not is_remote(path) and not os.path.exists(path)
    }
    return replace(result, failures=result.failures | unseen), str(device)


def scan_regions(plugin_name: str, regions: list[Region]) -> list[tuple[RegionResult, str]]:
    """Scan regions one after another. This is dask's task."""
    return [scan_region(plugin_name, region) for region in regions]


def check_version(who: str, theirs: str | None, ours: str) -> None:
    """Refuse a scheduler or a worker whose aerofield is not the client's."""
    if theirs != ours:
        has = f"aerofield {theirs}" if theirs else "no aerofield"
        raise AerofieldError(f"{who} has {has}: install aerofield {ours} there, and restart it")


def _own_gpu(device: Device, worker: Any) -> Device:
    """Spread the workers of one machine over its GPUs.

    Only workers that see the same GPUs in the same order take turns. dask-cuda and SLURM give each
    its own ``CUDA_VISIBLE_DEVICES``, whose first entry is the one to use.
    """
    import torch

    peers = worker.client.run(_describe_worker, on_error="ignore")
    peers[worker.address] = own = _describe_worker(worker)
    alike = [address for address, peer in peers.items() if peer[0] == own[0]]
    rank = sorted(alike, key=lambda address: (peers[address][1], address)).index(worker.address)
    return device._replace(name=f"cuda:{rank % torch.cuda.device_count()}")


def _describe_worker(dask_worker: Any) -> tuple[tuple[str, str | None], tuple[float, float]]:
    """The GPUs that a worker sees, and its place in line. A number outlives a restart."""
    number = dask_worker.name if isinstance(dask_worker.name, int) else math.inf
    gpus = dask_worker.ip, os.environ.get("CUDA_VISIBLE_DEVICES")
    return gpus, (number, dask_worker.start_time)
