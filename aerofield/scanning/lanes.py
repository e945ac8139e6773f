"""Dealing regions out so that neighbours meet on one worker, which has their pixels cached."""

from collections import defaultdict, deque
from collections.abc import Iterable
from itertools import groupby

from aerofield.scanning.executor import Task


class WorkStealingQueue:
    """A worker takes a whole canvas; when none is left, the far half of another's."""

    def __init__(self, tasks: Iterable[Task]) -> None:
        self._canvases = (run for _, run in groupby(tasks, lambda task: task[1].canvas.key))
        self._lanes: dict[str, deque[Task]] = defaultdict(deque)

    def take(self, worker: str) -> Task | None:
        """None only when no task is left for any worker."""
        lane = self._lanes[worker]
        if not lane:
            lane.extend(next(self._canvases, ()))
        if not lane:
            longest = max(self._lanes.values(), key=len)
            lane.extendleft([longest.pop() for _ in range(-(-len(longest) // 2))])
        return lane.popleft() if lane else None
