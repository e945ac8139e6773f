"""FieldNet: an encoder, a decoder, and a head at each stride of the layout."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_parameter_registration_hook

from aerofield.errors import ModelError
from aerofield.fields.layout import LOG_SIZE, VOTE_CHANNELS, FieldLayout
from aerofield.models.limits import STRIDES, check_architecture
from aerofield.models.modelfile import Model, pack_weights
from aerofield.models.spec import ModelSpec, NetConfig
from aerofield.models.weights import PIXEL_SCALE, class_rows
from aerofield.net.batchnorm import fold_batch_norms
from aerofield.net.blocks import conv_block
from aerofield.net.decoders import make_decoder
from aerofield.net.encoders import HOURGLASS, adapt_stem, make_encoder
from aerofield.net.wiring import trace_wiring

BACKGROUND_LOGIT = -5.0
"""The Center Field starts near 0.007, as most cells are background (as in Lin et al. 2017)."""
TYPICAL_LOG_SIZE = 1.7
"""The size vote starts at 5.5 cells, near the middle of each stride's range of sizes."""
BUILD_FACTOR, BUILD_ALLOWANCE = 20, 30_000_000
"""Building a saved network may make this many times the weights in its file, and this many more:
timm makes a classifier and drops it, and VGG's is 14 times the rest."""


class FieldNet(nn.Module):
    """The Field Network: a fully convolutional detector that predicts fields, not boxes.

    ``pretrained`` starts the encoder from timm's weights; the hourglass has none. The submodules'
    names are the keys in model files, so they must stay.
    """

    def __init__(self, config: NetConfig, layout: FieldLayout, pretrained: bool = False) -> None:
        super().__init__()
        try:
            check_architecture(config, layout)
        except ValueError as error:
            raise ModelError(f"The network cannot be built: {error}") from error
        self.config, self.layout = config, layout
        self.encoder, self.taps = make_encoder(config.encoder, pretrained)
        levels = [STRIDES.index(stride) for stride in layout.strides]
        self.decoder = make_decoder(self.taps.channels, levels, config)
        self.heads = nn.ModuleList(
            nn.Sequential(conv_block(inputs, width, kernel), _readout(width, layout))
            for inputs, width, kernel in zip(
                self.decoder.widths, config.head_widths, config.head_kernels, strict=True
            )
        )
        pretrained = pretrained and config.encoder != HOURGLASS
        if pretrained:
            self._adapt_stem()
        if not config.batch_norm:
            fold_batch_norms(self, untrained=[self.decoder, self.heads] if pretrained else [self])
        # Some encoders keep layers that lead to no feature of ours. Training must not ask for them.
        for weight in trace_wiring(self).idle:
            weight.requires_grad_(False)

    @property
    def readouts(self) -> list[nn.Module]:
        """The last layer of each head: a 1 x 1 convolution."""
        return [head.get_submodule("1") for head in self.heads]

    def features(self, tiles: Tensor) -> list[Tensor]:
        """Map tiles (n, height, width, 3) to each readout's input (n, channels, rows, cols)."""
        pixels = tiles.permute(0, 3, 1, 2).float() * PIXEL_SCALE
        if pixels.is_mps:  # its batch norm has had wrong gradients for channels-last inputs
            pixels = pixels.contiguous()
        levels = self.decoder(self.taps.read(self.encoder, pixels))
        mixers = (head.get_submodule("0") for head in self.heads)
        return [mix(level) for mix, level in zip(mixers, levels, strict=True)]

    def forward(self, tiles: Tensor) -> list[Tensor]:
        """Map tiles (n, height, width, 3) of 0 to 255 to fields (n, rows, cols, channels).

        There is one for each stride of the layout. The Center Fields are logits.
        """
        pairs = zip(self.readouts, self.features(tiles), strict=True)
        return [read(features).permute(0, 2, 3, 1) for read, features in pairs]

    def freeze_stem(self) -> None:
        """Stop a pretrained encoder's first convolution from learning, and its batch norm if any.

        Its edge filters need no training, and its backward pass is the costliest.
        """
        stem, norms, _ = trace_wiring(self)
        if stem is not None and self.config.encoder != HOURGLASS:
            stem.requires_grad_(False)
            if stem in norms:
                norms[stem].requires_grad_(False)

    def _adapt_stem(self) -> None:
        """Adapt a pretrained stem to our pixels, unless a batch norm after it will learn to."""
        stem, norms, _ = trace_wiring(self)
        if stem is not None and not (self.config.batch_norm and stem in norms):
            adapt_stem(self.encoder, stem, norms.get(stem))


class InferenceNet(nn.Module):
    """FieldNet as a scan runs it: with no votes, which ``runtime.readout`` adds at live cells.

    It cuts down the last layers of ``net`` in place.
    """

    def __init__(self, net: FieldNet) -> None:
        super().__init__()
        self.net = net
        for readout in net.readouts:
            for values in readout.parameters():
                values.data = class_rows(values.data, net.layout).clone()

    def forward(self, tiles: Tensor) -> list[Tensor]:
        """Map tiles to each stride's Center Field logits, and then to each stride's features.

        All are (n, rows, cols, channels).
        """
        features = self.net.features(tiles)
        logits = [read(part) for read, part in zip(self.net.readouts, features, strict=True)]
        return [part.permute(0, 2, 3, 1) for part in (*logits, *features)]


@torch.no_grad()
def _readout(width: int, layout: FieldLayout) -> nn.Conv2d:
    conv = nn.Conv2d(width, layout.channels, 1)
    conv.weight.normal_(std=0.02)
    # A softmax's background stays at zero, so that a class starts at the same odds without one.
    bias, classes = conv.get_parameter("bias").zero_(), len(layout.classes)
    bias[:classes] = BACKGROUND_LOGIT
    if layout.has_edges:
        bias[classes + LOG_SIZE :: VOTE_CHANNELS] = TYPICAL_LOG_SIZE
    return conv


def build_net(model: Model) -> FieldNet:
    """Build a model's FieldNet with its weights, on the CPU and in evaluation mode."""
    weights = {name: torch.tensor(array) for name, array in model.weights.items()}
    try:
        with _weight_limit(
            BUILD_FACTOR * sum(map(torch.numel, weights.values())) + BUILD_ALLOWANCE
        ):
            net = FieldNet(model.spec.net, model.spec.layout)
        net.load_state_dict(weights)
    except RuntimeError as error:
        raise ModelError(
            f"The weights in {model.name} do not fit the network it names: train it again"
        ) from error
    return net.eval()


def pack_model(name: str, spec: ModelSpec, net: FieldNet) -> Model:
    """Make a model, with no loupe, from a spec and a network that is on the CPU."""
    # Half precision halves the file, and is finer than the bf16 or int8 that the kernels run in.
    weights = {
        key: (tensor.half() if tensor.ndim == 4 else tensor).contiguous().numpy()
        for key, tensor in net.state_dict().items()
    }
    return pack_weights(name, replace(spec, loupe=None), weights)


@contextmanager
def _weight_limit(limit: int) -> Iterator[None]:
    """Stop this thread once it makes more weights than ``limit``, before it fills them."""
    thread = threading.get_ident()

    def count(module: nn.Module, name: str, weight: Tensor) -> None:
        nonlocal limit
        if threading.get_ident() == thread:
            limit -= weight.numel()
            if limit < 0:
                raise RuntimeError("it is far larger than the model's file")

    with register_module_parameter_registration_hook(count):
        yield
