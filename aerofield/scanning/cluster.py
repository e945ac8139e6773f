"""Scanning regions on a dask cluster, whose scheduler decides where each runs.

Paths go out and ellipses come back: no pixel passes through the scheduler.
"""

import logging
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import chain, islice
from typing import Any

import dask
from distributed import Client, KilledWorker, LocalCluster

from aerofield._version import __version__
from aerofield.detection.detector import RegionResult
from aerofield.errors import AerofieldError, OptionError, error_summary
from aerofield.models.modelfile import Model
from aerofield.parallel import usable_cores
from aerofield.scanning.executor import Results, Task, TaskResult
from aerofield.scanning.options import ScanOptions
from aerofield.scanning.worker import ModelPlugin, check_version, scan_regions
from aerofield.tiling.raster.gdal import redact_url

log = logging.getLogger(__name__)

CONNECT_SECONDS = 15
SILENCE_SECONDS = 10
"""After this long with no result, the scheduler is asked whether it has any workers."""
ANSWER_SECONDS = 120
"""A scheduler that does not answer in this time is taken for lost."""
TASKS_SUBMITTED = 2000
"""Enough to fill a large cluster, and to make an adaptive one grow."""
LOCAL_CONFIG = {
    # The HTTP servers cannot be turned off and ask for no certificate, so they serve nothing.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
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
LOST = "Lost the dask scheduler: start it again, and the same scan will carry on"

BatchFuture = Future[list[tuple[RegionResult, str]]]


class ClusterExecutor:
    """Submits regions to dask, which runs them again if their worker dies."""

    device: str | None = None

    def __init__(self, client: Client, plugin_name: str) -> None:
        self._client, self._plugin = client, plugin_name

    def run(self, tasks: Iterable[Task], is_needed: Callable[[Task], bool]) -> Results:
        """Scan the regions, and yield each as it is done."""
        submit = partial(self._client.get_executor(pure=False).submit, scan_regions, self._plugin)
        waiting = _in_batches(filter(is_needed, tasks))
        running: dict[BatchFuture, list[Task]] = {}
        try:
            while True:
                for batch in islice(waiting, TASKS_SUBMITTED - len(running)):
                    running[submit([task.region for task in batch])] = batch
                if not running:
                    return
                # A list, so that no future outlives this line: its worker would keep the result.
                done = [_results(running.pop(f), f) for f in self._wait_for_any(running)]
                yield from chain.from_iterable(done)
                for future in [f for f, batch in running.items() if not any(map(is_needed, batch))]:
                    future.cancel()
                    del running[future]
        finally:
            for future in running:
                future.cancel()

    def _wait_for_any(self, futures: Iterable[BatchFuture]) -> set[BatchFuture]:
        has_said = False
        while not (done := wait(futures, SILENCE_SECONDS, FIRST_COMPLETED).done):
            if not self._count_workers() and not has_said:
                address = redact_url(self._client.scheduler.address)
                log.warning(
                    "The dask scheduler has no workers: waiting for one to join. "
                    "Start one with `dask worker %s`, or stop with Ctrl-C",
                    address,
                )
                has_said = True
        return done

    def _count_workers(self) -> int:
        if self._client.status != "running":
            raise AerofieldError(LOST)
        try:
            return len(self._client.nthreads(callback_timeout=ANSWER_SECONDS))
        except OSError as error:  # which includes a timeout
            raise AerofieldError(LOST) from error


def _in_batches(tasks: Iterable[Task]) -> Iterator[list[Task]]:
    """Join each region to the coarser ones that follow it, which need the pixels that it read."""
    batch: list[Task] = []
    for task in tasks:
        if batch and task.region.scale.reduction <= batch[-1].region.scale.reduction:
            yield batch
            batch = []
        batch.append(task)
    if batch:
        yield batch


def _results(batch: list[Task], future: BatchFuture) -> list[TaskResult]:
    try:
        return [TaskResult(t, *found) for t, found in zip(batch, future.result(), strict=True)]
    except KilledWorker:
        cause = "Workers kept dying on {}: give each at least 2 GB of memory, and run again"
        failures = {path: cause.format(redact_url(path)) for task in batch for path in task.paths}
        return [TaskResult(task, RegionResult(failures=failures), "") for task in batch]
    except CancelledError as error:
        raise AerofieldError(LOST) from error


@contextmanager
def open_cluster_executor(model: Model, options: ScanOptions) -> Iterator[ClusterExecutor]:
    """Start or join the cluster that the options name, and send the model to its workers."""
    with ExitStack() as stack:
        cores = None
        if options.workers:
            cores = max(1, usable_cores() // options.workers)
            client = stack.enter_context(start_local_cluster(options.workers))
        else:
            client = options.client or stack.enter_context(_connect(str(options.scheduler)))
            _check_versions(client)
        plugin = ModelPlugin(model, options, cores)
        try:
            client.register_plugin(plugin, name=plugin.name)
            yield ClusterExecutor(client, plugin.name)
        except Exception as error:
            if client.status == "running":
                raise
            raise AerofieldError(LOST) from error
        finally:
            if client.status == "running" and not options.workers:
                with suppress(OSError):  # a worker that has just died needs no tidying
                    client.unregister_worker_plugin(plugin.name)


@contextmanager
def start_local_cluster(workers: int) -> Iterator[Client]:
    """Start worker processes on this machine, and yield a client of theirs.

    Whoever can reach a dask cluster can run code on it. So it listens only on loopback, and speaks
    only TLS with a certificate made for this run, which keeps the machine's other users out.
    """
    with (
        dask.config.set(LOCAL_CONFIG),
        tempfile.TemporaryDirectory(prefix="aerofield-") as private_folder,
        LocalCluster(
            n_workers=workers,
            threads_per_worker=2,  # regions in hand; the detector has threads of its own
            host="127.0.0.1",
            security=True,
            local_directory=private_folder,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            memory_limit=0,
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def _connect(address: str) -> Client:
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise OptionError(
            redact_url(f"Cannot reach a dask scheduler at {address} ({error_summary(error)})")
            + ": give the address that `dask scheduler` printed"
        ) from error


def _check_versions(client: Client) -> None:
    """The scheduler needs aerofield too, since it unpickles the tasks."""
    if client.status != "running":
        raise OptionError("The dask client is closed: give one that is running")
    versions: Any = client.get_versions(packages=["aerofield"])
    members = {"The dask scheduler": versions["scheduler"]} | {
        f"The dask worker at {address}": facts for address, facts in versions["workers"].items()
    }
    for who, facts in members.items():
        check_version(who, facts["packages"]["aerofield"], __version__)
