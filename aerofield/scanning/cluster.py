"""Regions on dask. Paths go out and ellipses come back: no pixel passes the scheduler."""

import logging
import os
import threading
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import product
from typing import Any

import dask
from distributed import Client, KilledWorker, LocalCluster, WorkerPlugin, as_completed, get_worker
from rasterio.env import set_gdal_config

from aerofield.detection.detector import Detector, RegionResult
from aerofield.detection.regions import Region
from aerofield.detection.settings import Settings
from aerofield.errors import AerofieldError, OptionError, error_summary
from aerofield.models.modelfile import Model
from aerofield.parallel import usable_cores
from aerofield.runtime.devices import Device, choose_device
from aerofield.scanning.executor import Done, Task, make_detector
from aerofield.scanning.lanes import WorkStealingQueue
from aerofield.scanning.options import ScanOptions
from aerofield.tiling.raster.gdal import CACHE_BYTES, is_remote

CONNECT_SECONDS = 15
TASKS_A_WORKER = 3
LOCAL_CONFIG = {
    "distributed.scheduler.work-stealing": False,
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.limit": "1h",
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.worker.memory.monitor-interval": "10s",
    "distributed.scheduler.active-memory-manager.start": False,
    # dask's default hands freed memory straight back, and every tile would fault it in again.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}


class ModelPlugin(WorkerPlugin):
    """Takes the model to each worker once, and to any that joins or restarts later."""

    def __init__(self, model: Model, settings: Settings, cores: int | None) -> None:
        self.name = f"aerofield-{uuid.uuid4().hex}"
        self.model, self.settings, self.cores = model, settings, cores
        self._detector: Detector | None = None

    def setup(self, worker: Any) -> None:
        self._lock = threading.Lock()

    def teardown(self, worker: Any) -> None:
        if self._detector:
            self._detector.close()

    def detector(self, device: Device, worker: Any) -> Detector:
        with self._lock:
            if not self._detector:
                set_gdal_config("GDAL_CACHEMAX", CACHE_BYTES)
                cores = self.cores or min(worker.state.nthreads, usable_cores())
                self._detector = make_detector(
                    self.model, _own_gpu(device, worker), self.settings, cores
                )
            return self._detector


def _own_gpu(device: Device, worker: Any) -> Device:
    if device.name != "cuda":
        return device
    import torch

    host = worker.address.rpartition(":")[0]
    peers = sorted(a for a in worker.client.nthreads() if a.rpartition(":")[0] == host)
    rank = worker.name if isinstance(worker.name, int) else peers.index(worker.address)
    return device._replace(name=f"cuda:{rank % torch.cuda.device_count()}")


def _choose_device(kit: str, name: str, precision: str | None) -> Device:
    worker: Any = get_worker()
    return choose_device(name, precision, worker.plugins[kit].model)


def _scan(kit: str, device: Device, region: Region) -> RegionResult:
    worker: Any = get_worker()
    found: RegionResult = worker.plugins[kit].detector(device, worker).scan(region)
    unseen = {
        path: f"The worker at {worker.address} cannot see {path}: "
        "mount it at the same path on every worker, or give a URL"
        for path in found.failures
        if not is_remote(path) and not os.path.exists(path)
    }
    return replace(found, failures=found.failures | unseen)


class ClusterEngine:
    def __init__(self, client: Any, kit: str, options: ScanOptions) -> None:
        self._client, self._kit = client, kit
        # Asked of a worker, which may have a GPU where this machine has none.
        asked = client.submit(_choose_device, kit, options.device, options.precision, pure=False)
        self.device: Device = asked.result()

    def run(self, tasks: Iterable[Task]) -> Iterator[Done]:
        running: dict[Any, tuple[str, Task]] = {}
        lanes, finished = WorkStealingQueue(tasks), as_completed(loop=self._client.loop)
        try:
            while True:
                if not (workers := list(self._client.nthreads())):
                    self._client.wait_for_workers(1)
                    continue
                loads = Counter(worker for worker, _ in running.values())
                for depth, worker in product(range(TASKS_A_WORKER), workers):
                    if loads[worker] <= depth and (task := lanes.take(worker)):
                        future = self._submit(task[1], worker)
                        running[future] = worker, task
                        finished.add(future)
                if not running:
                    return
                for future in finished.next_batch():
                    _, done = running.pop(future)
                    yield done, _outcome(future, done[1])
        finally:
            if running and self._client.status == "running":
                self._client.cancel(list(running))

    def _submit(self, region: Region, worker: str) -> Any:
        wish = {"workers": [worker], "allow_other_workers": True}
        return self._client.submit(_scan, self._kit, self.device, region, pure=False, **wish)


def _outcome(future: Any, region: Region) -> RegionResult:
    try:
        found: RegionResult = future.result()
    except KilledWorker:
        cause = "Workers kept dying on {}: give each at least 2 GB of memory, and run again"
        return RegionResult(failures={s.path: cause.format(s.path) for s in region.canvas.sources})
    return found


@contextmanager
def open_cluster(model: Model, options: ScanOptions) -> Iterator[ClusterEngine]:
    with ExitStack() as stack:
        client, cores = options.client, None
        if options.workers:
            cores = max(1, usable_cores() // options.workers)
            stack.enter_context(dask.config.set(LOCAL_CONFIG))
            cluster = stack.enter_context(_local_cluster(options.workers))
            client = stack.enter_context(Client(cluster, set_as_default=False))
        elif options.scheduler:
            client = stack.enter_context(_connect(options.scheduler))
        kit = ModelPlugin(model, options.settings(), cores)
        client.register_plugin(kit, name=kit.name)
        try:
            yield ClusterEngine(client, kit.name, options)
        except Exception as error:
            if client.status == "running":
                raise
            raise AerofieldError(
                "Lost the dask scheduler: start it again, and the same command will carry on"
            ) from error
        finally:
            if client.status == "running":
                client.unregister_worker_plugin(kit.name)


def _local_cluster(workers: int) -> LocalCluster:
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=2,  # regions in hand; the kit has its own threads for the work itself
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        memory_limit=0,
        silence_logs=logging.CRITICAL,
    )


def _connect(address: str) -> Client:
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OptionError(
            f"Cannot reach a dask scheduler at {address} ({error_summary(error)}): "
            "give the address that `dask scheduler` printed"
        ) from error
