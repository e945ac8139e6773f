"""A scan from start to finish. The command, Python, the demo and evaluation all run this."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path

import shapely
from tqdm import tqdm

from aerofield._version import __version__
from aerofield.detection.regions import plan_regions
from aerofield.errors import SceneError
from aerofield.export.record import ScanRecord
from aerofield.files import digest
from aerofield.models.modelfile import Model
from aerofield.results import CanvasDetections
from aerofield.scanning.checkpoint import Checkpoint
from aerofield.scanning.executor import Executor, Task, open_local_executor
from aerofield.scanning.options import ScanOptions
from aerofield.scanning.outputs import open_destination
from aerofield.scanning.plan import Plan, all_failed, plan_scan
from aerofield.scanning.results import ScanResult, find_doubtful_scales
from aerofield.scanning.summary import ScanSummary, summarize
from aerofield.tiling.raster.dependencies import fingerprint

BAR = "{desc}: {percentage:3.0f}%|{bar}| {n:,.0f}/{total:,.0f} Mpx [{elapsed}, {remaining} left]"


@dataclass(frozen=True)
class FinishedScan:
    """What :func:`run_scan` returns."""

    summary: ScanSummary
    plan: Plan
    model: Model
    failures: dict[str, str]
    """Why a scene could not be scanned, by its path."""
    canvases: list[CanvasDetections]
    """Each canvas's objects, in its pixels. Empty unless they were to be kept."""
    record: ScanRecord


def run_scan(
    scenes: Sequence[str] | Plan,
    output: str | Path | None,
    options: ScanOptions,
    keep: bool = False,
) -> FinishedScan:
    """Plan, detect, post-process and write. A scene that fails does not stop the rest.

    Args:
        scenes: Files, folders, globs, list files or URLs; or a plan that is already made.
        output: A file, a folder, or None to write no detections.
        options: How to scan.
        keep: Also return the objects. Otherwise only one canvas's are in memory at a time.

    Raises:
        AerofieldError: Nothing could be scanned, or an output could not be written.
    """
    started = time.perf_counter()
    model = options.load_model()
    with open_destination(scenes, output, model, options) as destination:
        plan = scenes if isinstance(scenes, Plan) else plan_scan(scenes, model.spec, options)
        destination.reserve(plan)
        result = detect_regions(plan, model, destination.checkpoint, options)
        canvases = result.postprocess()
        kept = list(canvases) if keep or options.preview else []
        written = destination.write(kept or canvases, result)
    summary = summarize(result, written, time.perf_counter() - started)
    return FinishedScan(summary, plan, model, result.failures, kept if keep else [], result.record)


def detect_regions(
    plan: Plan, model: Model, checkpoint: Checkpoint, options: ScanOptions
) -> ScanResult:
    """Run the detector on each region that the checkpoint does not hold, and save it there."""
    tasks = list(_list_tasks(plan, model, options))
    failures = dict(plan.failures)

    def has_a_sound_source(task: Task) -> bool:
        return not all(path in failures for path in task.paths)

    with _open_executor(model, options) as executor:
        devices = _saved_devices(chain.from_iterable(tasks), checkpoint, executor.device)
        to_do = [task for task in chain.from_iterable(tasks) if task.key not in devices]
        with (
            _progress_bar(to_do, executor.device, options.progress) as bar,
            closing(executor.run(to_do, has_a_sound_source)) as results,
        ):
            for task, result, device in results:
                checkpoint.put(task.key, result, device)
                devices[task.key] = device
                for path, cause in result.failures.items():
                    failures.setdefault(path, cause)
                bar.update(min(_megapixels(task), bar.total - bar.n))
    if all(source.path in failures for source in plan.sources):
        raise SceneError(all_failed(failures))
    saved = [[task for task in of_canvas if task.key in devices] for of_canvas in tasks]
    used = sorted(filter(None, set(devices.values())))
    doubtful = find_doubtful_scales(plan, saved, checkpoint, model.spec)
    return ScanResult(plan, model, options, checkpoint, saved, failures, used, doubtful)


def _list_tasks(plan: Plan, model: Model, options: ScanOptions) -> Iterator[list[Task]]:
    """Each canvas's regions, under keys that change with whatever their results depend on."""
    settings = options.settings()
    job = digest(__version__, model.digest, options.device, options.precision, settings)
    for canvas in plan.canvases:
        fingerprint_of, tasks = cache(fingerprint), []
        for region in plan_regions(canvas, model.spec, settings):
            sources = [fingerprint_of(source) for source in region.canvas.sources]
            tasks.append(Task(digest(job, canvas.key, region.scale, region.owned, sources), region))
        yield tasks


def _saved_devices(
    tasks: Iterable[Task], checkpoint: Checkpoint, device: str | None
) -> dict[str, str]:
    """The device of each region that need not be scanned again, by its key."""
    saved = {task.key: checkpoint.device_of(task.key) for task in tasks}
    return {key: used for key, used in saved.items() if used and device in (used, None)}


def _open_executor(model: Model, options: ScanOptions) -> AbstractContextManager[Executor]:
    if not options.uses_cluster:
        return open_local_executor(model, options)
    from aerofield.scanning.cluster import open_cluster_executor  # dask is slow to import

    return open_cluster_executor(model, options)


def _progress_bar(tasks: list[Task], device: str | None, is_shown: bool) -> tqdm:
    return tqdm(
        desc=f"Scanning on {device or 'the cluster'}",
        total=sum(map(_megapixels, tasks)) or 1,
        bar_format=BAR,
        smoothing=0,
        leave=False,
        disable=not is_shown,
    )


def _megapixels(task: Task) -> float:
    """The pixels that the network will see of a region, if it sees them all."""
    region, reduction = task.region, task.region.scale.reduction
    covered = region.canvas.area & shapely.box(*region.owned.scaled(reduction))
    return float(covered.area) / reduction**2 / 1e6
