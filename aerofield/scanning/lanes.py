"""Dealing regions out so that neighbours meet on one worker, which has their pixels cached."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator

from aerofield.scanning.engines import Task

LONGEST_RUN = 20


class Lanes:
    def __init__(self, tasks: Iterable[Task]) -> None:
        self._runs = _runs(tasks)
        self._lanes: dict[str, deque[Task]] = defaultdict(deque)

    def take(self, worker: str) -> Task | None:
        """None only when no task is left for any worker."""
        lane = self._lanes[worker]
        if not lane:
            lane.extend(next(self._runs, ()))
        if not lane:  # the end is near, or a worker has gone: take over half of another's
            longest = max(self._lanes.values(), key=len)
            lane.extendleft([longest.pop() for _ in range(-(-len(longest) // 2))])
        return lane.popleft() if lane else None


def _runs(tasks: Iterable[Task]) -> Iterator[list[Task]]:
    """Fine regions, with the coarse ones that follow them and cover the same ground."""
    run: list[Task] = []
    for task in tasks:
        starts_anew = run and task[1].scale.reduction < run[-1][1].scale.reduction
        if starts_anew or len(run) == LONGEST_RUN:
            yield run
            run = []
        run.append(task)
    yield run
