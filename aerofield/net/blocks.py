"""The convolution blocks that the hourglass, the decoders and the heads are built from."""

from torch import nn


def normed_conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    """Return a padded convolution followed by a batch norm."""
    conv = nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


def conv_block(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    """Return a padded convolution, a batch norm and a ReLU."""
    return normed_conv(inputs, outputs, kernel, stride).append(nn.ReLU(inplace=True))
