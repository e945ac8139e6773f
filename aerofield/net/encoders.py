"""The encoders (backbones): the hourglass or any timm model, giving features at ``STRIDES``."""

import inspect
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from aerofield.errors import ModelError, error_summary
from aerofield.models.limits import STRIDES
from aerofield.models.weights import PIXEL_SCALE
from aerofield.net import hourglass
from aerofield.net.batchnorm import LINEAR_IN_WEIGHTS
from aerofield.net.wiring import PROBE_SIDE, BatchNorm, eval_mode

HOURGLASS = "hourglass"
ANY_SIZE_OPTIONS = {"strict_img_size": False, "dynamic_img_size": True}
"""What frees a Swin, and what frees a ViT, from the size that it was trained at."""


@dataclass(frozen=True)
class Taps:
    """Which of an encoder's outputs serves each of STRIDES, and how it is to be read."""

    indices: tuple[int, ...]
    channels: tuple[int, ...]
    is_channels_last: bool = False
    patch: int | None = None
    """The stride of an encoder that has only one."""

    def read(self, encoder: nn.Module, pixels: Tensor) -> list[Tensor]:
        """Run the encoder on (n, 3, height, width); return (n, channels, rows, cols) a stride."""
        height, width = map(int, pixels.shape[2:])
        outputs = encoder(_resized(pixels, self._fitted(height), self._fitted(width)))
        features = [outputs[index] for index in self.indices]
        if self.is_channels_last:
            features = [part.permute(0, 3, 1, 2) for part in features]
        if self.patch is None:
            return features
        pairs = zip(features, STRIDES, strict=True)
        return [_resized(part, height // stride, width // stride) for part, stride in pairs]

    def fix_size(self, encoder: Any, side: int) -> None:
        """Resample a ViT's position embedding now, since ONNX cannot do it as Torch does."""
        for module in encoder.modules():
            if getattr(module, "dynamic_img_size", False) and hasattr(module, "set_input_size"):
                module.set_input_size(img_size=(self._fitted(side),) * 2)

    def _fitted(self, side: int) -> int:
        """Round a side up to whole patches, to resize to. Padding would shift the features."""
        return math.ceil(side / self.patch) * self.patch if self.patch else side


def make_encoder(name: str, pretrained: bool) -> tuple[nn.Module, Taps]:
    """Build the encoder of that name, and find which of its outputs to read.

    ``pretrained`` loads timm's weights, which are downloaded once.
    """
    if name == HOURGLASS:
        return hourglass.StackedHourglass(), Taps(tuple(range(len(STRIDES))), hourglass.WIDTHS)
    if not timm.is_model(name):
        raise ModelError(f"There is no encoder {name!r}: give {HOURGLASS}, or a timm model's name")
    # A failed download is no fault of the encoder's, and has another remedy.
    with _refusing(name, "it gives no features", (OSError, RuntimeError) if pretrained else ()):
        encoder: Any = timm.create_model(name, pretrained, features_only=True, **_any_size(name))
    channels = encoder.feature_info.channels()
    if name.startswith("mobilenetv4"):
        # Its last stage only widens the features for a classifier.
        widening = encoder.blocks[-1]
        channels[-1] = widening[0].conv.in_channels
        widening[0] = nn.Identity()
    with _refusing(name, "its features do not fit a tile"):
        taps = _find_taps(encoder, channels)
        _check_shapes(encoder, taps)
    return encoder, taps


@torch.no_grad()
def adapt_stem(encoder: Any, stem: nn.Conv2d, norm: BatchNorm | None) -> None:
    """Make a pretrained first convolution take our pixels as it took the normalised ones."""
    if type(stem) not in LINEAR_IN_WEIGHTS or stem.weight.shape[1] != 3:
        return
    mean, std = (torch.tensor(encoder.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    excess = (stem.weight * mean / std).sum((1, 2, 3))
    stem.weight /= 255 * PIXEL_SCALE * std
    if stem.bias is not None:
        stem.bias -= excess
    elif norm is not None:
        norm.get_buffer("running_mean").add_(excess)


@contextmanager
def _refusing(name: str, fault: str, passed_on: tuple[type[Exception], ...] = ()) -> Iterator[None]:
    try:
        yield
    except passed_on:
        raise
    except Exception as error:  # each of timm's families fails in its own way
        raise ModelError(
            f"Cannot use the encoder {name}, as {fault} ({error_summary(error)}): "
            "choose another, such as resnet18"
        ) from error


def _any_size(name: str) -> dict[str, Any]:
    """Return the first of ``ANY_SIZE_OPTIONS`` that the model's class takes, if any."""
    module = inspect.getmodule(timm.models.model_entrypoint(name))
    models = [kind for kind in vars(module).values() if hasattr(kind, "forward_features")]
    taken = {keyword for kind in models for keyword in inspect.signature(kind).parameters}
    return next(({key: value} for key, value in ANY_SIZE_OPTIONS.items() if key in taken), {})


def _find_taps(encoder: Any, channels: list[int]) -> Taps:
    deepest = {stride: index for index, stride in enumerate(encoder.feature_info.reduction())}
    patch = next(iter(deepest)) if len(deepest) == 1 else None
    if patch is None and not deepest.keys() >= set(STRIDES):
        raise ValueError(f"they are at strides {tuple(deepest)}, not {STRIDES}")
    indices = tuple(deepest[patch or stride] for stride in STRIDES)
    is_channels_last = getattr(encoder, "output_fmt", None) == "NHWC"
    return Taps(indices, tuple(channels[index] for index in indices), is_channels_last, patch)


@torch.no_grad()
def _check_shapes(encoder: nn.Module, taps: Taps) -> None:
    """Check the features' shapes at two sizes, since a crop and a tile differ."""
    for side in (PROBE_SIDE, PROBE_SIDE + STRIDES[-1]):
        with eval_mode(encoder):
            features = taps.read(encoder, torch.zeros(1, 3, side, side))
        for part, channels, stride in zip(features, taps.channels, STRIDES, strict=True):
            if part.shape[1:] != (channels, side // stride, side // stride):
                raise ValueError(f"{side} px gives {tuple(part.shape[1:])} at stride {stride}")


def _resized(maps: Tensor, height: int, width: int) -> Tensor:
    if maps.shape[2:] == (height, width):
        return maps
    return functional.interpolate(maps, (height, width), mode="bilinear")
