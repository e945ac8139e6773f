"""The decoders, which turn an encoder's features into those that the heads read.

A *level* is an index into ``STRIDES``. Features are (n, channels, rows, cols), finest first.
"""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional

from aerofield.models.spec import NetConfig
from aerofield.net.blocks import conv_block


class UNet(nn.Module):
    """A U-Net decoder (Ronneberger et al. 2015) that adds its skips; without them, an FCN."""

    def __init__(self, channels: Sequence[int], levels: Sequence[int], config: NetConfig) -> None:
        super().__init__()
        finest = min(levels)
        self.output_steps = [level - finest for level in levels]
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
        """Map the features at all four levels to those at the chosen levels."""
        features = features[-len(self.mixers) :]
        mixed = [self.mixers[-1](self.skips[-1](features[-1]))]
        for step in reversed(range(len(self.narrowers))):
            merged = _upsample(self.narrowers[step](mixed[0]))
            if len(self.skips) > 1:
                merged = self.skips[step](features[step]) + merged
            mixed.insert(0, self.mixers[step](merged))
        return [mixed[step] for step in self.output_steps]


class FeaturePyramid(nn.Module):
    """A feature pyramid network (Lin et al. 2017), as wide as the greatest of the widths."""

    def __init__(self, channels: Sequence[int], levels: Sequence[int], config: NetConfig) -> None:
        super().__init__()
        finest, width = min(levels), max(config.widths)
        self.output_steps = [level - finest for level in levels]
        self.widths = [width] * len(levels)
        self.laterals = nn.ModuleList(nn.Conv2d(inputs, width, 1) for inputs in channels[finest:])
        self.smoothers = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for _ in levels)

    def forward(self, features: list[Tensor]) -> list[Tensor]:
        """Map the features at all four levels to those at the chosen levels."""
        pairs = zip(self.laterals, features[-len(self.laterals) :], strict=True)
        merged = [lateral(part) for lateral, part in pairs]
        for step in reversed(range(len(merged) - 1)):
            merged[step] = merged[step] + _upsample(merged[step + 1])
        outputs = zip(self.smoothers, self.output_steps, strict=True)
        return [smooth(merged[step]) for smooth, step in outputs]


Decoder = UNet | FeaturePyramid
DECODERS: dict[str, type[Decoder]] = {"u-net": UNet, "fcn": UNet, "fpn": FeaturePyramid}


def make_decoder(channels: Sequence[int], levels: Sequence[int], config: NetConfig) -> Decoder:
    """Build the decoder that ``config`` names, for an encoder with these ``channels``.

    It gives one tensor for each of ``levels``, with as many channels as its ``widths`` say.
    """
    return DECODERS[config.decoder](channels, levels, config)


def _upsample(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0)
