"""The weights that a run starts from: an ImageNet encoder, or a base model's."""

import logging

import numpy as np
import torch

from aerofield.boxes import Ints
from aerofield.class_names import class_key
from aerofield.errors import ModelError, error_summary
from aerofield.fields.layout import FieldLayout
from aerofield.models.modelfile import Model
from aerofield.models.spec import ModelSpec
from aerofield.net.batchnorm import fold_batch_norms
from aerofield.net.fieldnet import FieldNet, build_net
from aerofield.training.recipe import Recipe


def init_weights(
    spec: ModelSpec, recipe: Recipe, base: Model | None, is_resuming: bool = False
) -> FieldNet:
    """Build the network for ``spec``. A run that resumes downloads nothing."""
    logging.getLogger("timm").setLevel(logging.ERROR)  # it reports the classifier that we drop
    pretrained = base is None and recipe.pretrained and not is_resuming
    try:
        net = FieldNet(spec.net, spec.layout, pretrained)
    except (OSError, RuntimeError) as error:
        raise ModelError(
            f"Cannot start from the encoder {spec.net.encoder} ({error_summary(error)}): check its "
            "name and the connection to huggingface.co, or set pretrained = false in a recipe"
        ) from error
    if base and recipe.only_encoder:
        _inherit_encoder(net, base)
    elif base:
        _inherit(net, base)
    return net


def _inherit_encoder(net: FieldNet, base: Model) -> None:
    old = build_net(base)
    if old.config.encoder != net.config.encoder or old.config.batch_norm < net.config.batch_norm:
        raise ModelError(
            f"The encoder of {base.name} is not the recipe's: see `aerofield info`, and set [net]"
        )
    if not net.config.batch_norm:
        fold_batch_norms(old, untrained=[])
    net.encoder.load_state_dict(old.encoder.state_dict())


@torch.no_grad()
def _inherit(net: FieldNet, base: Model) -> None:
    """Take all of the base's weights, but for the Center Fields of the classes that it lacks."""
    old, old_layout = build_net(base), base.spec.layout
    sources = _same_channels(net.layout, old_layout)
    kept = np.flatnonzero(sources >= 0)
    for new_readout, old_readout in zip(net.readouts, old.readouts, strict=True):
        for new, known in zip(new_readout.parameters(), old_readout.parameters(), strict=True):
            known[: len(old_layout.classes)] /= base.spec.sharpening
            new[kept] = known[sources[kept]]
            known.data = new.data
    net.load_state_dict(old.state_dict())


def _same_channels(layout: FieldLayout, old: FieldLayout) -> Ints:
    """For each channel, the old one that means the same; -1 if none does."""
    numbers = {class_key(name): number for number, name in enumerate(old.names)}
    old_ids = np.array([numbers.get(class_key(name), -1) for name in layout.names])
    sources = np.full(layout.channels, -1)
    sources[: len(old_ids)] = old_ids
    # A new class borrows the votes of the commonest group: they describe any box.
    lenders = np.where(old_ids >= 0, old_ids, np.argmin(old.groups))
    sources[layout.vote_channels(np.arange(len(old_ids)))] = old.vote_channels(lenders)
    if layout.has_softmax:
        sources[-1] = old.channels - 1
    return sources
