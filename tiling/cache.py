"""A least-recently-used cache for threads that want the same things at the same time."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Generic, TypeVar

Value = TypeVar("Value")


class LRUCache(Generic[Value]):
    """Makes each value once, and forgets the stalest when their weights pass the budget.

    ``functools.lru_cache`` would let two threads make the same value, and cannot count bytes.
    """

    def __init__(self, budget: int, weigh: Callable[[Value], int] = lambda _: 1) -> None:
        self._room, self._weigh = budget, weigh
        self._kept: OrderedDict[Hashable, Value] = OrderedDict()
        self._making: dict[Hashable, Future[Value]] = {}
        self._lock = threading.Lock()

    def get(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """Return the key's value, making it or waiting for the thread that does."""
        with self._lock:
            if key in self._kept:
                self._kept.move_to_end(key)
                return self._kept[key]
            is_mine = key not in self._making
            promise = self._making.setdefault(key, Future())
        if is_mine:
            try:
                promise.set_result(make())
                self.put(key, promise.result())
            except BaseException as error:
                promise.set_exception(error)
            with self._lock:
                del self._making[key]
        return promise.result()

    def peek(self, key: Hashable) -> Value | None:
        """Return the key's value if it is ready."""
        return self._kept.get(key)

    def put(self, key: Hashable, value: Value) -> None:
        """Keep a value, unless the key has one."""
        with self._lock:
            if key not in self._kept:
                self._kept[key] = value
                self._room -= self._weigh(value)
            while self._room < 0 and len(self._kept) > 1:
                self._room += self._weigh(self._kept.popitem(last=False)[1])

    def clear(self) -> None:
        """Forget every value."""
        with self._lock:
            self._room += sum(map(self._weigh, self._kept.values()))
            self._kept.clear()
