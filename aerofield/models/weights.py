"""Arithmetic on a network's weights that Torch and the Torch-free CPU path must do alike."""

from typing import Any, TypeVar

from aerofield.fields.layout import FieldLayout

Array = TypeVar("Array", bound=Any)
"""A NumPy array or a Torch tensor."""

PIXEL_SCALE = 1 / 64
"""The network's input is a pixel's byte times this. It is not centred, so padding, no-data and
black are all the same zero, and bytes can go straight into an int8 convolution."""


def batch_norm_scale(gain: Array, variance: Array, eps: float) -> Array:
    """Return the factor (channels,) by which a batch norm multiplies its centred input."""
    return gain / (variance + eps) ** 0.5  # type: ignore[no-any-return]


def class_rows(values: Array, layout: FieldLayout) -> Array:
    """Cut a head's last weights or bias (channels, ...) down to the classes' (classes, ...).

    Under a softmax the background's are subtracted. That gives each class's log-odds against the
    background alone, which is an upper bound on its Center Field.
    """
    rows = values[: len(layout.classes)]
    return rows - values[-1] if layout.has_softmax else rows  # type: ignore[no-any-return]
