"""Small networks and inputs for them."""

from dataclasses import replace

import torch

from aerofield.classes import DOTA_CLASSES
from aerofield.fields.layout import FieldLayout, SizeRange
from aerofield.models.spec import ModelSpec, NetConfig
from aerofield.net.fieldnet import FieldNet, pack_model

SMALL = NetConfig("test_resnet", (8, 12, 16, 20), (1, 1, 1, 1))


def small_net(strides=(4, 8, 16), pretrained=False, **changes):
    torch.manual_seed(0)
    heads = {"head_widths": (8,) * len(strides), "head_kernels": (3,) * len(strides)}
    layout = FieldLayout(DOTA_CLASSES, tuple(map(SizeRange, strides)))
    return FieldNet(replace(SMALL, **heads | changes), layout, pretrained)


def tiles(side=64, count=2):
    seeded = torch.Generator().manual_seed(side)
    return torch.randint(256, (count, side, side, 3), generator=seeded, dtype=torch.uint8)


@torch.no_grad()
def as_if_trained(net):
    """A new network has weights that are all zero or all one, which would hide mistakes."""
    for weight in net.parameters():
        weight += 0.01 * torch.randn_like(weight)
    torch.optim.swa_utils.update_bn([tiles()], net)
    return net.eval()


def packed(net, int8_ranges=None):
    spec = ModelSpec(net.layout, net.config, int8_ranges=int8_ranges or {})
    return pack_model("net", spec, net)
