"""FieldNet as a scan runs it: no votes, only what is needed to tell which cells are alive."""

from torch import Tensor, nn

from aerofield.fields.layout import FieldLayout
from aerofield.net.fieldnet import FieldNet


class InferenceNet(nn.Module):
    """Maps tiles to each stride's Center Field logits, then to each stride's features.

    It takes ``net`` over. All outputs are (n, rows, cols, channels).
    """

    def __init__(self, net: FieldNet, layout: FieldLayout) -> None:
        super().__init__()
        self.net = net
        for readout in net.readouts:
            for values in readout.parameters():
                # Under a softmax, no class is higher than its odds against the background alone.
                background = values.data[-1] * layout.has_softmax
                values.data = values.data[: len(layout.classes)] - background

    def forward(self, tiles: Tensor) -> list[Tensor]:
        features = self.net.features(tiles)
        logits = [read(part) for read, part in zip(self.net.readouts, features, strict=True)]
        return [part.permute(0, 2, 3, 1) for part in (*logits, *features)]
