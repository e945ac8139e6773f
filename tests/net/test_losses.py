from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from aerofield.boxes import to_quads
from aerofield.classes import ObjectClass
from aerofield.fields.layout import LOG_ASPECT, FieldLayout, encode_votes
from aerofield.labels import Flag
from aerofield.net import losses
from aerofield.net.losses import envelope_votes, field_losses
from aerofield.training.data.sampling import Crop
from aerofield.training.data.shards import Annotations
from aerofield.training.data.targets import make_target
from tests.perfect import paint

LAYOUT = FieldLayout((ObjectClass("ship", has_front=True), ObjectClass("court")))
BOXES, CLASS_IDS = np.array([[20.0, 18, 26, 12, 0.5], [44, 46, 30, 16, 2]]), np.array([0, 1])


def crop_of(boxes=BOXES, class_ids=CLASS_IDS, flags=(0, 0)):
    objects = Annotations(boxes, class_ids, np.array(flags), class_ids == 0)
    return Crop(np.zeros((64, 64, 3), np.uint8), objects, np.ones(2, bool), np.ones((16, 16), bool))


def target_of(crop):
    return make_target([crop], LAYOUT, LAYOUT.bands[0], np.ones(2), np.full(2, 3.0))


def painted(boxes=BOXES):
    field = torch.tensor(paint(boxes, CLASS_IDS, LAYOUT, LAYOUT.bands[0], (16, 16)))
    field[..., :2] = field[..., :2].logit(1e-6)
    return field


def test_a_painted_field_has_no_loss():
    assert field_losses(painted(), target_of(crop_of())).tolist() == pytest.approx(
        [0] * 3, abs=1e-4
    )


@pytest.mark.parametrize(
    ("change", "rises"),
    [
        ([1, 0, 0, 0, 0], [True, False]),
        ([0, 0, 6, 0, 0], [True, False]),
        ([0, 0, 0, 0, np.pi], [False, True]),
        ([0, 0, 0, 0, 0.3], [True, True]),
    ],
)
def test_a_wrong_box_raises_the_edge_loss_and_a_wrong_front_the_direction_loss(change, rises):
    field = painted(BOXES + change)
    assert (field_losses(field, target_of(crop_of()))[1:] > 0.02).tolist() == rises


def test_the_center_loss_is_quality_focal_loss():
    field, target = painted(), target_of(crop_of())
    field[..., :2] = torch.tensor(np.random.default_rng(0).normal(size=(16, 16, 2)))
    said, true = field[..., :2].reshape(-1, 2).sigmoid(), target.centres
    entropy = -true * said.log() - (1 - true) * (1 - said).log()
    expected = (entropy * (true - said) ** 2 * target.centre_weights).sum()
    assert field_losses(field, target)[0].item() == pytest.approx(expected.item(), rel=1e-4)


def test_ignored_cells_get_no_gradient():
    """The ship is cut, courts were not looked for, and the bottom rows are not labelled."""
    crop = crop_of(BOXES[:1], CLASS_IDS[:1], [Flag.CUT])
    crop.is_known[12:] = crop.labelled[1] = False
    field = torch.tensor(np.random.default_rng(0).normal(size=(16, 16, LAYOUT.channels)))
    field_losses(field.requires_grad_(), target_of(crop)).sum().backward()
    is_background = (painted()[..., 0] < -13) & torch.tensor(crop.is_known)
    assert 100 < is_background.sum() < 12 * 16
    assert torch.equal(field.grad[..., 0] != 0, is_background)
    assert not field.grad[..., 1:].any()


def envelope_of(box, turn, corners):
    """Bounds along axes at ``turn``: an ellipse's if ``corners`` is 0, a rectangle's if it is 1."""
    x, y, length, width, angle = box
    rectangle = np.ptp(to_quads(np.array([[0, 0, length, width, angle - turn]]))[0], axis=0)
    cos, sin = np.cos(angle - turn), np.sin(angle - turn)
    ellipse = np.hypot([length * cos, length * sin], [width * sin, width * cos])
    return np.array([x, y, *np.sqrt(corners * rectangle**2 + (1 - corners) * ellipse**2), turn])


def votes_of(*boxes):
    return torch.tensor(encode_votes(np.array(boxes), np.zeros(1) + 30, np.zeros(1) + 30, 4))


@given(st.floats(1, 8), st.floats(0, 7), st.floats(0, 7))
def test_the_true_oriented_box_fits_its_envelope(aspect, angle, turn):
    """Exactly for an ellipse; for what is half-way to a rectangle, within a few per cent."""
    box = [33, 28, 10 * aspect, 10, angle]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(losses, "CORNERS", 0)
        envelope = votes_of(envelope_of(box, turn, 0))
        assert (envelope_votes(votes_of(box), envelope) - envelope).abs().max() < 1e-3
    if aspect > 2:
        envelope = votes_of(envelope_of(box, turn, losses.CORNERS))
        assert (envelope_votes(votes_of(box), envelope) - envelope).abs().max() < 0.06


def test_upright_labels_teach_the_angle():
    """One ship, labelled along other axes in each crop, as the sampler's rotations have it."""
    ship, crops = [30, 30, 36, 12, 0.6], []
    for turn in np.linspace(0, np.pi / 2, 6, endpoint=False):
        envelope = envelope_of(ship, turn, losses.CORNERS)
        crops.append(replace(crop_of(envelope[None], CLASS_IDS[1:], [0]), is_upright=True))
    target = make_target(crops, LAYOUT, LAYOUT.bands[0], np.ones(2), np.full(2, 3.0))
    field = torch.zeros(16, 16, LAYOUT.channels, requires_grad=True)
    optimizer = torch.optim.Adam([field], 0.05)
    for _ in range(100):
        field_losses(field.expand(len(crops), -1, -1, -1), target)[1].backward()
        optimizer.step()
        optimizer.zero_grad()
    log_aspect = complex(*field[7, 7, 2:][LOG_ASPECT].tolist())
    assert np.angle(log_aspect) / 2 == pytest.approx(0.6, abs=0.1)
    assert np.exp(abs(log_aspect)) == pytest.approx(3, rel=0.2)
