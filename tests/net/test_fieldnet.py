from dataclasses import replace

import pytest
import torch
from torch import nn

from aerofield.classes import DOTA_CLASSES
from aerofield.errors import ModelError
from aerofield.fields.layout import LOG_SIZE, FieldLayout
from aerofield.net.fieldnet import BACKGROUND_LOGIT, FieldNet
from tests.net.networks import SMALL, small_net, tiles


def frozen(net):
    return [name for name, weight in net.named_parameters() if not weight.requires_grad]


@pytest.mark.parametrize("decoder", ["u-net", "fcn", "fpn"])
@pytest.mark.parametrize("strides", [(4,), (32,), (8, 32), (4, 8, 16, 32)])
def test_any_strides_get_fields_and_no_layer_is_idle(decoder, strides):
    net = small_net(strides, decoder=decoder)
    shapes = [(2, 64 // stride, 64 // stride, net.layout.channels) for stride in strides]
    assert [field.shape for field in net(tiles())] == shapes
    assert not frozen(net)


@pytest.mark.parametrize(("decoder", "count"), [("u-net", 4), ("fpn", 4), ("fcn", 1)])
def test_only_the_fcn_has_no_skip_connections(decoder, count):
    net = small_net((4,), decoder=decoder)
    pairs = zip(net.taps.channels, (16, 8, 4, 2), strict=True)
    features = [torch.rand(2, width, side, side, requires_grad=True) for width, side in pairs]
    net.decoder(features)[0].sum().backward()
    assert sum(part.grad is not None for part in features[-count:]) == count
    assert all(part.grad is None for part in features[:-count])


def test_the_pyramid_smooths_outside_its_top_down_path():
    net = small_net((4, 8), decoder="fpn")
    net(tiles())[0].sum().backward()
    assert [conv.weight.grad is None for conv in net.decoder.smoothers] == [False, True]


@pytest.mark.parametrize("encoder", ["vgg16", "vgg16_bn", "dla34", "resnet50", "hourglass"])
def test_the_papers_encoders_give_a_field(encoder):
    with torch.device("meta"):
        net = small_net((4,), encoder=encoder)
        assert net(torch.zeros(2, 416, 416, 3))[0].shape[1:3] == (104, 104)
    assert not frozen(net)


def test_layers_that_lead_nowhere_are_not_trained():
    net = small_net((4,), encoder="hourglass", decoder="fcn")
    assert "encoder.stacks.1.up.branch.0.0.weight" in frozen(net)
    weights = [weight for weight in net.parameters() if weight.requires_grad]
    assert torch.autograd.grad(net(tiles(32))[0].sum(), weights)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"encoder": "resnet19"}, "no encoder 'resnet19'"),
        ({"encoder": "hf-hub:timm/resnet18.a1_in1k"}, "a timm model"),
        ({"encoder": "convit_tiny"}, "do not fit a tile"),
        ({"encoder": "levit_128s"}, "strides .* choose another"),
        ({"decoder": "unet"}, "u-net, fcn, fpn"),
        ({"strides": (2, 4)}, "strides among"),
        ({"head_widths": (8,)}, "head_kernels for each band"),
        ({"head_kernels": (1, 2, 3)}, "odd head_kernels"),
        ({"widths": (8, 8)}, "widths and depths for each"),
    ],
)
def test_what_cannot_be_built_is_refused_in_a_line(changes, words):
    with pytest.raises(ModelError, match=words) as refusal:
        small_net(**changes)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    ("changes", "names"),
    [
        ({}, ["conv1.0.weight", "conv1.1.weight", "conv1.1.bias"]),
        ({"batch_norm": False}, ["conv1.0.weight", "conv1.0.bias"]),
        ({"encoder": "test_convnext"}, ["stem_0.weight", "stem_0.bias"]),
        ({"encoder": "hourglass"}, []),
    ],
)
def test_freezing_the_stem_leaves_all_else_learning(changes, names):
    net = small_net(**changes)
    net.freeze_stem()
    assert frozen(net) == [f"encoder.{name}" for name in names]


def test_building_leaves_the_statistics_untouched():
    norms = [layer for layer in small_net().modules() if isinstance(layer, nn.BatchNorm2d)]
    assert all(norm.training and norm.num_batches_tracked == 0 for norm in norms)


@pytest.mark.parametrize("has_softmax", [False, True])
@pytest.mark.parametrize("has_edges", [False, True])
def test_a_new_network_sees_background_and_votes_only_for_a_size(has_edges, has_softmax):
    classes = tuple(replace(kind, group=number) for number, kind in enumerate(DOTA_CLASSES))
    layout = FieldLayout(classes, has_edges=has_edges, has_softmax=has_softmax)
    bias = FieldNet(SMALL, layout).readouts[0].bias
    assert (bias[: len(classes)] == BACKGROUND_LOGIT).all()
    sizes = layout.vote_channels(layout.groups)[:, LOG_SIZE].tolist() if has_edges else []
    assert bias.nonzero().flatten().tolist()[len(classes) :] == sizes
