"""Data parallelism on a few CPU cores: forked processes that each take a part of every batch.

That is faster than spreading each small operation over the cores, and it does not stall when
another program takes one. Unlike DistributedDataParallel it opens no socket, and the processes
share one copy of the weights, so the optimiser runs once.
"""

import mmap
import multiprocessing
import signal
import sys
from collections.abc import Callable, Iterable
from multiprocessing.connection import Connection

import torch
from torch import Tensor

from aerofield.errors import AerofieldError, ModelError
from aerofield.training.data.batches import LocalBatch

MAX_PROCESSES = 4
"""With more, each one's batch norms would see too few crops."""

GradientFunction = Callable[[LocalBatch], list[Tensor]]


def process_count(device: torch.device, cores: int, batch_size: int) -> int:
    """How many processes share a batch, the main one included."""
    can_fork = device.type == "cpu" and sys.platform == "linux"
    return cores if can_fork and cores <= min(MAX_PROCESSES, batch_size // 2) else 1


def shared_copy(tensor: Tensor) -> Tensor:
    """Copy a dense tensor into memory that forked processes share.

    Torch's own ``share_memory_`` uses /dev/shm, which has only 64 MB in a container.
    """
    flat = torch.frombuffer(mmap.mmap(-1, tensor.nbytes), dtype=tensor.dtype)
    return flat.as_strided(tensor.shape, tensor.stride()).copy_(tensor.detach())


class GradientWorker:
    """A process that computes the gradients of its next batch each time that it is told to.

    ``like`` are tensors of the shapes that ``compute`` returns.
    """

    def __init__(
        self, compute: GradientFunction, batches: Iterable[LocalBatch], like: list[Tensor]
    ) -> None:
        self._results = [shared_copy(tensor) for tensor in like]
        self._pipe, far_end = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("fork").Process(
            target=self._serve, args=(compute, batches, far_end), daemon=True
        )
        self._process.start()
        far_end.close()

    def _serve(
        self, compute: GradientFunction, batches: Iterable[LocalBatch], pipe: Connection
    ) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        self._pipe.close()
        try:
            try:
                for batch in batches:
                    pipe.recv()
                    for result, value in zip(self._results, compute(batch), strict=True):
                        result.copy_(value)
                    pipe.send(None)
            except AerofieldError as error:
                pipe.send(error)
            while True:
                pipe.recv()
        except (EOFError, ConnectionError):  # the trainer has gone
            return

    def begin(self) -> None:
        """Start on the next batch, with the weights as they are now."""
        try:
            self._pipe.send(None)
        except ConnectionError as error:
            raise self._death() from error

    def result(self) -> list[Tensor]:
        """Wait for what ``compute`` returned. It is valid until the next ``begin``."""
        try:
            failure = self._pipe.recv()
        except (EOFError, ConnectionError) as error:
            raise self._death() from error
        if failure:
            raise failure
        return self._results

    def close(self) -> None:
        """End the process."""
        self._process.kill()
        self._process.join()

    def _death(self) -> ModelError:
        self.close()
        return ModelError(
            f"A training process died (exit code {self._process.exitcode}), perhaps for lack of "
            "memory: start the same training again to carry on, or lower the recipe's batch_size"
        )
