"""A model as an ONNX graph in float32, for OpenVINO to compile.

For the shipped architectures a *template* ships too: a graph with no convolution weights, which is
filled from the model file without Torch. It suits any tile size, class list and decoder width, so
it also serves models that were fine-tuned from a shipped one. Any other model is exported by
Torch, once. A model file never holds a graph, so a stranger's file cannot choose what is run.
"""

import json
import subprocess
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from aerofield._version import __version__
from aerofield.errors import ModelError
from aerofield.models.modelfile import SUFFIX, Model, Weights
from aerofield.models.spec import ModelSpec
from aerofield.models.weights import batch_norm_scale, class_rows
from aerofield.runtime.base import GRAPH_VERSION
from aerofield.runtime.cache import cached

TEMPLATES = Path(__file__).with_name("templates")
PREFIX = "net."
"""What a weight's name in the graph has before its name in the model file."""

Norms = dict[str, tuple[str, float]]
"""By a convolution's name, the name and epsilon of the batch norm that follows it."""


def float_graph(model: Model, tile: int, batch: int) -> onnx.ModelProto:
    """Return ``InferenceNet`` for bytes (batch, tile, tile, 3), with its batch norms folded."""
    for path in sorted(TEMPLATES.glob("*.onnx")):
        template = onnx.load(path)
        notes = json.loads(template.doc_string)
        if notes["architecture"] == _architecture(model.spec):
            _fill(template.graph, model, notes["norms"])
            sides = template.graph.input[0].type.tensor_type.shape.dim
            sides[0].dim_value, sides[1].dim_value, sides[2].dim_value = batch, tile, tile
            return template
    key = (__version__, GRAPH_VERSION, model.digest, tile, batch)
    return onnx.load_from_string(cached(key, lambda: _export(model, tile, batch)))


def make_template(exported: onnx.ModelProto, spec: ModelSpec, norms: Norms) -> onnx.ModelProto:
    """Strip a plain convolutional network's graph of its weights, shapes and debugging notes."""
    graph = exported.graph
    for node in graph.node:
        node.ClearField("metadata_props")
        if node.op_type == "Conv":  # the exporter shares equal biases, and drops those of zeros
            node.input[2:] = [f"{PREFIX}{conv_name(node)}.bias"]
    constants = [
        numpy_helper.from_array(numpy_helper.to_array(tensor), tensor.name)
        for tensor in graph.initializer
        if not tensor.name.startswith(PREFIX)
    ]
    for value in (*graph.input, *graph.output):
        value.ClearField("metadata_props")
    for output in graph.output:
        output.type.tensor_type.ClearField("shape")
    return onnx.helper.make_model(
        onnx.helper.make_graph(graph.node, "fieldnet", graph.input, graph.output, constants),
        ir_version=exported.ir_version,
        opset_imports=exported.opset_import,
        doc_string=json.dumps({"architecture": _architecture(spec), "norms": norms}),
    )


def convolutions(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """Return a graph's convolutions, in the order in which they run."""
    return [node for node in graph.node if node.op_type == "Conv"]


def conv_name(conv: onnx.NodeProto) -> str:
    """Return the name of the Torch module that a convolution was exported from."""
    return str(conv.input[1]).removeprefix(PREFIX).removesuffix(".weight")


def _architecture(spec: ModelSpec) -> str:
    """Describe all that a graph's structure depends on. Channel counts come with the weights."""
    shape = asdict(spec.net) | {"widths": None, "head_widths": None}
    return json.dumps(shape | {"strides": spec.layout.strides}, sort_keys=True)


def _fill(graph: onnx.GraphProto, model: Model, norms: Norms) -> None:
    weights = {name: array.astype(np.float32) for name, array in model.weights.items()}
    last_layers = {f"heads.{number}.1" for number in range(len(model.spec.layout.bands))}
    for conv in convolutions(graph):
        name = conv_name(conv)
        try:
            arrays = _folded(weights, name, norms.get(name))
        except (KeyError, ValueError) as error:
            raise ModelError(
                f"The weights in {model.name} do not fit the network it names: train it again"
            ) from error
        if name in last_layers:
            arrays = [class_rows(array, model.spec.layout) for array in arrays]
        graph.initializer.extend(map(numpy_helper.from_array, arrays, conv.input[1:]))


def _folded(weights: Weights, conv: str, norm: tuple[str, float] | None) -> list[np.ndarray]:
    """Return a convolution's weight and bias, with the batch norm after it folded in."""
    weight = weights[f"{conv}.weight"]
    if weight.ndim != 4 or not weight.size:
        raise ValueError(conv)

    def per_channel(name: str) -> np.ndarray:
        return weights[name].reshape(len(weight))

    has_bias = f"{conv}.bias" in weights
    bias = per_channel(f"{conv}.bias") if has_bias else np.zeros(len(weight), np.float32)
    if norm is None:
        return [weight, bias]
    name, eps = norm
    scale = batch_norm_scale(per_channel(f"{name}.weight"), per_channel(f"{name}.running_var"), eps)
    bias = (bias - per_channel(f"{name}.running_mean")) * scale + per_channel(f"{name}.bias")
    return [weight * scale[:, None, None, None], bias]


def _export(model: Model, tile: int, batch: int) -> bytes:
    """Export in a process of its own, so that Torch's memory is given back before the scan."""
    with tempfile.TemporaryDirectory(prefix="aerofield-") as folder:
        source, graph = Path(folder, f"{model.name}{SUFFIX}"), Path(folder, "graph.onnx")
        source.write_bytes(model.content)
        arguments = map(str, (source, graph, tile, batch))
        command = [sys.executable, "-P", "-m", "aerofield.runtime.onnx_export", *arguments]
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", check=False
        )
        if done.returncode:
            cause = (done.stderr.strip() or f"exit status {done.returncode}").splitlines()[-1]
            raise ModelError(f"Cannot prepare the model {model.name} for the CPU: {cause}")
        return graph.read_bytes()
