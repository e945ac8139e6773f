"""A recipe that learns the drawn ships of conftest.py in seconds."""

from dataclasses import replace

from aerofield.models.spec import NetConfig
from aerofield.training.recipe import Recipe

TORCH = "torch-cpu"
"""A device that needs no model to be compiled."""
SMALL = NetConfig("test_resnet", (16, 16, 16, 16), depths=(1, 1, 1, 1), head_widths=(16, 16, 16))


def quick(steps, **changes):
    recipe = Recipe(
        steps=steps,
        batch_size=8,
        crop=64,
        turn_rate=0.02,
        encoder_turn_rate=0.02,
        learning_rate=0.01,
        pretrained=False,
        wide_every=0,
        net=SMALL,
    )
    return replace(recipe, **changes)
