from dataclasses import replace

import numpy as np
import pytest
import torch

from aerofield.classes import DOTA_CLASSES
from aerofield.fields.layout import FRONT, SizeRange
from aerofield.net.paper_losses import paper_losses
from aerofield.training.data.sampling import Crop
from aerofield.training.data.shards import Annotations
from aerofield.training.data.targets import make_target
from aerofield.training.recipe import Fields
from tests.perfect import paint

PAPER = Fields((SizeRange(4),), edges=False, direction_per_class=True)
SHIP, COURT = 6, 7
BOXES = np.array([[20.0, 18, 26, 12, 0.5], [44, 46, 30, 16, 2]])


def target_of(layout):
    objects = Annotations(BOXES, np.array([SHIP, COURT]), np.zeros(2, int), np.ones(2, bool))
    crop = Crop(
        np.zeros((64, 64, 3), np.uint8), objects, np.ones(15, bool), np.ones((16, 16), bool)
    )
    return make_target([crop], layout, layout.bands[0], np.full(15, 0.7), np.ones(15))


def test_the_output_has_the_papers_maps():
    assert PAPER.layout(DOTA_CLASSES).channels == 3 * 15
    assert Fields(edges=False, softmax=True).layout(DOTA_CLASSES).channels == 15 + 3


@pytest.mark.parametrize("for_all", [False, True])
def test_the_losses_are_the_equations_as_written(for_all):
    layout = replace(PAPER, every_class_has_a_front=for_all).layout(DOTA_CLASSES)
    field = np.random.default_rng(0).normal(size=(16, 16, layout.channels))
    truth, direction = np.zeros((16, 16, 15)), 0
    for (x, y, length, width, angle), kind in zip(BOXES, (SHIP, COURT), strict=True):
        for row, col in np.ndindex(16, 16):
            offset = complex(4 * col + 2 - x, 4 * row + 2 - y) * np.exp(-1j * angle)
            if (d2 := (2 * offset.real / length) ** 2 + (2 * offset.imag / width) ** 2) <= 1:
                truth[row, col, kind] = np.exp(-layout.alpha * d2)
                q = complex(*field[row, col, 15 + 2 * kind :][:2])
                direction += (for_all or kind == SHIP) * abs(q / abs(q) - np.exp(1j * angle)) ** 2
    centre = np.square(1 / (1 + np.exp(-field[..., :15])) - truth).sum()
    losses = paper_losses(torch.tensor(field), target_of(layout), has_softmax=False)
    assert losses.tolist() == pytest.approx([centre, 0, direction], rel=1e-4)


def test_a_flawless_softmax_has_no_error_and_no_gradient():
    layout = Fields((SizeRange(4),), edges=False, softmax=True).layout(DOTA_CLASSES)
    field = paint(BOXES, np.array([SHIP, COURT]), layout, layout.bands[0], (16, 16))
    assert layout.votes.tolist() == list(range(FRONT.start, FRONT.stop))
    field[..., -1] = np.log(1 - field[..., :15].sum(axis=-1))
    field[..., :15] = np.log(field[..., :15].clip(1e-12))
    logits = torch.tensor(field, requires_grad=True)
    centre, softmax, direction = paper_losses(logits, target_of(layout), has_softmax=True)
    softmax.backward()
    assert max(centre.item(), direction.item(), logits.grad.abs().max()) < 1e-5
