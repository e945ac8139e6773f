"""Replacing the shipped models: ``python -m aerofield.runtime.ship DEFAULT [VARIANT ...]``.

``DEFAULT`` is a trained model file. Each ``VARIANT`` is a model file with the same weights and
other settings, and ships under its own file name, as ``accurate.safetensors`` does. The graph
templates are made again too, in case the architecture has changed.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from safetensors.numpy import load

from aerofield.errors import AerofieldError, ModelError
from aerofield.models.modelfile import (
    SHIPPED,
    SUFFIX,
    Model,
    load_model,
    write_model,
    write_variant,
)
from aerofield.net.batchnorm import foldable_norms
from aerofield.net.fieldnet import build_net
from aerofield.net.wiring import PROBE_SIDE
from aerofield.runtime.graph import TEMPLATES, make_template
from aerofield.runtime.onnx_export import export
from aerofield.runtime.quantize import is_plain


def ship(default: Model, variants: Sequence[Model], folder: Path = SHIPPED) -> None:
    """Write ``default`` whole into ``folder``, and each variant's spec beside it."""
    default = default.with_spec(default.spec)  # in the present format
    weights = load(default.content)
    for variant in variants:
        own = load(variant.content)
        if not all(np.array_equal(tensor, weights.get(name, ())) for name, tensor in own.items()):
            raise ModelError(f"{variant.name} has other weights than {default.name}")
    write_model(folder / f"default{SUFFIX}", default)
    for variant in variants:
        write_variant(folder / f"{variant.name}{SUFFIX}", variant.spec, default)


def write_templates(model: Model, folder: Path = TEMPLATES) -> None:
    """Write the weight-free graph of each of a model's networks into ``folder``."""
    networks = {"fieldnet": model} | ({"loupe": model.loupe()} if model.spec.loupe else {})
    for name, network in networks.items():
        exported = export(network, PROBE_SIDE)
        if not is_plain(exported.graph):
            raise ModelError(f"{network.name} is not a plain convolutional network: it cannot ship")
        net = build_net(network)
        names = {module: name for name, module in net.named_modules()}
        norms = {names[conv]: (names[norm], norm.eps) for conv, norm in foldable_norms(net).items()}
        template = make_template(exported, network.spec, norms)
        (folder / f"{name}.onnx").write_bytes(template.SerializeToString())


if __name__ == "__main__":
    try:
        first, *others = map(load_model, sys.argv[1:] or sys.exit(__doc__))
        write_templates(first)
        ship(first, others)
    except AerofieldError as error:
        sys.exit(str(error))
