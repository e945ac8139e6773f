"""Scanning whatever part of a plan the ledger does not already hold."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache

import shapely
from tqdm import tqdm

from aerofield._version import __version__
from aerofield.detection.regions import Region, passes, plan_regions
from aerofield.files import digest
from aerofield.models.modelfile import Model
from aerofield.parallel import usable_cores
from aerofield.runtime.devices import choose_device
from aerofield.scanning.checkpoint import Checkpoint
from aerofield.scanning.executor import Engine, LocalEngine, Task, make_detector
from aerofield.scanning.fingerprints import fingerprint
from aerofield.scanning.options import ScanOptions
from aerofield.scanning.plan import Plan
from aerofield.scanning.results import Entries, ScanResult
from aerofield.tiling.raster.gdal import block_cache

BAR = "{desc}: {percentage:3.0f}%|{bar}| {n:,.0f}/{total:,.0f} Mpx [{elapsed}, {remaining} left]"


def execute(plan: Plan, model: Model, checkpoint: Checkpoint, options: ScanOptions) -> ScanResult:
    """Fill the ledger, and add to the plan's failures."""
    with open_engine(model, options) as engine:
        entries = _fill(plan, model, engine, checkpoint, options)
    return ScanResult(plan, model.spec, options.settings(), str(engine.device), checkpoint, entries)


def _fill(
    plan: Plan, model: Model, engine: Engine, checkpoint: Checkpoint, options: ScanOptions
) -> list[Entries]:
    settings, spec = options.settings(), model.spec
    job = digest(__version__, model.digest, engine.device, settings)
    entries: list[Entries] = [[] for _ in plan.canvases]
    total = sum(c.area.area / p.reduction**2 for c in plan.canvases for p in passes(c, spec)) / 1e6
    bar = tqdm(desc=f"Scanning on {engine.device}", total=total or 1, bar_format=BAR,
               smoothing=0, leave=False, disable=not options.progress)  # fmt: skip

    def tasks() -> Iterator[Task]:
        for canvas, listed in zip(plan.canvases, entries, strict=True):
            fingerprint_of = cache(fingerprint)
            for region in plan_regions(canvas, spec, settings):
                sources = region.canvas.sources
                prints = [fingerprint_of(source) for source in sources]
                key = digest(job, canvas.key, region.scale, region.owned, prints)
                listed.append((key, region.owned.scaled(region.scale.reduction)))
                if checkpoint.has(key) or all(source.path in plan.failures for source in sources):
                    bar.total = max(bar.total - _megapixels(region), bar.n, 1e-6)
                else:
                    yield key, region

    with bar:
        for (key, region), found in engine.run(tasks()):
            checkpoint.put(key, found)
            for path, cause in found.failures.items():
                plan.failures.setdefault(path, cause)
            bar.update(min(_megapixels(region), bar.total - bar.n))
    return entries


def _megapixels(region: Region) -> float:
    reduction = region.scale.reduction
    covered = region.canvas.area & shapely.box(*region.owned.scaled(reduction))
    return float(covered.area) / reduction**2 / 1e6


@contextmanager
def open_engine(model: Model, options: ScanOptions) -> Iterator[Engine]:
    if options.workers or options.scheduler or options.client is not None:
        from aerofield.scanning.cluster import open_cluster

        with open_cluster(model, options) as engine:
            yield engine
        return
    cores, device = usable_cores(), choose_device(options.device, options.precision, model)
    detector = make_detector(model, device, options.settings(), cores)
    with block_cache(), closing(LocalEngine(detector, device, cores)) as local:
        yield local
