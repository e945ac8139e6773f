from dataclasses import replace

import numpy as np
import onnx
import pytest

from aerofield.classes import DOTA_CLASSES
from aerofield.errors import ModelError
from aerofield.fields.layout import FieldLayout
from aerofield.models.modelfile import load_model, pack_weights
from aerofield.models.spec import NetConfig
from aerofield.net.fieldnet import FieldNet
from aerofield.runtime import graph, load_runtime
from aerofield.runtime.base import Tile
from aerofield.runtime.devices import Device
from aerofield.runtime.int8_ranges import can_quantise, int8_ranges
from aerofield.runtime.onnx_export import export
from aerofield.runtime.ship import write_templates
from tests.net.networks import as_if_trained, packed, small_net, tiles

SIDE = 96
PLAIN = [{"decoder": "fcn", "strides": (4,)}, {"decoder": "fpn"}, {"batch_norm": False}]
NOT_PLAIN = [{"encoder": "test_efficientnet"}, {"encoder": "test_vit", "strides": (8, 32)}]


@pytest.fixture(autouse=True)
def _export_without_a_new_process(monkeypatch):
    def serialised(model, tile, batch):
        return export(model, tile, batch).SerializeToString()

    monkeypatch.setattr(graph, "_export", serialised)


def disagreement(model, precision, side=SIDE):
    """Between OpenVINO's votes and Torch's, as a share of their spread."""
    tile = Tile(tiles(side)[0].numpy(), None, 1)
    by_torch, by_openvino = (
        load_runtime(model, device, side, 1).predict([tile], 1e-3)[0]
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


def weights_of(onnx_model):
    arrays = {t.name: onnx.numpy_helper.to_array(t) for t in onnx_model.graph.initializer}
    return [
        arrays[name] for conv in graph.convolutions(onnx_model.graph) for name in conv.input[1:]
    ]


def test_the_shipped_templates_hold_what_an_export_does(tmp_path, monkeypatch):
    model = load_model()
    write_templates(model, tmp_path)
    monkeypatch.setattr(graph, "_export", None)
    exported = weights_of(export(model, SIDE))
    for folder in (graph.TEMPLATES, tmp_path):
        monkeypatch.setattr(graph, "TEMPLATES", folder)
        for ours, theirs in zip(
            weights_of(graph.float_graph(model, SIDE, 1)), exported, strict=True
        ):
            np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-5)
        assert graph.float_graph(model.loupe(), SIDE, 8).graph.initializer


@pytest.mark.parametrize(("side", "has_softmax"), [(64, False), (160, True)])
def test_a_template_serves_other_classes_widths_and_tiles(side, has_softmax, monkeypatch):
    monkeypatch.setattr(graph, "_export", None)
    layout = FieldLayout(DOTA_CLASSES[:2], has_edges=not has_softmax, has_softmax=has_softmax)
    net = as_if_trained(FieldNet(NetConfig(widths=(8, 12, 16, 20), head_widths=(8, 8, 4)), layout))
    assert can_quantise(net)
    assert disagreement(packed(net), "fp32", side) < 1e-3


@pytest.mark.parametrize("fault", ["no weight", "wrong shape", "flat weight", "no range"])
def test_a_model_that_does_not_fit_its_template_is_refused(fault):
    model = load_model()
    weights, ranges = model.weights, dict(model.spec.int8_ranges)
    name = "encoder.blocks.0.0.conv"
    if fault == "no weight":
        del weights[f"{name}.weight"]
    elif fault == "wrong shape":
        weights[f"{name}.weight"] = weights[f"{name}.weight"][:, :5].copy()
    elif fault == "flat weight":
        weights[f"{name}.weight"] = weights[f"{name}.weight"].ravel()
    else:
        del ranges[name]
    model = pack_weights("odd", replace(model.spec, int8_ranges=ranges), weights)
    with pytest.raises(ModelError):
        load_runtime(model, Device("cpu", "int8"), SIDE, 1)
