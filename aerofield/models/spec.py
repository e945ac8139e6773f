"""A model's specification: its architecture, classes, scan settings and calibration.

It is stored as JSON in the model file, so the dataclasses' field names must stay, and a new field
needs a default. Reading it needs no Torch.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any

from aerofield.boxes import Bools, Floats
from aerofield.fields.layout import FieldLayout
from aerofield.models.calibration import Calibration
from aerofield.models.typed_json import from_json

DEFAULT_THRESHOLD = 0.3
"""The score threshold of a class that has none of its own."""


@dataclass(frozen=True)
class NetConfig:
    """A FieldNet's architecture."""

    encoder: str = "mobilenetv4_conv_small.e2400_r224_in1k"
    """A timm model, or ``hourglass``."""
    widths: tuple[int, ...] = (32, 64, 128, 160)
    """The decoder's channels at strides 4, 8, 16 and 32."""
    depths: tuple[int, ...] = (1, 1, 2, 2)
    """The decoder's 3 x 3 convolutions at the same strides."""
    head_widths: tuple[int, ...] = (64, 64, 128)
    """The channels of the head at each of the layout's strides."""
    head_kernels: tuple[int, ...] = (1, 3, 3)
    """The kernel size of each head."""
    decoder: str = "u-net"
    """``u-net``, ``fpn``, or ``fcn``, which has no skip connections. ``fpn`` is as wide as the
    greatest of ``widths``, and has no ``depths``."""
    batch_norm: bool = True
    """False folds each batch norm into its convolution before training."""


@dataclass(frozen=True)
class Cue:
    """A coarse-to-fine gate: what a coarser pass must see for a tile to be scanned."""

    reduction: int
    """The coarser pass."""
    height: float
    """The least value of its Center Field, from 0 to 1."""
    classes: tuple[str, ...] = ()
    """The classes that count; all, if none is named."""


@dataclass(frozen=True)
class Pass:
    """One level of the image pyramid that is scanned, and the object lengths that it reports."""

    reduction: int
    """How many times the imagery is downsampled."""
    min_length: float = 0
    max_length: float | None = None
    """Both in pixels at full resolution."""
    cue: Cue | None = None
    """If given, only the tiles that hold one are scanned."""

    def in_length_range(self, lengths: Floats) -> Bools:
        """Return which of ``lengths`` (n,), in full-resolution pixels, this pass reports."""
        return (lengths >= self.min_length) & (lengths <= (self.max_length or math.inf))


@dataclass(frozen=True)
class LoupeSpec:
    """The second-stage refiner: a network that rescores and refits a chip of each detection."""

    model: "ModelSpec"
    classes: tuple[str, ...] = ()
    """The classes that it refines; all, if none is named."""
    views: int = 1
    """How many flips of each chip are averaged (test-time augmentation), from 1 to 4."""


@dataclass(frozen=True)
class GsdLevel:
    """A model's thresholds, and its accuracy, on imagery of about one pixel size."""

    gsd: float
    """In metres."""
    thresholds: dict[str, float] = field(default_factory=dict)
    """They replace the model's own, for the classes that they name."""
    f1: dict[str, float] = field(default_factory=dict)
    """From 0 to 1, at those thresholds, with objects matched by their centres."""


@dataclass(frozen=True)
class ModelSpec:
    """Everything that a model file holds besides its weights."""

    layout: FieldLayout
    net: NetConfig = NetConfig()
    passes: tuple[Pass, ...] = (Pass(1, 0, 320), Pass(4, 96, 1280), Pass(16, 1000))
    views: int = 1
    """How many rotations and flips of each tile are averaged (test-time augmentation), 1 to 8."""
    rfa: str = "votes"
    """The fitter and its switches, with commas between."""
    gsd_range: tuple[float, float] = (0.2, 0.4)
    """Ground pixel sizes in metres that the network takes without resampling."""
    max_enlargement: float = 2.0
    """Imagery that would need enlarging more than this to reach that range is left as it is."""
    max_gsd: float = 5.0
    """Imagery with coarser pixels than this, in metres, is refused."""
    thresholds: dict[str, float] = field(default_factory=dict)
    """The least calibrated score that is reported, by class name."""
    score_lines: dict[str, list[float]] = field(default_factory=dict)
    """The slope and intercept of the Platt scaling of scores, by class name."""
    heading_lines: dict[str, list[float]] = field(default_factory=dict)
    """The same for the confidence in headings."""
    by_gsd: tuple[GsdLevel, ...] = ()
    """Calibrations for scenes whose pixel size is known."""
    sharpening: float = 1.0
    """What the Center Field's logits were multiplied by after training."""
    int8_ranges: dict[str, list[float]] = field(default_factory=dict)
    """The least and greatest input of each convolution but the first; empty if int8 is not used."""
    licence: str = "Unstated"
    training: dict[str, Any] = field(default_factory=dict)
    """How it was trained, for people to read."""
    loupe: LoupeSpec | None = None

    def nearest_level(self, gsd: float | None) -> GsdLevel | None:
        """Return the calibration for the pixel size that is nearest, by ratio, to ``gsd``."""
        if gsd is None:
            return None
        return min(self.by_gsd, key=lambda level: abs(math.log(level.gsd / gsd)), default=None)

    def at_gsd(self, gsd: float | None) -> "ModelSpec":
        """Return the spec with the thresholds that suit imagery of this pixel size."""
        level = self.nearest_level(gsd)
        return replace(self, thresholds=self.thresholds | level.thresholds) if level else self

    def at_resolution(self, resolution: float | None) -> "ModelSpec":
        """Return the spec for a scan that is told to resample everything to this pixel size.

        What was measured on imagery too coarse to be enlarged does not hold once it is.
        """
        coarsest = self.gsd_range[1]
        if resolution is None or resolution > coarsest:
            return self
        enlarged = [level for level in self.by_gsd if level.gsd <= self.max_enlargement * coarsest]
        return replace(self, by_gsd=tuple(enlarged))

    @property
    def score_calibration(self) -> Calibration:
        """The map from a raw score to the probability that a detection is a true positive."""
        return Calibration.of(self.score_lines, self.layout.names)

    @property
    def heading_calibration(self) -> Calibration:
        """The map from a raw confidence to the probability that a heading is not flipped."""
        return Calibration.of(self.heading_lines, self.layout.names)

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "ModelSpec":
        """Rebuild a spec from its JSON form. Raise ValueError for a wrong key or type."""
        return from_json(cls, saved)
