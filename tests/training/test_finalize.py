import pytest
import torch
from torch import nn

from aerofield.training.finalize import recompute_batch_norm


def test_a_quiet_channel_is_not_blown_up_by_new_imagery():
    torch.manual_seed(0)
    batches = torch.randn(40, 8, 5, 4, 4)
    batches[:, :, 0] = 0  # never fires
    batches[1:, :, 1] = 0  # fires in one batch
    norm = nn.BatchNorm2d(5)
    recompute_batch_norm(norm, batches)
    spreads = norm(torch.randn(200, 5, 4, 4)).std((0, 2, 3))
    assert spreads.tolist() == pytest.approx([1] * 5, abs=0.2)
