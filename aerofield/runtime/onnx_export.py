"""FieldNet as an ONNX graph: ``python -m ... MODEL OUT TILE BATCH int8|float``."""

import copy
import io
import sys
import warnings
from typing import Any

import onnx
import torch

from aerofield.errors import AerofieldError, ModelError, error_summary
from aerofield.models.modelfile import Model, load_model
from aerofield.net.fieldnet import FieldNet, build_net
from aerofield.net.inference import InferenceNet
from aerofield.net.wiring import PROBE_SIDE
from aerofield.runtime.int8_ranges import watch_convolutions
from aerofield.runtime.quantize import Quantiser, is_plain


def export(model: Model, tile: int, is_int8: bool, batch: int = 1) -> onnx.ModelProto:
    graph, convs = _trace(build_net(model), tile, batch)
    if is_int8:
        Quantiser(graph.graph).run([model.spec.int8_ranges[name] for name in convs[1:]])
    return graph


def can_quantise(net: FieldNet) -> bool:
    """Whether a trained network may be given int8 ranges. It is left as it was."""
    try:
        graph, convs = _trace(copy.deepcopy(net).cpu(), PROBE_SIDE, 1)
    except ModelError:
        return False
    return is_plain(graph.graph, len(convs))


def _trace(net: FieldNet, tile: int, batch: int) -> tuple[onnx.ModelProto, list[str]]:
    """Take ``net`` over. Return its graph, and its convolutions' names in the order they run."""
    net.taps.fix_size(net.encoder, tile)
    screen = InferenceNet(net, net.layout).eval()
    example = torch.zeros((batch, tile, tile, 3), dtype=torch.uint8)
    convs: list[str] = []
    with torch.no_grad(), watch_convolutions(net, lambda name, _: convs.append(name)):
        screen(example)
    file: Any = io.BytesIO()
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(screen, (example,), file, dynamo=False, opset_version=17)
    except RuntimeError as error:
        raise ModelError(
            f"ONNX cannot express the encoder {net.config.encoder} ({error_summary(error)[:200]}): "
            "use --device torch-cpu, or a GPU"
        ) from error
    return onnx.load_from_string(file.getvalue()), convs


if __name__ == "__main__":
    source, target, size, count, kind = sys.argv[1:]
    try:
        onnx.save(export(load_model(source), int(size), kind == "int8", int(count)), target)
    except AerofieldError as error:
        sys.exit(str(error))
