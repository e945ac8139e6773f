"""Processes that each take a share of every batch.

On a few cores that is faster than spreading each small operation over them, and it does not stall
when another program takes one.
"""

import multiprocessing
import signal
import sys
from collections.abc import Callable, Iterable
from multiprocessing.connection import Connection

import torch
from torch import Tensor

from aerofield.training.data.batches import LocalBatch

MAX_SHARES = 4


def worker_count(device: torch.device, cores: int, batch_size: int) -> int:
    can_fork = device.type == "cpu" and sys.platform == "linux"
    return cores if can_fork and cores <= min(MAX_SHARES, batch_size // 2) else 1


class GradientWorker:
    """Runs ``work`` on one share after another, each when told to; results share memory."""

    def __init__(
        self,
        work: Callable[[LocalBatch], list[Tensor]],
        shares: Iterable[LocalBatch],
        like: list[Tensor],
    ) -> None:
        self._results = [torch.zeros_like(tensor).share_memory_() for tensor in like]
        self._pipe, far_end = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("fork").Process(
            target=self._serve, args=(work, shares, far_end), daemon=True
        )
        self._process.start()
        far_end.close()

    def _serve(
        self,
        work: Callable[[LocalBatch], list[Tensor]],
        shares: Iterable[LocalBatch],
        pipe: Connection,
    ) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        self._pipe.close()
        try:
            for share in shares:
                pipe.recv()
                torch._foreach_copy_(self._results, work(share))
                pipe.send(None)
        except (EOFError, ConnectionError):  # the trainer has gone
            return

    def begin(self) -> None:
        self._pipe.send(None)

    def result(self) -> list[Tensor]:
        self._pipe.recv()
        return self._results

    def close(self) -> None:
        self._process.terminate()
        self._process.join()
