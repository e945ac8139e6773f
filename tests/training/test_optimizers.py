from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from aerofield.training.optimizer import SphereMuon, make_optimizers
from aerofield.training.recipe import Recipe
from tests.net.networks import small_net, tiles


def names_in(net, optimizer):
    names = {weight: name for name, weight in net.named_parameters()}
    return [names[weight] for group in optimizer.param_groups for weight in group["params"]]


@pytest.mark.parametrize(
    ("changes", "turned", "not_turned"),
    [
        ({}, "encoder.layer1.0.conv1.weight", "heads.0.1.weight"),
        ({"decoder": "fpn"}, "heads.0.0.0.weight", "decoder.smoothers.0.weight"),
        ({"encoder": "test_nfnet"}, "decoder.skips.0.0.weight", "encoder.stem_conv2.weight"),
        # The second convolution of a pre-activation block feeds a sum.
        (
            {"encoder": "resnetv2_18"},
            "encoder.stages_0.blocks.0.conv1.weight",
            "encoder.stages_0.blocks.0.conv2.weight",
        ),
    ],
)
def test_muon_takes_only_what_feeds_a_batch_norm(changes, turned, not_turned):
    net = small_net(**changes)
    muon, adam = (names_in(net, o) for o in make_optimizers(net, Recipe(), torch.float32, None))
    assert turned in muon
    assert not_turned in adam
    assert sorted(muon + adam) == sorted(dict(net.named_parameters()))


def test_a_network_without_batch_norm_learns():
    net, losses = small_net((4,), batch_norm=False), []
    with ThreadPoolExecutor(1) as pool:
        (optimizer,) = make_optimizers(net, Recipe(), torch.float32, pool)
    assert not isinstance(optimizer, SphereMuon)
    for group in optimizer.param_groups:
        group["lr"] = group["peak_lr"]
    brightness = torch.nn.functional.avg_pool2d(tiles(32).float().mean(3), 4)
    target = (brightness - brightness.mean()) / brightness.std()
    for _ in range(60):
        losses.append((net(tiles(32))[0][..., -1] - target).square().mean())
        losses[-1].backward()
        optimizer.step()
        optimizer.zero_grad()
    assert losses[-1] < losses[0] / 2
