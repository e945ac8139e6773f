import copy

import pytest
import timm
import torch
from torch import nn

from aerofield.models.spec import NetConfig
from aerofield.net.batchnorm import fold_batch_norms
from aerofield.net.fieldnet import build_net
from aerofield.net.wiring import BatchNorm
from tests.net.networks import as_if_trained, packed, small_net, tiles


@pytest.mark.parametrize("encoder", ["test_resnet", "test_efficientnet", "resnetv2_18"])
def test_folding_keeps_the_fields_and_the_file_loads(encoder):
    normed = as_if_trained(small_net(encoder=encoder))
    folded = copy.deepcopy(normed)
    fold_batch_norms(folded, untrained=[])
    assert not any(isinstance(layer, BatchNorm) for layer in folded.modules())
    torch.testing.assert_close(folded(tiles()), normed(tiles()), atol=1e-3, rtol=0)

    folded.config = small_net(encoder=encoder, batch_norm=False).config
    loaded = build_net(packed(folded))
    torch.testing.assert_close(loaded(tiles()), normed(tiles()), atol=0.1, rtol=0)


@pytest.mark.parametrize("encoder", [NetConfig().encoder, "hourglass"])
def test_a_deep_network_starts_neither_dead_nor_exploding(encoder):
    net = small_net(encoder=encoder, batch_norm=False)
    assert all(0.2 < part.std() < 2 for part in net.features(tiles()))


@pytest.mark.parametrize("encoder", ["test_resnet", "test_convnext"])
def test_a_pretrained_encoder_sees_our_pixels_as_it_saw_its_own(encoder, monkeypatch):
    torch.manual_seed(0)
    original = timm.create_model(encoder, features_only=True).eval()
    monkeypatch.setattr(timm, "create_model", lambda *_, **__: copy.deepcopy(original))
    net = small_net(encoder=encoder, pretrained=True, batch_norm=False)
    mean, std = (torch.tensor(original.pretrained_cfg[key]) for key in ("mean", "std"))
    seen = []
    for model in (original, net.encoder):
        second = [layer for layer in model.modules() if isinstance(layer, nn.Conv2d)][1]
        second.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0][..., 1:, 1:]))
    original(((tiles() / 255 - mean) / std).permute(0, 3, 1, 2))
    net(tiles())
    torch.testing.assert_close(*seen, atol=1e-4, rtol=0)
