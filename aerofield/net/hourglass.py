"""A stacked hourglass encoder (Newell et al. 2016), with CornerNet's strided residual blocks.

It is half as wide as CornerNet's, and turns at stride 32, since tiles are multiples of 32.
"""

from torch import Tensor, nn
from torch.nn import functional

from aerofield.net.blocks import conv_block, normed_conv

STEM_WIDTH = 64
WIDTHS = (128, 128, 192, 192)
STACKS = 2


class Residual(nn.Module):
    """ResNet's basic block: two 3 x 3 convolutions and a shortcut."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            conv_block(inputs, outputs, 3, stride), normed_conv(outputs, outputs, 3)
        )
        keeps_shape = stride == 1 and inputs == outputs
        self.shortcut = nn.Identity() if keeps_shape else normed_conv(inputs, outputs, 1, stride)

    def forward(self, features: Tensor) -> Tensor:
        """Map features (n, inputs, rows, cols) to (n, outputs, rows / stride, cols / stride)."""
        return functional.relu(self.branch(features) + self.shortcut(features))


class Hourglass(nn.Module):
    """One hourglass, which halves the resolution for each width after the first."""

    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__()
        outer, inner, *deeper = widths
        self.across = Residual(outer, outer)
        self.down = Residual(outer, inner, stride=2)
        self.waist = Hourglass(widths[1:]) if deeper else Residual(inner, inner)
        self.up = Residual(inner, outer)

    def forward(self, features: Tensor) -> list[Tensor]:
        """Return the features of each level on the way back up, finest first."""
        below = self.waist(self.down(features))
        levels = below if isinstance(below, list) else [below]
        context = functional.interpolate(self.up(levels[0]), scale_factor=2.0)
        return [self.across(features) + context, *levels]


class StackedHourglass(nn.Module):
    """A stem and two hourglasses, one after the other."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            conv_block(3, STEM_WIDTH, 7, stride=2), Residual(STEM_WIDTH, WIDTHS[0], stride=2)
        )
        self.stacks = nn.ModuleList(Hourglass(WIDTHS) for _ in range(STACKS))
        self.joints = nn.ModuleList(Residual(WIDTHS[0], WIDTHS[0]) for _ in range(STACKS - 1))

    def forward(self, pixels: Tensor) -> list[Tensor]:
        """Map pixels (n, 3, height, width) to features at strides 4, 8, 16 and 32."""
        features = self.stem(pixels)
        *earlier, last = self.stacks
        for stack, joint in zip(earlier, self.joints, strict=True):
            features = joint(features + stack(features)[0])
        return last(features)
