"""Post-training int8 quantisation of an ONNX graph, with QuantizeLinear and DequantizeLinear.

NNCF is not used: it is a large install and would need images at each scan, whereas the model file
holds the ranges. This also takes the pixels' bytes in, and gives bytes out, with no float copy.
"""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from aerofield.errors import ModelError, option
from aerofield.models.weights import PIXEL_SCALE
from aerofield.runtime.graph import PREFIX, conv_name, convolutions
from aerofield.runtime.readout import LOGIT_STEP, ZERO_LOGIT

# Without VNNI, x86 adds two byte products in 16 bits. Weights of 7 bits cannot overflow that.
WEIGHT_LIMIT = 63
PIXEL_OPERATIONS = {"Cast", "Constant", "Mul", "Transpose"}
PLAIN_OPERATIONS = {
    *("Conv", "Relu", "Clip", "Add", "Concat", "MaxPool", "AveragePool", "Resize"),
    *("Constant", "Identity", "Transpose"),
}
"""Gates, attention and smooth activations lose too much to one range for a whole tensor."""


def is_plain(graph: onnx.GraphProto) -> bool:
    """Return whether a graph is a plain convolutional network, which int8 suits."""
    convs = convolutions(graph)
    named = {tensor.name for tensor in graph.initializer if tensor.name.startswith(PREFIX)}
    if not convs or len({conv.input[1] for conv in convs} & named) != len(convs):
        return False
    before, after = ({node.op_type for node in part} for part in _split_at_stem(graph))
    return before <= PIXEL_OPERATIONS and after <= PLAIN_OPERATIONS


def quantize(graph: onnx.GraphProto, ranges: dict[str, list[float]]) -> None:
    """Quantise each convolution's input and weights in place, and make the outputs bytes.

    ``ranges`` has the least and greatest input of each convolution but the first, by its name.
    """
    if not is_plain(graph) or any(conv_name(c) not in ranges for c in convolutions(graph)[1:]):
        raise ModelError(
            f"The model's int8 ranges do not fit its network: use {option('precision', 'fp32')}"
        )
    _Quantizer(graph).run(ranges)


def _split_at_stem(graph: onnx.GraphProto) -> tuple[list[onnx.NodeProto], list[onnx.NodeProto]]:
    """Return the nodes that prepare the pixels, and all others."""
    nodes = list(graph.node)
    stem = nodes.index(convolutions(graph)[0])
    return nodes[:stem], nodes[stem:]


class _Quantizer:
    """Rebuilds a graph's list of nodes. OpenVINO turns the new ones into int8 kernels."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self._graph = graph
        self._nodes: list[onnx.NodeProto] = []

    def run(self, ranges: dict[str, list[float]]) -> None:
        stem, *convs = convolutions(self._graph)
        tensor_ranges = {conv.input[0]: ranges[conv_name(conv)] for conv in convs}
        weights = {tensor.name: tensor for tensor in self._graph.initializer}
        rounded = {stem.input[0]: self._pixels()}
        outputs = {output.name: output for output in self._graph.output}
        for node in _split_at_stem(self._graph)[1]:
            if node.output[0] in outputs:
                node.input[0] = self._as_bytes(node.input[0], node.input[0] in tensor_ranges)
                outputs[node.output[0]].type.tensor_type.elem_type = onnx.TensorProto.UINT8
            # A skip connection takes the rounded tensor too, so that no float copy is kept.
            node.input[:] = [rounded.get(name, name) for name in node.input]
            if node.op_type == "Conv":
                self._graph.initializer.remove(weights[node.input[1]])
                node.input[1] = self._round_weights(weights[node.input[1]])
            self._nodes.append(node)
            if (output := node.output[0]) in tensor_ranges:
                rounded[output] = self._round_activation(output, *tensor_ranges[output])
        nodes = [onnx.NodeProto.FromString(node.SerializeToString()) for node in self._nodes]
        self._graph.ClearField("node")
        self._graph.ClearField("value_info")
        self._graph.node.extend(nodes)

    def _pixels(self) -> str:
        """Take the tile's own bytes as the first convolution's levels.

        Only in this order does OpenVINO run that convolution in int8, with no copy before it.
        """
        scale = self._constant("pixel.scale", np.array(PIXEL_SCALE, np.float32))
        zero = self._constant("pixel.zero", np.array(0, np.uint8))
        pixels = self._add("DequantizeLinear", [self._graph.input[0].name, scale, zero])
        return self._add("Transpose", [pixels], perm=[0, 3, 1, 2])

    def _as_bytes(self, name: str, is_feature: bool) -> str:
        """Return an output as bytes: the levels that features have, or logits in fixed steps."""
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
        """Quantise weights (out, in, k, k) symmetrically, with a scale for each output channel."""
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
        """Quantise a tensor with one scale: to uint8 if it is never negative, else to int8."""
        if low >= 0:
            scale, zero = high / 255, np.array(0, np.uint8)
        else:
            scale, zero = max(high, -low) / 127, np.array(0, np.int8)
        grid = [
            self._constant(f"{name}.scale", np.array(max(scale, 1e-8), np.float32)),
            self._constant(f"{name}.zero", zero),
        ]
        return self._add("DequantizeLinear", [self._add("QuantizeLinear", [name, *grid]), *grid])
