from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aerofield.scanning.lanes import WorkStealingQueue


def tasks(canvases):
    regions = (SimpleNamespace(canvas=SimpleNamespace(key=key)) for key in canvases)
    return list(enumerate(regions))


@given(st.text("xxxyz", max_size=60), st.text("abc", max_size=30))
def test_every_task_is_dealt_once_even_if_workers_leave(canvases, askers):
    lanes = WorkStealingQueue(tasks(canvases))
    dealt = [lanes.take(worker) for worker in askers] + list(iter(lambda: lanes.take("z"), None))
    assert sorted(task[0] for task in dealt if task) == list(range(len(canvases)))


@pytest.mark.parametrize("canvases", ["xxxyyy", "xxxxxx"])
def test_each_worker_gets_regions_that_adjoin(canvases):
    lanes = WorkStealingQueue(tasks(canvases))
    assert [lanes.take(worker)[0] for worker in "ababab"] == [0, 3, 1, 4, 2, 5]
