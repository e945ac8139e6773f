"""Rewriting an ONNX graph of FieldNet for int8."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from aerofield.net.encoders import PIXEL_SCALE
from aerofield.runtime.readout import LOGIT_STEP, ZERO_LOGIT

# Without VNNI, x86 adds two byte products in 16 bits. Weights of 7 bits cannot overflow that.
WEIGHT_LIMIT = 63
PIXEL_OPERATIONS = ["Cast", "Constant", "Mul", "Transpose"]
PLAIN_OPERATIONS = {
    *("Conv", "Relu", "Clip", "Add", "Concat", "MaxPool", "AveragePool", "Resize"),
    *("Constant", "Identity", "Transpose"),
}
"""Gates, attention and smooth activations lose too much to one range for a whole tensor."""


def is_plain(graph: onnx.GraphProto, conv_count: int) -> bool:
    """Whether the Quantiser suits a graph, traced from a network that ran so many convolutions."""
    convs, (before, after) = _convolutions(graph), _split_at_stem(graph)
    weights = {conv.input[1] for conv in convs} & {tensor.name for tensor in graph.initializer}
    return (
        len(convs) == len(weights) == conv_count
        and sorted(node.op_type for node in before) == PIXEL_OPERATIONS
        and {node.op_type for node in after} <= PLAIN_OPERATIONS
    )


def _convolutions(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    return [node for node in graph.node if node.op_type == "Conv"]


def _split_at_stem(graph: onnx.GraphProto) -> tuple[list[onnx.NodeProto], list[onnx.NodeProto]]:
    """The nodes that prepare the pixels, and all others."""
    nodes = list(graph.node)
    stem = nodes.index(_convolutions(graph)[0])
    # Torch stores equal biases once, and names the copies at the top of the graph.
    copies = [node for node in nodes[:stem] if node.op_type == "Identity"]
    return [node for node in nodes[:stem] if node not in copies], copies + nodes[stem:]


class Quantiser:
    """Rounds every convolution's input and weights, which OpenVINO turns into int8 kernels."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self._graph = graph
        self._nodes: list[onnx.NodeProto] = []

    def run(self, ranges: list[list[float]]) -> None:
        """``ranges`` are those of the inputs of the convolutions after the first, as they run."""
        stem, *convs = _convolutions(self._graph)
        wanted = {conv.input[0]: span for conv, span in zip(convs, ranges, strict=True)}
        weights = {tensor.name: tensor for tensor in self._graph.initializer}
        rounded = {stem.input[0]: self._pixels()}
        outputs = {output.name: output for output in self._graph.output}
        for node in _split_at_stem(self._graph)[1]:
            if node.output[0] in outputs:
                node.input[0] = self._as_bytes(node.input[0], node.input[0] in wanted)
                outputs[node.output[0]].type.tensor_type.elem_type = onnx.TensorProto.UINT8
            # A skip connection takes the rounded tensor too, so that no float copy is kept.
            node.input[:] = [rounded.get(name, name) for name in node.input]
            if node.op_type == "Conv":
                self._graph.initializer.remove(weights[node.input[1]])
                node.input[1] = self._round_weights(weights[node.input[1]])
            self._nodes.append(node)
            if (output := node.output[0]) in wanted:
                rounded[output] = self._round_activation(output, *wanted[output])
        nodes = [onnx.NodeProto.FromString(node.SerializeToString()) for node in self._nodes]
        self._graph.ClearField("node")
        self._graph.node.extend(nodes)

    def _pixels(self) -> str:
        """The tile's own bytes are the first convolution's levels.

        Only in this order does OpenVINO run that convolution in int8, with no copy before it.
        """
        scale = self._constant("pixel.scale", np.array(PIXEL_SCALE, np.float32))
        zero = self._constant("pixel.zero", np.array(0, np.uint8))
        pixels = self._add("DequantizeLinear", [self._graph.input[0].name, scale, zero])
        return self._add("Transpose", [pixels], perm=[0, 3, 1, 2])

    def _as_bytes(self, name: str, is_feature: bool) -> str:
        """Features leave as the levels that they already have, and logits in fixed steps."""
        if is_feature:
            return f"{name}.QuantizeLinear"
        step = self._constant(f"{name}.step", np.array(LOGIT_STEP, np.float32))
        zero = self._constant(f"{name}.zero", np.array(ZERO_LOGIT, np.uint8))
        return self._add("QuantizeLinear", [name, step, zero])

    def _constant(self, name: str, value: NDArray[Any]) -> str:
        self._graph.initializer.append(numpy_helper.from_array(value, name))
        return name

    def _add(self, operation: str, inputs: list[str], **attributes: Any) -> str:
        output = f"{inputs[0]}.{operation}"
        self._nodes.append(helper.make_node(operation, inputs, [output], **attributes))
        return output

    def _round_weights(self, tensor: onnx.TensorProto) -> str:
        values = numpy_helper.to_array(tensor)
        # Depthwise kernels widen before they add, so they can have all eight bits.
        limit = 127 if values.shape[1] == 1 else WEIGHT_LIMIT
        scales = np.maximum(np.abs(values).max(axis=(1, 2, 3)), 1e-12) / limit
        exact = values.reshape(len(values), -1) / scales[:, None].astype(float)
        levels = np.round(exact)
        if values.shape[1] > 1 and values.shape[2] > 1:
            # Neighbouring inputs are alike, so an error handed on to the next weight cancels.
            levels = np.diff(np.round(exact.cumsum(axis=1)), prepend=0).clip(-limit, limit)
        levels = levels.reshape(values.shape).astype(np.int8)
        inputs = [
            self._constant(f"{tensor.name}.levels", levels),
            self._constant(f"{tensor.name}.scales", scales.astype(np.float32)),
        ]
        return self._add("DequantizeLinear", inputs, axis=0)

    def _round_activation(self, name: str, low: float, high: float) -> str:
        if low >= 0:
            scale, zero = high / 255, np.array(0, np.uint8)
        else:
            scale, zero = max(high, -low) / 127, np.array(0, np.int8)
        grid = [
            self._constant(f"{name}.scale", np.array(max(scale, 1e-8), np.float32)),
            self._constant(f"{name}.zero", zero),
        ]
        return self._add("DequantizeLinear", [self._add("QuantizeLinear", [name, *grid]), *grid])
