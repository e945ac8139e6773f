import numpy as np
import pytest

from aerofield.runtime import load_runtime, openvino_runtime
from aerofield.runtime.base import Tile
from aerofield.runtime.devices import Device
from aerofield.runtime.int8_ranges import int8_ranges
from aerofield.runtime.onnx_export import can_quantise, export
from tests.net.networks import as_if_trained, packed, small_net, tiles

SIDE = 96
PLAIN = [{"decoder": "fcn", "strides": (4,)}, {"decoder": "fpn"}, {"batch_norm": False}]
NOT_PLAIN = [{"encoder": "test_efficientnet"}, {"encoder": "test_vit", "strides": (8, 32)}]


@pytest.fixture(autouse=True)
def _export_without_a_new_process(monkeypatch):
    def serialised(model, is_int8, tile, batch):
        return export(model, tile, is_int8, batch).SerializeToString()

    monkeypatch.setattr(openvino_runtime, "_export", serialised)


def disagreement(model, precision):
    """Between OpenVINO's votes and Torch's, as a share of their spread."""
    tile = Tile(tiles(SIDE)[0].numpy(), None, 1)
    by_torch, by_openvino = (
        load_runtime(model, device, SIDE, 1).predict([tile], 1e-3)[0]
        for device in (Device("torch-cpu", "fp32"), Device("cpu", precision))
    )
    ours, theirs = [], []
    for one, other in zip(by_torch, by_openvino, strict=True):
        # A cell at the floor can be alive in only one of them.
        _, here, there = np.intersect1d(one.keys(), other.keys(), return_indices=True)
        assert len(here) > 0.95 * len(one.rows)
        ours += [one.votes[here]]
        theirs += [other.votes[there]]
    ours, theirs = np.concatenate(ours), np.concatenate(theirs)
    return (ours - theirs).std() / ours.std(axis=0).mean()


@pytest.mark.parametrize("changes", PLAIN)
def test_a_plain_network_runs_in_floats_and_in_int8(changes):
    net = as_if_trained(small_net(**changes))
    assert can_quantise(net)
    model = packed(net, int8_ranges(net, [tiles(SIDE)]))
    assert "encoder.conv1.0" not in model.spec.int8_ranges
    assert disagreement(model, "fp32") < 1e-3
    assert disagreement(model, "int8") < 0.3


@pytest.mark.parametrize("changes", NOT_PLAIN)
def test_any_other_runs_in_floats_only(changes):
    net = as_if_trained(small_net(**changes))
    assert not can_quantise(net)
    assert disagreement(packed(net), "fp32") < 1e-3
