"""The settings of a training run."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path

from aerofield.errors import OptionError, one_line
from aerofield.net.spec import NetConfig, with_tuples

WARM_UP_STEPS = 150
STEADY_SHARE = 0.3
EPOCHS = 20


@dataclass(frozen=True)
class Recipe:
    steps: int = 0
    """0 suits it to the amount of data."""
    batch_size: int = 16
    crop: int = 256
    turn_rate: float = 0.007
    encoder_turn_rate: float = 0.0035
    learning_rate: float = 0.002
    edge_weight: float = 0.8
    direction_weight: float = 0.7
    seed: int = 0
    pretrained: bool = True
    """Start the encoder from its ImageNet weights, which are downloaded once."""
    licence: str = "That of the data it was trained on"
    thresholds: dict[str, float] = field(default_factory=dict)
    net: NetConfig = field(default_factory=NetConfig)

    def __post_init__(self) -> None:
        if self.steps < 0 or self.batch_size < 2 or self.crop < 32 or self.crop % 32:
            raise OptionError(
                "A recipe needs steps of 0 or more, a batch_size of 2 or more, "
                "and a crop that is a multiple of 32"
            )

    def rate_factor(self, step: int) -> float:
        """Warm up, hold, then fall in a straight line to nothing."""
        remaining = (self.steps - step) / (self.steps * (1 - STEADY_SHARE))
        return min((step + 1) / min(WARM_UP_STEPS, self.steps / 10), 1, remaining)


def steps_for(megapixels: float, recipe: Recipe) -> int:
    """Enough to see the imagery about EPOCHS times."""
    return min(
        max(round(EPOCHS * megapixels * 1e6 / (recipe.batch_size * recipe.crop**2)), 500), 30_000
    )


def read_recipe(path: Path) -> Recipe:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        net = NetConfig(**with_tuples(table.pop("net", {})))
        return Recipe(**table, net=net)
    except (OSError, ValueError, TypeError) as error:
        raise OptionError(
            f"Cannot use the recipe {path} ({one_line(error)}): see docs/training.md for its keys"
        ) from error
