"""Exporting a model to ONNX with ``torch.export``.

``runtime.graph`` runs this as ``python -m aerofield.runtime.onnx_export MODEL OUT TILE BATCH``.
"""

import sys
from pathlib import Path

import onnx
import torch

from aerofield.errors import AerofieldError, ModelError, error_summary
from aerofield.models.modelfile import Model, load_model
from aerofield.net.batchnorm import fold_batch_norms
from aerofield.net.fieldnet import InferenceNet, build_net

OPSET = 18


def export(model: Model, tile: int, batch: int = 1) -> onnx.ModelProto:
    """Return ``InferenceNet`` for bytes (batch, tile, tile, 3), with its batch norms folded."""
    net = build_net(model)
    fold_batch_norms(net)
    net.taps.fix_size(net.encoder, tile)
    example = torch.zeros((batch, tile, tile, 3), dtype=torch.uint8)
    try:
        program = torch.onnx.export(
            InferenceNet(net).eval(),
            (example,),
            dynamo=True,
            optimize=True,
            opset_version=OPSET,
            verbose=False,
        )
    except RuntimeError as error:
        raise ModelError(
            f"ONNX cannot express the encoder {net.config.encoder} ({error_summary(error)[:200]}): "
            "use the device torch-cpu, or a GPU"
        ) from error
    assert program
    return program.model_proto


if __name__ == "__main__":
    source, target, size, count = sys.argv[1:]
    try:
        graph = export(load_model(source), int(size), int(count))
    except AerofieldError as error:
        sys.exit(str(error))
    Path(target).write_bytes(graph.SerializeToString())
