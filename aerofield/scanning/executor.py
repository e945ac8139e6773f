"""What runs a scan's regions: the interface, and the executor that uses this process's threads."""

from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import groupby
from math import prod
from threading import Thread
from typing import NamedTuple, Protocol

from aerofield.detection.chips import SIDE
from aerofield.detection.detector import Detector, RegionResult
from aerofield.detection.loupe import BATCH, Loupe
from aerofield.detection.regions import Region
from aerofield.detection.settings import Settings
from aerofield.models.modelfile import Model
from aerofield.parallel import map_ahead, usable_cores
from aerofield.runtime import load_runtime
from aerofield.runtime.base import Runtime
from aerofield.runtime.devices import Device, choose_device
from aerofield.runtime.tta import TTARuntime
from aerofield.scanning.options import ScanOptions
from aerofield.tiling.raster.gdal import block_cache

SMALL_PIXELS = 2048**2
STOP_SECONDS = 1
"""How long an interrupted scan waits for its threads, which may be waiting for a server."""


class Task(NamedTuple):
    """A region to scan, and its key in the checkpoint."""

    key: str
    region: Region

    @property
    def paths(self) -> list[str]:
        """The paths of the sources that the region reads."""
        return [source.path for source in self.region.canvas.sources]


class TaskResult(NamedTuple):
    """What a task found, and the device and precision that found it."""

    task: Task
    result: RegionResult
    device: str


Results = Generator[TaskResult, None, None]


class Executor(Protocol):
    """Scans regions, in this process or on a cluster."""

    device: str | None
    """None on a cluster, where each worker chooses its own."""

    def run(self, tasks: Iterable[Task], is_needed: Callable[[Task], bool]) -> Results:
        """Scan the regions, in any order, leaving out those that cease to be needed."""


class LocalExecutor:
    """Scans a few regions at once, so that the network never waits for the next one's tiles."""

    def __init__(self, detector: Detector, device: Device, cores: int) -> None:
        self.device: str | None = str(device)
        self._detector = detector
        # A small scene's few tiles are done before the next scene is open, so more must be in hand.
        self._ahead = {"large": 2 + cores // 4, "small": 8 + cores}
        self._pools = {
            size: ThreadPoolExecutor(ahead, "aerofield-region")
            for size, ahead in self._ahead.items()
        }

    def run(self, tasks: Iterable[Task], is_needed: Callable[[Task], bool]) -> Results:
        """Scan the regions in order."""
        for size, alike in groupby(filter(is_needed, tasks), _size_of):
            yield from map_ahead(self._pools[size], self._scan, alike, self._ahead[size])

    def _scan(self, task: Task) -> TaskResult:
        return TaskResult(task, self._detector.scan(task.region), str(self.device))

    def close(self) -> None:
        """Drop the work that has not begun, and wait for the rest."""
        self._detector.close()
        for pool in self._pools.values():
            pool.shutdown()


def _size_of(task: Task) -> str:
    return "small" if prod(task.region.canvas.shape) <= SMALL_PIXELS else "large"


@contextmanager
def open_local_executor(model: Model, options: ScanOptions) -> Iterator[LocalExecutor]:
    """Load the model on this machine's device, to scan with every core."""
    cores, device = usable_cores(), choose_device(options.device, options.precision, model)
    executor = LocalExecutor(make_detector(model, device, options.settings(), cores), device, cores)
    patience = None
    with block_cache():
        try:
            yield executor
        except KeyboardInterrupt:
            patience = STOP_SECONDS
            raise
        finally:
            closer = Thread(target=executor.close, daemon=True)
            closer.start()
            closer.join(patience)


def make_detector(model: Model, device: Device, settings: Settings, cores: int) -> Detector:
    """Load a model's networks on a device, with its test-time augmentation and its loupe."""
    spec, loupe = model.spec, None
    runtime: Runtime = load_runtime(model, device, settings.tile, cores)
    if spec.views > 1:
        runtime = TTARuntime(runtime, spec.views, spec.layout.strides)
    # Another fitter's boxes are asked for to be seen as they are.
    if spec.loupe and settings.chosen_rfa(spec).fitter == "votes":
        loupe = Loupe(spec.loupe, load_runtime(model.loupe(), device, SIDE, cores, BATCH))
    return Detector(spec, runtime, settings, cores, loupe)
