"""FieldNet: an encoder, a decoder, and a head at each stride of the layout."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from aerofield.errors import ModelError
from aerofield.fields.layout import LOG_SIZE, VOTE_CHANNELS, FieldLayout
from aerofield.models.modelfile import Model, pack_weights
from aerofield.models.spec import ModelSpec, NetConfig
from aerofield.net.batchnorm import fold_batch_norms
from aerofield.net.blocks import STRIDES, conv_block
from aerofield.net.decoders import make_decoder
from aerofield.net.encoders import HOURGLASS, PIXEL_SCALE, adapt_stem, make_encoder
from aerofield.net.wiring import trace_wiring

BACKGROUND_LOGIT = -5.0
TYPICAL_LOG_SIZE = 1.7


class FieldNet(nn.Module):
    """Maps tiles (n, height, width, 3) of 0 to 255 to a field (n, rows, cols, channels) a stride.

    The Center Fields come out as logits. The hourglass has no weights for ``pretrained`` to load.
    """

    def __init__(self, config: NetConfig, layout: FieldLayout, pretrained: bool = False) -> None:
        super().__init__()
        _check(config, layout)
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
        return [head.get_submodule("1") for head in self.heads]

    def features(self, tiles: Tensor) -> list[Tensor]:
        """What each stride's readout is given."""
        pixels = tiles.permute(0, 3, 1, 2).float() * PIXEL_SCALE
        levels = self.decoder(self.taps.read(self.encoder, pixels))
        mixers = (head.get_submodule("0") for head in self.heads)
        return [mix(level) for mix, level in zip(mixers, levels, strict=True)]

    def forward(self, tiles: Tensor) -> list[Tensor]:
        pairs = zip(self.readouts, self.features(tiles), strict=True)
        return [read(features).permute(0, 2, 3, 1) for read, features in pairs]

    def freeze_stem(self) -> None:
        """Stop a pretrained encoder's first convolution from learning, and its batch norm if any.

        Its edge filters need no teaching, and its backward pass is the costliest.
        """
        stem, norms, _ = trace_wiring(self)
        if stem is not None and self.config.encoder != HOURGLASS:
            stem.requires_grad_(False)
            if stem in norms:
                norms[stem].requires_grad_(False)

    def _adapt_stem(self) -> None:
        """A batch norm that stays after the stem learns our pixels' mean and scale by itself."""
        stem, norms, _ = trace_wiring(self)
        if stem is not None and not (self.config.batch_norm and stem in norms):
            adapt_stem(self.encoder, stem, norms.get(stem))


def _check(config: NetConfig, layout: FieldLayout) -> None:
    strides = layout.strides
    if not strides or not set(strides) <= set(STRIDES):
        raise ModelError(f"No network has fields at strides {strides}: choose among {STRIDES}")
    if not len(config.widths) == len(config.depths) == len(STRIDES):
        raise ModelError(
            f"The network has {len(config.widths)} widths and {len(config.depths)} depths: "
            f"give one of each for each of the strides {STRIDES}"
        )
    if not len(config.head_widths) == len(config.head_kernels) == len(strides):
        raise ModelError(
            f"The network has {len(config.head_widths)} head_widths and {len(config.head_kernels)} "
            f"head_kernels: give one of each for each band of the fields, at strides {strides}"
        )
    sizes = (*config.widths, *config.head_widths, *config.head_kernels)
    if min(sizes) < 1 or any(kernel % 2 == 0 for kernel in config.head_kernels):
        raise ModelError("The network cannot be built: give widths above 0, and odd head_kernels")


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
    weights = {name: torch.tensor(array) for name, array in model.weights.items()}
    try:
        net = FieldNet(model.spec.net, model.spec.layout)
        net.load_state_dict(weights)
    except RuntimeError as error:
        raise ModelError(
            f"The weights in {model.name} do not fit the network it names: train it again"
        ) from error
    return net.eval()


def pack_model(name: str, spec: ModelSpec, net: FieldNet) -> Model:
    # Half precision halves the file, and is finer than the bf16 or int8 that the kernels run in.
    weights = {
        key: (tensor.half() if tensor.ndim == 4 else tensor).contiguous().numpy()
        for key, tensor in net.state_dict().items()
    }
    return pack_weights(name, replace(spec, loupe=None), weights)
