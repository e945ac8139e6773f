import pytest
import torch

from aerofield.training.finalize import blend_weights


def test_blending_moves_every_weight_and_statistic_towards_the_start():
    trained, start = torch.nn.BatchNorm2d(2), torch.nn.BatchNorm2d(2)
    for values in trained.state_dict().values():
        values += 10
    blend_weights(trained, start, 0.4)
    assert trained.weight.tolist() == pytest.approx([7, 7])
    assert trained.running_mean.tolist() == pytest.approx([6, 6])
