"""The loupe: a second-stage network that rescores each candidate, and refines its box."""

from dataclasses import replace
from functools import partial
from itertools import islice, repeat

import numpy as np

from aerofield.boxes import ANGLE, WIDTH, Floats, Ints
from aerofield.detection import chips
from aerofield.detection.regions import Region
from aerofield.fields.layout import FRONT
from aerofield.models.calibration import logit, sigmoid
from aerofield.models.spec import LoupeSpec
from aerofield.rfa.ellipses import Ellipses
from aerofield.runtime.base import ChipRuntime
from aerofield.tiling.mosaic import Cells
from aerofield.tiling.reader import Reader

BATCH = 8
"""Chips that a CPU takes at once."""
BOX_WEIGHT, SCORE_WEIGHT = 0.8, 0.4
"""The loupe's part in the final votes and in the final logit; the rest is the first network's.
They were chosen on DOTA's validation scenes."""


class Loupe:
    """Runs the second-stage network on a chip of each candidate of its classes."""

    def __init__(self, spec: LoupeSpec, runtime: ChipRuntime) -> None:
        self._layout, self._views, self._runtime = spec.model.layout, spec.views, runtime
        self._is_refined = np.isin(self._layout.names, spec.classes or self._layout.names)

    def refine(self, candidates: Ellipses, region: Region, reader: Reader) -> Ellipses:
        """Blend the loupe's boxes and scores into the candidates'.

        Each result depends on its candidate alone, and not on the others or on the region.
        """
        reduction = region.scale.reduction
        fits_in_chip = candidates.lengths <= chips.MAX_LENGTH * reduction
        is_selected = self._is_refined[candidates.class_ids] & fits_in_chip
        if not is_selected.any():
            return candidates
        first, read = candidates[is_selected], partial(reader.read, region.canvas)
        frames = chips.frames_around(first.to_detections(self._layout).boxes)
        # Finer pixels than the pass's own would have to be decoded again.
        reductions = np.maximum(chips.reductions_for(frames), reduction)
        views = [
            self._predict(read, _view_of(frames, view), reductions, first.class_ids)
            for view in range(self._views)
        ]
        mean_votes = np.mean([view.votes for view in views], axis=0)
        mean_logits = np.mean([logit(view.scores) for view in views], axis=0)
        votes, scores = candidates.votes.copy(), candidates.scores.copy()
        votes[is_selected] += BOX_WEIGHT * (mean_votes - first.votes)
        logits = SCORE_WEIGHT * mean_logits + (1 - SCORE_WEIGHT) * logit(first.scores)
        scores[is_selected] = sigmoid(logits)
        return replace(candidates, votes=votes, scores=scores)

    def _predict(
        self, read: chips.Read, frames: Floats, reductions: Ints, class_ids: Ints
    ) -> Ellipses:
        """Predict the object in the middle of each frame, in the canvas's pixels."""
        size = self._runtime.batch_size
        images = map(
            chips.normalize_contrast, chips.extract_chips(repeat(read), frames, reductions)
        )
        cells = [
            self._runtime.predict_centres(
                list(islice(images, size)), class_ids[first : first + size]
            )
            for first in range(0, len(frames), size)
        ]
        in_chips = Ellipses.voted_by(Cells.concat(cells), chips.STRIDE).to_detections(self._layout)
        boxes = chips.from_chip(in_chips.boxes, frames)
        ellipses = Ellipses.of_boxes(boxes, class_ids, in_chips.scores)
        # A vote for the front is as long as it is confident.
        ellipses.votes[:, FRONT] *= np.nan_to_num(2 * in_chips.heading_conf - 1)[:, None]
        return ellipses


def _view_of(frames: Floats, view: int) -> Floats:
    """Test-time augmentation: views 1 and 3 are turned half round, and 2 and 3 are mirrored."""
    viewed = frames.copy()
    viewed[:, ANGLE] += np.pi * (view % 2)
    viewed[:, WIDTH] *= -1 if view >= 2 else 1
    return viewed
