from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from aerofield.scanning.lanes import Lanes


def tasks(reductions):
    regions = (SimpleNamespace(scale=SimpleNamespace(reduction=r)) for r in reductions)
    return list(enumerate(regions))


@given(st.lists(st.sampled_from([1, 1, 1, 4, 16]), max_size=60), st.text("abc", max_size=30))
def test_every_task_is_dealt_once_even_if_workers_leave(reductions, askers):
    lanes = Lanes(tasks(reductions))
    dealt = [lanes.take(worker) for worker in askers] + list(iter(lambda: lanes.take("z"), None))
    assert sorted(task[0] for task in dealt if task) == list(range(len(reductions)))


def test_a_coarse_region_goes_where_its_fine_ones_went():
    lanes = Lanes(tasks([1, 1, 4, 1, 1, 4]))
    assert [lanes.take(worker)[0] for worker in "ababab"] == [0, 3, 1, 4, 2, 5]
