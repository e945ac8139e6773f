"""Where regions are scanned. This module has the one-process engine; cluster.py has dask's."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from math import prod
from typing import Protocol

from aerofield.detection.chips import SIDE
from aerofield.detection.detector import Detector, RegionResult
from aerofield.detection.loupe import BATCH, Loupe
from aerofield.detection.regions import Region
from aerofield.detection.settings import Settings
from aerofield.models.modelfile import Model
from aerofield.parallel import map_ahead
from aerofield.runtime import load_runtime
from aerofield.runtime.base import Runtime
from aerofield.runtime.devices import Device
from aerofield.runtime.tta import TTARuntime

SMALL_PIXELS = 2048**2

Task = tuple[str, Region]
"""A region, under its key in the ledger."""
Done = tuple[Task, RegionResult]


class Engine(Protocol):
    device: Device

    def run(self, tasks: Iterable[Task]) -> Iterator[Done]:
        """Scan the regions, in any order, drawing on ``tasks`` only a little ahead."""


class LocalEngine:
    """The next regions' tiles queue behind this one's, so the network never runs dry."""

    def __init__(self, detector: Detector, device: Device, cores: int) -> None:
        self.device, self._detector = device, detector
        # A small scene's few tiles are done before the next scene is open, so more must be in hand.
        self._ahead = {False: 2 + cores // 4, True: 8 + cores}
        self._pools = {
            is_small: ThreadPoolExecutor(ahead, "aerofield-region")
            for is_small, ahead in self._ahead.items()
        }

    def run(self, tasks: Iterable[Task]) -> Iterator[Done]:
        for is_small, run in groupby(tasks, lambda t: prod(t[1].canvas.shape) <= SMALL_PIXELS):
            yield from map_ahead(self._pools[is_small], self._scan, run, self._ahead[is_small])

    def _scan(self, task: Task) -> Done:
        return task, self._detector.scan(task[1])

    def close(self) -> None:
        self._detector.close()
        for pool in self._pools.values():
            pool.shutdown()


def make_detector(model: Model, device: Device, settings: Settings, cores: int) -> Detector:
    spec, loupe = model.spec, None
    runtime: Runtime = load_runtime(model, device, settings.tile, cores)
    if spec.views > 1:
        runtime = TTARuntime(runtime, spec.views, spec.layout.strides)
    # Another fitter's boxes are asked for to be seen as they are.
    if spec.loupe and settings.chosen_rfa(spec).fitter == "votes":
        loupe = Loupe(spec.loupe, load_runtime(model.loupe(), device, SIDE, cores, BATCH))
    return Detector(spec, runtime, settings, cores, loupe)
