"""From an encoder's features to those that the heads read. A level is an index into STRIDES."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional

from aerofield.errors import ModelError
from aerofield.models.spec import NetConfig
from aerofield.net.blocks import conv_block


class UNet(nn.Module):
    """Carries context from the coarsest features down to the finest. Without skips it is an FCN."""

    def __init__(self, channels: Sequence[int], levels: Sequence[int], config: NetConfig) -> None:
        super().__init__()
        finest = min(levels)
        self.wanted = [level - finest for level in levels]
        self.widths = [config.widths[level] for level in levels]
        widths = config.widths[finest:]
        ones = [1] * len(widths)
        taken = slice(-1 if config.decoder == "fcn" else finest, None)
        self.skips = nn.ModuleList(map(conv_block, channels[taken], config.widths[taken], ones))
        self.narrowers = nn.ModuleList(map(conv_block, widths[1:], widths, ones))
        self.mixers = nn.ModuleList(
            nn.Sequential(*(conv_block(width, width, 3) for _ in range(depth)))
            for width, depth in zip(widths, config.depths[finest:], strict=True)
        )

    def forward(self, features: list[Tensor]) -> list[Tensor]:
        features = features[-len(self.mixers) :]
        mixed = [self.mixers[-1](self.skips[-1](features[-1]))]
        for step in reversed(range(len(self.narrowers))):
            merged = _doubled(self.narrowers[step](mixed[0]))
            if len(self.skips) > 1:
                merged = self.skips[step](features[step]) + merged
            mixed.insert(0, self.mixers[step](merged))
        return [mixed[step] for step in self.wanted]


class FeaturePyramid(nn.Module):
    """The FPN of Lin et al. It is linear, and all of it is as wide as the greatest width."""

    def __init__(self, channels: Sequence[int], levels: Sequence[int], config: NetConfig) -> None:
        super().__init__()
        finest, width = min(levels), max(config.widths)
        self.wanted = [level - finest for level in levels]
        self.widths = [width] * len(levels)
        self.laterals = nn.ModuleList(nn.Conv2d(inputs, width, 1) for inputs in channels[finest:])
        self.smoothers = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for _ in levels)

    def forward(self, features: list[Tensor]) -> list[Tensor]:
        pairs = zip(self.laterals, features[-len(self.laterals) :], strict=True)
        merged = [lateral(part) for lateral, part in pairs]
        for step in reversed(range(len(merged) - 1)):
            merged[step] = merged[step] + _doubled(merged[step + 1])
        outputs = zip(self.smoothers, self.wanted, strict=True)
        return [smooth(merged[step]) for smooth, step in outputs]


Decoder = UNet | FeaturePyramid
DECODERS: dict[str, type[Decoder]] = {"u-net": UNet, "fcn": UNet, "fpn": FeaturePyramid}


def make_decoder(channels: Sequence[int], levels: Sequence[int], config: NetConfig) -> Decoder:
    """It gives one tensor for each of ``levels``, with as many channels as its ``widths`` say."""
    if config.decoder not in DECODERS:
        raise ModelError(
            f"There is no decoder {config.decoder!r}: use one of {', '.join(DECODERS)}"
        )
    return DECODERS[config.decoder](channels, levels, config)


def _doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0)
