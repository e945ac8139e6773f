"""How far a field is from its target."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from aerofield.fields.layout import AXIS, DIRECTION, LOG_ASPECT, LOG_SIZE, OFFSET, SQUARE

GOOD_OVERLAP = 0.7
LEAST_CREDIT = 0.3
CORNERS = 0.5
"""How far real objects fill their boxes' corners, from an ellipse's 0 to a rectangle's 1."""


class Target(NamedTuple):
    """One stride of a batch. Cells are counted across the whole batch, row by row."""

    centres: Tensor
    """(cells, classes)"""
    centre_weights: Tensor
    """(cells, classes); zero where the truth is unknown."""
    voter_cells: Tensor
    """(voters,)"""
    voter_classes: Tensor
    """(voters,)"""
    vote_channels: Tensor
    """(voters, votes)"""
    votes: Tensor
    """(voters, votes)"""
    edge_weights: Tensor
    """(voters,)"""
    direction_weights: Tensor
    """(voters,); zero where the front is unknown."""
    is_envelope: Tensor
    """(voters,); whether the votes describe only the object's bounds along two given axes."""


def field_losses(field: Tensor, target: Target) -> Tensor:
    """Return the summed Center, Edge and Direction losses of one stride, as a vector of three."""
    cells = field.reshape(-1, field.shape[-1]).float()
    votes = cells[target.voter_cells[:, None], target.vote_channels]
    votes = torch.where(target.is_envelope[:, None], envelope_votes(votes, target.votes), votes)
    errors = votes - target.votes
    misfit, square_misfit = _box_misfits(errors, target.votes)
    edge = ((misfit + square_misfit) * target.edge_weights).sum()
    front, keel = errors[:, DIRECTION].reshape(-1, 2, 2).norm(dim=2).unbind(1)
    direction = ((front + 0.5 * keel) * target.direction_weights).sum()

    # A cell that votes for a poor box earns a lower peak, so that scores rank boxes too.
    credit = (torch.exp(-misfit.detach()) / GOOD_OVERLAP).clamp(LEAST_CREDIT, 1)
    centres = target.centres.clone()
    centres[target.voter_cells, target.voter_classes] *= credit
    logits = cells[:, : centres.shape[1]].contiguous()
    entropy = functional.binary_cross_entropy_with_logits(logits, centres, reduction="none")
    centre = (entropy * (logits.sigmoid() - centres).square() * target.centre_weights).sum()
    return torch.stack([centre, edge, direction])


def envelope_votes(votes: Tensor, envelopes: Tensor) -> Tensor:
    """Turn votes (n, votes) for oriented boxes into votes for their bounds along other boxes' axes.

    Crops are rotated at random, so the network cannot tell where those axes lie, and only the true
    oriented box matches every envelope. The idea is that of H2RBox (Yang et al., 2023).
    """
    axis, stretch = envelopes[:, AXIS], votes[:, LOG_ASPECT].clamp(-3, 3)
    along = (stretch * axis).sum(dim=1)
    across = stretch[:, 0] * axis[:, 1] - stretch[:, 1] * axis[:, 0]
    log_aspect = (stretch.square().sum(dim=1) + 1e-4).sqrt()
    even = log_aspect.cosh() + CORNERS * across.abs() / (log_aspect + 0.2)
    odd = log_aspect.sinh() / log_aspect * along
    log_length, log_width = (even + odd).log() / 2, (even - odd).log() / 2
    bounds = envelopes.clone()
    bounds[:, LOG_SIZE] = votes[:, LOG_SIZE] + (log_length + log_width) / 2
    bounds[:, LOG_ASPECT] = (log_length - log_width)[:, None] * axis
    # Offsets are in units of the box's size, which differs from its envelope's.
    shrinkage = torch.exp(-(log_length + log_width).detach() / 2)
    bounds[:, OFFSET] = votes[:, OFFSET] * shrinkage[:, None]
    return bounds


def _box_misfits(errors: Tensor, votes: Tensor) -> tuple[Tensor, Tensor]:
    """Roughly -log IoU of each voted box; and the error of its angle, where it is near square."""
    stretch = votes[:, LOG_ASPECT].norm(dim=1)
    angle = torch.atan2(votes[:, LOG_ASPECT][:, 1], votes[:, LOG_ASPECT][:, 0]) / 2
    dx, dy = errors[:, OFFSET].unbind(1)
    slenderness = torch.exp(stretch / 2)
    along = (dx * angle.cos() + dy * angle.sin()).abs() / slenderness
    across = (dy * angle.cos() - dx * angle.sin()).abs() * slenderness
    shape = 1.5 * errors[:, LOG_SIZE].abs() + 0.6 * errors[:, LOG_ASPECT].norm(dim=1)
    square = errors[:, SQUARE].norm(dim=1) * (0.08 + 0.3 * torch.exp(-2 * stretch))
    return 1.2 * (along + across) + shape, square
