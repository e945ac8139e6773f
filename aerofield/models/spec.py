"""All that a model file says about itself. Reading it needs no Torch."""

import math
from dataclasses import dataclass, field
from typing import Any

from aerofield.boxes import Bools, Floats
from aerofield.fields.layout import FieldLayout
from aerofield.models.calibration import Calibration

DEFAULT_THRESHOLD = 0.3


@dataclass(frozen=True)
class NetConfig:
    encoder: str = "mobilenetv4_conv_small.e2400_r224_in1k"
    """A timm model, or ``hourglass``."""
    widths: tuple[int, ...] = (32, 64, 128, 160)
    """The decoder's channels at strides 4, 8, 16 and 32."""
    depths: tuple[int, ...] = (1, 1, 2, 2)
    head_widths: tuple[int, ...] = (64, 64, 128)
    head_kernels: tuple[int, ...] = (1, 3, 3)
    decoder: str = "u-net"
    """``u-net``, ``fpn``, or ``fcn``, which has no skip connections. ``fpn`` is as wide as the
    greatest of ``widths``, and has no ``depths``."""
    batch_norm: bool = True


@dataclass(frozen=True)
class Cue:
    """A Center Field this high at a coarser scale, in one of these classes or else in any."""

    reduction: int
    height: float
    classes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Pass:
    """One scale of the scan, and the lengths that it answers for, in pixels of the finest."""

    reduction: int
    min_length: float = 0
    max_length: float | None = None
    cue: Cue | None = None
    """If given, only the tiles that hold one are scanned."""

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Pass":
        cue: Any = saved.get("cue") and Cue(**with_tuples(saved["cue"]))
        return cls(**saved | {"cue": cue})

    def in_length_range(self, lengths: Floats) -> Bools:
        return (lengths >= self.min_length) & (lengths <= (self.max_length or math.inf))


@dataclass(frozen=True)
class LoupeSpec:
    """A second network, for close-ups of what the first one finds."""

    model: "ModelSpec"
    classes: tuple[str, ...] = ()
    """Those that it looks at; all, if none is named."""
    views: int = 1

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "LoupeSpec":
        return cls(ModelSpec.from_dict(saved["model"]), tuple(saved["classes"]), saved["views"])


@dataclass(frozen=True)
class ModelSpec:
    layout: FieldLayout
    net: NetConfig = NetConfig()
    passes: tuple[Pass, ...] = (Pass(1, 0, 320), Pass(4, 96, 1280), Pass(16, 1000))
    views: int = 1
    """How many ways round each tile is looked at."""
    rfa: str = "votes"
    """The fitter and its switches, with commas between."""
    gsd_range: tuple[float, float] = (0.2, 0.4)
    """Ground pixel sizes in metres that the network takes without resampling."""
    max_gsd: float = 5.0
    thresholds: dict[str, float] = field(default_factory=dict)
    score_lines: dict[str, list[float]] = field(default_factory=dict)
    heading_lines: dict[str, list[float]] = field(default_factory=dict)
    sharpening: float = 1.0
    """What the Center Field's logits were multiplied by after training."""
    int8_ranges: dict[str, list[float]] = field(default_factory=dict)
    """The least and greatest value of each quantised activation."""
    licence: str = "Unstated"
    training: dict[str, Any] = field(default_factory=dict)
    """How it was trained, for people to read."""
    loupe: LoupeSpec | None = None

    @property
    def score_calibration(self) -> Calibration:
        return Calibration.of(self.score_lines, self.layout.names)

    @property
    def heading_calibration(self) -> Calibration:
        return Calibration.of(self.heading_lines, self.layout.names)

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "ModelSpec":
        parts: dict[str, Any] = {
            "layout": FieldLayout.from_dict(saved["layout"]),
            "net": NetConfig(**with_tuples(saved["net"])),
            "passes": tuple(map(Pass.from_dict, saved["passes"])),
            "loupe": saved.get("loupe") and LoupeSpec.from_dict(saved["loupe"]),
        }
        return cls(**with_tuples(saved) | parts)


def with_tuples(table: dict[str, Any]) -> dict[str, Any]:
    """JSON and TOML have only lists; frozen dataclasses hold tuples."""
    return {key: tuple(item) if isinstance(item, list) else item for key, item in table.items()}
