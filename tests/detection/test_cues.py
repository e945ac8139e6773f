from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aerofield.models.spec import Cue, Pass
from tests.perfect import SPEC, PerfectRuntime, scan_perfectly

CUED = replace(SPEC, passes=(Pass(1, 0, 10), Pass(2, 40, 640, Cue(4, 0.35, ("harbor",)))))
SHAPE = (3300, 4100)


def test_only_tiles_that_hold_a_cue_are_scanned_and_each_tile_once(monkeypatch):
    seen, run = [], PerfectRuntime.predict

    def noting(runtime, tiles, floor):
        seen.extend((tile.reduction, tile.span) for tile in tiles if tile.reduction > 1)
        return run(runtime, tiles, floor)

    monkeypatch.setattr(PerfectRuntime, "predict", noting)
    boxes = [[1200, 2000, 200, 30, 1], [3600, 400, 200, 30, 1]]
    found = scan_perfectly(boxes, ["harbor", "ship"], SHAPE, CUED, region_tiles=2)
    np.testing.assert_allclose(found.boxes, boxes[:1], atol=0.5)
    assert [span[:2] for reduction, span in seen if reduction == 2] == [(400, 800)]
    assert len(seen) == len(set(seen))


@given(st.integers(-40, 40), st.integers(-40, 40), st.floats(0, 3))
def test_an_object_on_a_corner_of_both_grids_is_found_whole(dx, dy, angle):
    box = [1616 + dx, 1616 + dy, 240, 40, angle]
    (found,) = scan_perfectly([box], ["harbor"], (2100, 2100), CUED, region_tiles=1).boxes
    assert found == pytest.approx(box, abs=0.5)
