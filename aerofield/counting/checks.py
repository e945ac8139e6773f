"""The checks file: a sample of plots, which the report's page fills with its reader's marks.

It holds each plot's chance, so it gives the same total whatever release reads it.
"""

import hashlib
import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from aerofield.boxes import Ints
from aerofield.counting.estimator import CONFIDENCE, ClassSample, Estimate, estimate_total
from aerofield.counting.plots import Plots
from aerofield.counting.saved import SavedScan
from aerofield.errors import DatasetError, error_summary
from aerofield.geo.crs import is_on_earth, to_lonlat

FORMAT = 1
MAX_PLOTS = 300
MAX_BYTES = 32 << 20
SAME_PLACE = 1e-7
"""In degrees, about a centimetre: more than any of the formats rounds a coordinate by."""

Json = dict[str, Any]


@dataclass(frozen=True)
class CheckedTotals:
    """The corrected total of each class, over the whole scan."""

    plots: int
    """How many checked plots it rests on."""
    classes: dict[str, Estimate]
    confidence: float = CONFIDENCE


def blank_checks(scan: SavedScan, plots: Plots, drawn: Ints) -> Json:
    """The checks file for a sample of ``plots``, before any is marked."""
    names, class_ids = scan.classes, scan.class_ids
    most_found = plots.most_found(class_ids, len(names)).tolist()
    return {
        "aerofield_checks": FORMAT,
        "result": _fingerprint(scan),
        "most_found": dict(zip(names, most_found, strict=True)),
        "least_chance": float(plots.chances.min()),
        "plots": [
            {
                "number": number,
                "bounds": plots.bounds[plot].round(2).tolist(),
                "chance": float(plots.chances[plot]),
                "found": Counter(names[class_id] for class_id in class_ids[plots.holders == plot]),
                "checked": False,
                "false": [],
                "missed": [],
            }
            for number, plot in enumerate(drawn.tolist(), start=1)
        ],
    }


def apply_checks(path: Path, scan: SavedScan, wanted: list[str]) -> tuple[CheckedTotals, list[str]]:
    """Correct the ``wanted`` classes' totals by a saved checks file. Also returns notes."""
    try:
        checks = _read(path)
        names = list(checks["most_found"])
        if not _is_of(checks["result"], scan, names):
            raise DatasetError(
                f"{path} was made for another result, or {scan.name} has been edited since: "
                "give the result that the report was made from, or check a new report"
            )
        plots, notes = _unbroken_run(checks["plots"], path)
        totals = scan.objects["label"].value_counts()
        samples = {name: _sample(checks, plots, name, int(totals[name])) for name in names}
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise DatasetError(
            f"{path} is not a whole checks file ({error_summary(error)}): "
            "save it again from the report"
        ) from error
    estimates = {
        name: estimate_total(sample)
        for name, sample in samples.items()
        if name in wanted and (sample.total_found or sample.missed.any() or len(samples) == 1)
    }
    if unchecked := [name for name in wanted if totals[name] and name not in samples]:
        notes.append(f"The plots were not checked for {', '.join(unchecked)}.")
    return CheckedTotals(len(plots), estimates), notes


def with_saved_marks(blank: Json, path: Path) -> Json:
    """``blank`` with the marks of a file that :func:`apply_checks` took, if it has those plots."""
    saved = _read(path)
    plots = saved["plots"][: len(blank["plots"])]
    is_same = saved["result"]["digest"] == blank["result"]["digest"] and all(
        plot.get("bounds") == own["bounds"] and plot["found"] == own["found"]
        for plot, own in zip(plots, blank["plots"], strict=False)
    )
    return blank | {"plots": plots + blank["plots"][len(plots) :]} if is_same else blank


def _read(path: Path) -> Json:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is over {MAX_BYTES >> 20} MB")
        checks: Json = json.loads(path.read_bytes())
    except OSError as error:
        raise DatasetError(f"Cannot read {path} ({error.strerror}): check the path") from error
    if checks["aerofield_checks"] > FORMAT:
        raise DatasetError(f"{path} comes from a later aerofield: upgrade this one")
    if len(checks["plots"]) > MAX_PLOTS:
        raise ValueError(f"it has over {MAX_PLOTS} plots")
    return checks


def _fingerprint(scan: SavedScan) -> Json:
    """What tells this result from others, and is the same in every format and order of rows."""
    scores = (scan.objects["score"].fillna(0).to_numpy() * 1e4).round().astype(int)
    by_class = {
        name: np.sort(scores[scan.class_ids == class_id]).tolist()
        for class_id, name in enumerate(scan.classes)
    }
    scenes = [] if scan.scanned is None else sorted(scan.scanned["scene"].astype(str))
    centres = scan.centres
    if is_on_earth(scan.crs):
        centres = to_lonlat(centres, scan.crs)
    return {
        "digest": hashlib.sha256(
            json.dumps([by_class, scenes], sort_keys=True).encode()
        ).hexdigest(),
        "middle": centres.mean(axis=0).tolist() if len(centres) else [0, 0],
    }


def _is_of(recorded: Json, scan: SavedScan, names: list[str]) -> bool:
    if not set(names) <= set(scan.classes):
        return False
    own = _fingerprint(scan.of_classes(names))
    is_here = np.allclose(own["middle"], recorded["middle"], rtol=1e-12, atol=SAME_PLACE)
    return own["digest"] == recorded["digest"] and is_here


def _unbroken_run(plots: list[Json], path: Path) -> tuple[list[Json], list[str]]:
    """The plots before the first unchecked one. Skipping the hard ones would bias the total."""
    if [plot["number"] for plot in plots] != list(range(1, len(plots) + 1)):
        raise ValueError("plots are missing or out of order")
    is_checked = [plot["checked"] is True for plot in plots]
    run = [*is_checked, False].index(False)
    if not run:
        raise DatasetError(
            f"Plot 1 of {path} is not checked: check the report's plots in order, and save again"
        )
    notes = []
    if later := sum(is_checked[run:]):
        notes.append(f"Plot {run + 1} is not checked, so {later} checked after it are left out.")
    return plots[:run], notes


def _sample(checks: Json, plots: list[Json], name: str, total: int) -> ClassSample:
    def marks(kind: str) -> Ints:
        return np.array([sum(mark["label"] == name for mark in plot[kind]) for plot in plots])

    sample = ClassSample(
        chances=np.array([plot["chance"] for plot in plots], float),
        found=np.array([plot["found"].get(name, 0) for plot in plots], int),
        false=marks("false"),
        missed=marks("missed"),
        total_found=total,
        most_found=float(checks["most_found"][name]),
        least_chance=float(checks["least_chance"]),
    )
    are_chances = (
        0 < sample.least_chance <= sample.chances.min() and sample.chances.sum() < 1 + 1e-9
    )
    if not (are_chances and 0 <= sample.most_found < np.inf):
        raise ValueError("its chances are impossible")
    if (sample.false > sample.found).any():
        raise ValueError("a plot has more false objects than detections")
    return sample
