import os
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice

import pytest

from aerofield import parallel


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 64),
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu/job/cpu.max": "800000 100000", "cpu/cpu.max": "200000 100000"}, 2),
        ({"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, 4),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_a_containers_limit_is_respected(tmp_path, monkeypatch, files, cores):
    (tmp_path / "cpu" / "job").mkdir(parents=True)
    (tmp_path / "own").write_text("0::/cpu/job\n")
    monkeypatch.setattr(parallel, "OWN_CGROUPS", tmp_path / "own")
    for name, text in files.items():
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(parallel, "CGROUP", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert parallel.usable_cores() == cores


def test_work_comes_back_in_order_and_only_a_little_ahead():
    numbers = count()
    with ThreadPoolExecutor(3) as pool:
        assert list(islice(parallel.map_ahead(pool, str, numbers, ahead=2), 3)) == ["0", "1", "2"]
    assert next(numbers) == 5
