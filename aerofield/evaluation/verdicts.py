"""One scene's hits, misses and false objects, one by one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from aerofield.boxes import Floats
from aerofield.labels import Flag, Labels
from aerofield.metrics.matching import Verdict
from aerofield.metrics.scores import CONFIDENT, Matches


def list_matches(matches: Matches, labels: Labels) -> tuple[Floats, dict[str, NDArray[Any]]]:
    """Quads and their columns: just the objects that precision and recall count."""
    shown = matches[(matches.scores >= CONFIDENT) & (matches.at_50 != Verdict.IGNORED)]
    is_hit = shown.at_50 == Verdict.TP
    is_missed = labels.flags == Flag.ORDINARY
    is_missed[shown.matches[is_hit]] = False
    missed = labels[is_missed]
    unknown = np.full(len(missed), np.nan)
    return np.concatenate([shown.quads, missed.quads]), {
        "verdict": np.append(np.where(is_hit, "hit", "false"), np.full(len(missed), "miss")),
        "label": np.append(shown.names, missed.names),
        "score": np.append(shown.scores.round(4), unknown),
        "iou": np.append(shown.ious.round(3), unknown),
        "heading_error_deg": np.append(shown.heading_errors.round(1), unknown),
    }
