"""A second look: a small network judges a close-up of each object, and redraws its box."""

from dataclasses import replace
from functools import partial
from itertools import islice, repeat

import numpy as np

from aerofield.boxes import ANGLE, WIDTH, Floats, Ints
from aerofield.detection import chips
from aerofield.detection.regions import LONGEST_CLOSEUP, Region
from aerofield.fields.layout import FRONT
from aerofield.models.calibration import logit, sigmoid
from aerofield.models.spec import LoupeSpec
from aerofield.rfa.ellipses import Ellipses
from aerofield.runtime.base import ChipRuntime
from aerofield.tiling.mosaic import Cells
from aerofield.tiling.reader import Reader

BATCH = 8
BOX_SHARE, SCORE_SHARE = 0.8, 0.4
"""How much of the last word the loupe has."""


class Loupe:
    def __init__(self, spec: LoupeSpec, runtime: ChipRuntime) -> None:
        self._layout, self._views, self._runtime = spec.model.layout, spec.views, runtime
        self._is_wanted = np.isin(self._layout.names, spec.classes or self._layout.names)

    def review(self, found: Ellipses, region: Region, reader: Reader) -> Ellipses:
        """Each object's result depends on it alone, and not on the others or the region."""
        finest = region.scale.reduction
        is_chosen = self._is_wanted[found.class_ids] & (found.lengths <= LONGEST_CLOSEUP * finest)
        if not is_chosen.any():
            return found
        first, read = found[is_chosen], partial(reader.read, region.canvas)
        frames = chips.frames_around(first.to_detections(self._layout).boxes)
        # Finer pixels than the pass's own would have to be decoded again.
        reductions = np.maximum(chips.reductions_for(frames), finest)
        looks = [
            self._look(read, _viewed(frames, view), reductions, first.class_ids)
            for view in range(self._views)
        ]
        said = np.mean([look.votes for look in looks], axis=0)
        odds = np.mean([logit(look.scores) for look in looks], axis=0)
        votes, scores = found.votes.copy(), found.scores.copy()
        votes[is_chosen] += BOX_SHARE * (said - first.votes)
        scores[is_chosen] = sigmoid(SCORE_SHARE * odds + (1 - SCORE_SHARE) * logit(first.scores))
        return replace(found, votes=votes, scores=scores)

    def _look(
        self, read: chips.Read, frames: Floats, reductions: Ints, class_ids: Ints
    ) -> Ellipses:
        size = self._runtime.batch_size
        pictures = map(
            chips.normalize_contrast, chips.extract_chips(repeat(read), frames, reductions)
        )
        middles = [
            self._runtime.predict_centres(
                list(islice(pictures, size)), class_ids[first : first + size]
            )
            for first in range(0, len(frames), size)
        ]
        seen = Ellipses.voted_by(Cells.concat(middles), chips.STRIDE).to_detections(self._layout)
        said = Ellipses.of_boxes(chips.from_chip(seen.boxes, frames), class_ids, seen.scores)
        said.votes[:, FRONT] *= np.nan_to_num(2 * seen.heading_conf - 1)[:, None]
        return said


def _viewed(frames: Floats, view: int) -> Floats:
    """As it is, turned half round, and each of those mirrored."""
    viewed = frames.copy()
    viewed[:, ANGLE] += np.pi * (view % 2)
    viewed[:, WIDTH] *= -1 if view >= 2 else 1
    return viewed
