import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from aerofield.errors import DatasetError, ModelError
from aerofield.net.fieldnet import FieldNet
from aerofield.training import trainer
from aerofield.training.data.batches import Batches
from aerofield.training.data.shards import Shards
from aerofield.training.data_parallel import GradientWorker
from aerofield.training.trainer import Trainer, load_batches, work_around_kernels
from tests.training.ships import SMALL, quick

needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks workers")


@pytest.fixture
def start(shards, monkeypatch):
    """Make a trainer and its batches. With frozen batch norms, crops do not affect each other."""
    monkeypatch.setattr(trainer, "_training_dtype", lambda _: torch.float32)
    spec = replace(Shards(shards).spec, net=SMALL)

    def start(**changes):
        recipe = quick(9, keep_statistics=True, **changes)
        torch.manual_seed(0)
        own = Trainer(FieldNet(SMALL, spec.layout), recipe, torch.device("cpu"), pool)
        return own, Batches(shards, spec, recipe, range(recipe.batch_size))

    with trainer._threads(1), ThreadPoolExecutor(1) as pool:
        yield start


def assert_same_gradients(first, second):
    first, second = (torch.cat([part.flatten() for part in own[1:]]) for own in (first, second))
    assert first.norm() > 0.01
    assert (first - second).norm() < 1e-4 * first.norm()


def test_subdivisions_add_up_to_the_batch(start):
    (whole, batches), (divided, parts) = start(), start(subdivisions=4)
    assert len(parts[0]) == 4
    assert_same_gradients(whole.gradients(batches[0]), divided.gradients(parts[0]))


@needs_fork
def test_the_gradients_of_several_processes_add_up_to_those_of_one(start):
    """Also after a step, which the workers must see in their weights."""
    (alone, batches), (main, _) = start(), start()
    own, *others = (load_batches(batches, range(2), n, 3, loaders=0) for n in range(3))
    with ExitStack() as stack:
        workers = [stack.enter_context(closing(main.spawn_worker(part))) for part in others]
        torch.testing.assert_close(main.step(next(own), workers), alone.step(batches[0]))
        torch.testing.assert_close(main.ema.state_dict(), main.net.state_dict())
        alone.net.load_state_dict(main.net.state_dict())
        assert_same_gradients(alone.gradients(batches[1]), main.gradients(next(own), workers))
        assert "/dev/shm/torch" not in Path("/proc/self/maps").read_text()


def killed(_):
    os.kill(os.getpid(), signal.SIGKILL)


def damaged(_):
    raise DatasetError("pack again")


@needs_fork
@pytest.mark.parametrize(
    ("compute", "error", "words"),
    [(killed, ModelError, r"died \(exit code -9\)"), (damaged, DatasetError, "pack again")],
)
def test_a_worker_that_fails_gives_a_message(compute, error, words):
    with closing(GradientWorker(compute, [[]], [])) as worker, pytest.raises(error, match=words):
        worker.begin()
        worker.result()


def test_loaders_give_the_same_batches_without_shared_memory(start, monkeypatch):
    # Torch's handler of SIGCHLD would stay for every later test, and has crashed the test process.
    monkeypatch.setattr("torch.utils.data._utils.signal_handling._SIGCHLD_handler_set", True)
    _, batches = start()
    loaded = list(load_batches(batches, range(2, 4), 0, 1, loaders=1))
    torch.testing.assert_close(loaded, [batches[2], batches[3]])
    assert not loaded[0][0][0].is_shared()


def test_batch_norms_get_contiguous_input_on_mps():
    norm, seen = torch.nn.BatchNorm2d(3), []
    work_around_kernels(norm, torch.device("mps"))
    norm.register_forward_hook(lambda _, inputs, __: seen.append(inputs[0].is_contiguous()))
    norm(torch.ones(2, 4, 4, 3).permute(0, 3, 1, 2))
    assert seen == [True]


def test_a_run_that_diverges_stops(start):
    with pytest.raises(ModelError, match="lower the recipe's"):
        start()[0].record(torch.tensor([1, torch.nan, 1]))
